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

/// The parts of that, for a warp that is known to be whole. First, of as many amounts as a run of
/// lanes is long, each lane gets the run's sum of the one at its own place.
Value* deal_out(llvm::IRBuilder<>& builder, llvm::ArrayRef<Value*> amounts);
/// Then only lanes `spacing` apart have an address in common.
void add_across_whole_warp(llvm::IRBuilder<>& builder, llvm::ArrayRef<Deposit> deposits,
                           unsigned lanes, unsigned spacing);

/// Lanes can add up their amounts only if all of them are here.
Value* warp_is_whole(llvm::IRBuilder<>& builder);
/// Whether any lane of a whole warp has an amount other than zero.
Value* has_anything_to_add(llvm::IRBuilder<>& builder, llvm::ArrayRef<Value*> amounts);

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
