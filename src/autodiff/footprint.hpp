#pragma once

#include <llvm/IR/ConstantRange.h>

#include "autodiff/addresses.hpp"
#include "autodiff/memory.hpp"

namespace cuvee::autodiff {

/// Bounds the bytes that a launch of a kernel can touch, from its shape and arguments.
class Footprints {
 public:
  /// As distances from a root's address.
  struct Footprint {
    llvm::ConstantRange read = llvm::ConstantRange::getEmpty(64);
    llvm::ConstantRange written = llvm::ConstantRange::getEmpty(64);
  };

  /// The kernel is as `find_interface` leaves it. Both must outlive this.
  Footprints(llvm::Function& kernel, const std::vector<Root>& roots);

  /// One for each root.
  const std::vector<Footprint>& of(const LaunchSizes& sizes,
                                   const std::vector<std::string>& arguments);

 private:
  llvm::Function& kernel_;
  const std::vector<Root>& roots_;
  const Memory memory_;
  const llvm::DominatorTree dominators_;
  std::pair<LaunchSizes, std::vector<std::string>> last_launch_;
  std::vector<Footprint> last_;
};

}  // namespace cuvee::autodiff
