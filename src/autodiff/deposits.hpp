#pragma once

#include "autodiff/emit.hpp"

namespace cuvee::autodiff {

/// An amount to be added to a shadow that other threads may add to as well.
struct Deposit {
  Value* address;
  Value* amount;
  llvm::Type* stored;  ///< The shadow's type, which may be narrower than the amount's.
};

void add_plainly(llvm::IRBuilder<>& builder, const Deposit& deposit);
/// With `own_block`, no other block has this address.
void add_atomically(llvm::IRBuilder<>& builder, const Deposit& deposit, bool own_block);

/// For addresses that aligned runs of `lanes` lanes have in common. The amounts are summed across
/// those lanes first, all at once. A zero is never added, so its address need not be valid.
void add_across_lanes(llvm::IRBuilder<>& builder, llvm::ArrayRef<Deposit> deposits, unsigned lanes);

/// For addresses at fixed distances, which neighbouring lanes often turn out to have in common.
/// Those lanes are the ones with equal keys.
void add_across_neighbours(llvm::IRBuilder<>& builder, Value* key,
                           llvm::ArrayRef<Deposit> deposits);

/// For addresses that the whole block has in common. All its threads must come here.
void add_across_block(llvm::IRBuilder<>& builder, llvm::ArrayRef<Deposit> deposits,
                      const std::array<uint32_t, 3>& block, bool for_gpu);

/// The greatest of the values of the lanes that are here.
Value* greatest_in_warp(llvm::IRBuilder<>& builder, Value* value);

}  // namespace cuvee::autodiff
