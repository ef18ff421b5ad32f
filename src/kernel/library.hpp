#pragma once

#include <llvm/ADT/StringMap.h>

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "kernel/variable.hpp"
#include "support/cache.hpp"
#include "support/ir.hpp"

namespace cuvee::kernel {

/// The device code of every file, kept as IR until a kernel is wanted. A file sees its own
/// definitions first, and then those that other files export. A *symbol* names a function or
/// variable across the whole library. Safe to use from several threads.
class Library {
 public:
  void add(const std::string& unit, Bytes bitcode);

  /// Throws if a kernel uses something that no file defines.
  void check_definitions();

  /// The same for the kernels of the last file alone.
  void check_last_unit();
  /// Undoes the last `add`, and returns the symbols that are gone.
  std::vector<std::string> remove_last_unit();

  /// From now on, uses of `symbol` are linked to `replacement`, which must be of the same type.
  void redirect(const std::string& symbol, const std::string& replacement);
  std::string redirected(const std::string& symbol);
  /// Changes whenever linking a kernel again might give something else.
  uint64_t generation() const { return generation_; }

  /// The symbol for what `unit` calls `name`, or for the exported `name` if `unit` is empty.
  /// Empty if there is none.
  std::string symbol(const std::string& unit, const std::string& name);

  std::vector<std::string> kernels();

  /// A module with one kernel and all that it reaches. Device variables are only declared.
  OwnedModule link(const std::string& kernel);

  std::optional<Variable> variable(const std::string& symbol);

 private:
  struct Unit {
    std::string name;
    Bytes bitcode;
    llvm::StringMap<std::string> renamed;  // Names that clash with those of an earlier unit.
    OwnedModule index;                     // Has no function bodies. Its names are symbols.
    std::optional<std::vector<std::string>> call_targets;
  };

  std::string symbol_in(const Unit& unit, const llvm::GlobalValue& value) const;
  std::unique_ptr<llvm::Module> load(const Unit& unit, llvm::LLVMContext& context) const;
  void apply_redirections(llvm::Module& module) const;
  void check_definitions_of(const Unit& unit);
  std::vector<std::string> kernels_of(const Unit& unit) const;
  void import(const Unit& unit, llvm::Module& module) const;
  void declare_call_targets(llvm::Module& module);
  void declare_variables(llvm::Module& module) const;

  std::recursive_mutex mutex_;
  std::deque<Unit> units_;
  llvm::StringMap<const Unit*> owners_;    // By symbol.
  llvm::StringMap<std::string> exported_;  // Symbols by name.
  llvm::StringMap<std::string> redirections_;
  std::atomic<uint64_t> generation_ = 0;
};

/// A symbol as the user wrote it.
std::string display_name(llvm::StringRef symbol);

/// The one kernel in a linked module.
llvm::Function& kernel_of(llvm::Module& module);

}  // namespace cuvee::kernel
