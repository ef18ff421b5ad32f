#pragma once

#include "autodiff/activity.hpp"

namespace cuvee::autodiff {

/// Gives every access that needs one the address of its shadow, computed by ordinary instructions
/// just before it. Local and shared memory get shadows of their own.
class Shadows {
 public:
  Shadows(Analysis& analysis, const Activity& activity, Plan& plan);

  struct Place {
    llvm::Value* address = nullptr;
    /// Whether there is a shadow at all, where only the running kernel can tell.
    llvm::Value* exists = nullptr;
  };
  Place of(const llvm::Instruction& access) const { return places_.lookup(&access); }

  /// Loads and stores that keep the shadows of pointers held in local and shared memory.
  bool is_bookkeeping(const llvm::Instruction& instruction) const {
    return bookkeeping_.contains(&instruction);
  }

  /// Zeroes the new shadows. All threads of the block must run this.
  void clear(llvm::IRBuilder<>& builder) const;

 private:
  llvm::Value* shadow_of_object(size_t object);
  llvm::Value* shared_shadow(llvm::IRBuilder<>& builder, llvm::GlobalVariable& variable);
  llvm::Value* start_of(size_t object);
  llvm::Value* mirror(llvm::Value* pointer, llvm::Instruction& user);
  llvm::Value* distance(llvm::Value* pointer, llvm::Instruction& user);
  llvm::Value* distance_of_loaded(llvm::LoadInst& load);
  bool has_twin(size_t object) const;
  void keep_stored_pointers();

  Analysis& analysis_;
  const Activity& activity_;
  Plan& plan_;
  llvm::DenseMap<size_t, llvm::Value*> objects_;
  llvm::DenseMap<const llvm::Value*, llvm::Value*> distances_;
  llvm::DenseMap<const llvm::Instruction*, Place> places_;
  llvm::DenseSet<const llvm::Instruction*> bookkeeping_;
  std::vector<llvm::AllocaInst*> locals_;
  Objects holding_pointers_;
};

}  // namespace cuvee::autodiff
