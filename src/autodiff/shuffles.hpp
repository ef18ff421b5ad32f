// Shuffles of floating values, as one operation whatever their width.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace cuvee::autodiff {

/// Whether a value is an NVVM shuffle, or one of ours. Both take a mask, the value, a distance or
/// lane, and a control word.
bool is_shuffle(const llvm::Value& value);

/// A shuffle like `model`, with `controls` as its other three operands, of a floating value.
llvm::Value* shuffle_like(llvm::IRBuilder<>& builder, const llvm::CallInst& model,
                          llvm::ArrayRef<llvm::Value*> controls, llvm::Value* value);

/// Reads `value` from the lane whose number differs by `flip`, in a whole warp.
llvm::Value* shuffle_xor(llvm::IRBuilder<>& builder, llvm::Value* value, unsigned flip);
llvm::Value* shuffle_down(llvm::IRBuilder<>& builder, llvm::Value* value, unsigned distance);

/// The transpose: each lane gets the sum of the adjoints of the lanes that read from it.
/// `is_regular` says that all lanes gave the same distance.
llvm::Value* unshuffle(llvm::IRBuilder<>& builder, const llvm::CallInst& model,
                       llvm::ArrayRef<llvm::Value*> controls, llvm::Value* adjoint,
                       bool is_regular);

/// Turns ours into NVVM's.
void lower_shuffles(llvm::Module& module);

llvm::Value* lane_number(llvm::IRBuilder<>& builder);

}  // namespace cuvee::autodiff
