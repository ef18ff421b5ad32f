#pragma once

#include "autodiff/analysis.hpp"

namespace cuvee::autodiff {

/// Which values have a derivative that matters: they depend on something given with `wrt`, and a
/// result depends on them. Throws where such a value does something that has no derivative.
class Activity {
 public:
  explicit Activity(const Analysis& analysis);

  bool is_active(const llvm::Value* value) const {
    return varied_.contains(value) && useful_.contains(value);
  }
  /// Whether a floating load, store or atomic needs the shadow of what it accesses.
  bool needs_shadow(const llvm::Instruction& access) const;
  bool has_shadow(size_t object) const {
    return varied_objects_[object] && useful_objects_[object];
  }

 private:
  bool varies(const llvm::Instruction& instruction);
  void find_useful();
  void check(llvm::Instruction& instruction) const;
  void check_write(llvm::Instruction& write) const;

  const Analysis& analysis_;
  llvm::DenseSet<const llvm::Value*> varied_;
  llvm::DenseSet<const llvm::Value*> useful_;
  Objects varied_objects_;
  Objects useful_objects_;
};

/// The value that a store or atomic writes.
llvm::Value* written_value(const llvm::Instruction& write);

/// The operands through which a derivative may pass.
llvm::SmallVector<llvm::Value*, 4> value_operands(const llvm::Instruction& instruction);

}  // namespace cuvee::autodiff
