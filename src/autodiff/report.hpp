#pragma once

#include <llvm/IR/Instruction.h>

#include <map>
#include <set>
#include <string>

namespace cuvee::autodiff {

/// What the gradient does, by source line.
class Report {
 public:
  void note(const llvm::DebugLoc& location, const std::string& text);
  void summarise(const std::string& text) { summary_ += text + "\n"; }
  std::string text() const;

 private:
  std::map<std::pair<std::string, unsigned>, std::set<std::string>> notes_;
  std::string summary_;
};

/// A location that marks code as part of the derivative, and not a copy of the original.
llvm::DebugLoc as_derivative(const llvm::DebugLoc& location);

}  // namespace cuvee::autodiff
