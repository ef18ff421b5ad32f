// Follows a floating value back through the integers that carry it.
#pragma once

#include <llvm/IR/Instructions.h>

#include <functional>
#include <map>

namespace cuvee::autodiff {

/// Calls `visit` with each value that bits `offset` to `offset + width` of an integer may come from
/// unchanged, and their offset there.
void for_each_source(llvm::Value* bits, uint64_t offset, uint64_t width,
                     const std::function<void(llvm::Value*, uint64_t)>& visit);

/// Builds floating twins of the loads, phis, selects and shuffles that carry floating values.
class FloatExtractor {
 public:
  /// The value of `type` at a bit offset in `bits`, for use by `user`.
  llvm::Value* extract(llvm::Value* bits, uint64_t offset, llvm::Type* type,
                       llvm::Instruction* user);

 private:
  llvm::Value* build(llvm::Value* bits, uint64_t offset, llvm::Type* type, llvm::Instruction* user);
  llvm::Value* join_shuffled_halves(llvm::Value* low, uint64_t low_offset, llvm::Value* high,
                                    uint64_t high_offset, llvm::Type* type,
                                    llvm::Instruction* user);

  std::map<std::tuple<llvm::Value*, uint64_t, llvm::Type*>, llvm::Value*> built_;
  llvm::DenseMap<std::pair<llvm::Value*, llvm::Value*>, llvm::Value*> joined_;
};

}  // namespace cuvee::autodiff
