#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/StringSet.h>

#include "frontend/arguments.hpp"
#include "frontend/cells/redefinitions.hpp"

namespace cuvee::frontend {

/// Clang makes each cell's module as if it were a file. This joins them into one program: every
/// variable exists once, and whatever can be redefined is reached by its symbol.
class CellModules {
 public:
  using Find = llvm::function_ref<std::optional<Redefinitions::Found>(llvm::StringRef symbol)>;

  CellModules(Side side, Options options) : side_(side), options_(std::move(options)) {}

  /// Fills in the cell's code and versions. Returns the symbols of the inline functions and the
  /// like that it keeps to itself, which later cells must be given again.
  std::vector<std::string> finish(llvm::Module& module, const std::string& unit, Find find,
                                  CompiledCell& cell);

 private:
  bool share(llvm::GlobalObject& value);
  bool is_shared_variable(const llvm::GlobalObject& value) const;

  Side side_;
  Options options_;
  llvm::StringSet<> defined_;
};

}  // namespace cuvee::frontend
