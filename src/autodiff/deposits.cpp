#include "autodiff/deposits.hpp"

#include <llvm/IR/IntrinsicsNVPTX.h>

#include "autodiff/shuffles.hpp"
#include "kernel/address_space.hpp"

namespace cuvee::autodiff {
namespace {

namespace intrinsic = llvm::Intrinsic;

constexpr unsigned longest_run = 8;

Value* zero_like(const Value* value) { return llvm::Constant::getNullValue(value->getType()); }

Value* is_not_zero(llvm::IRBuilder<>& builder, Value* amount) {
  return builder.CreateFCmpUNE(amount, zero_like(amount));
}

void add_unless_zero(llvm::IRBuilder<>& builder, const Deposit& deposit) {
  emit_if(builder, is_not_zero(builder, deposit.amount),
          [&] { add_atomically(builder, deposit, false); });
}

/// Of two amounts, a lane keeps one and hands the other to its partner, which keeps that one.
Value* merge(llvm::IRBuilder<>& builder, Value* upper, Value* first, Value* second, unsigned flip) {
  Value* given = shuffle_xor(builder, builder.CreateSelect(upper, first, second), flip);
  return add(builder, builder.CreateSelect(upper, second, first), given);
}

Value* is_upper(llvm::IRBuilder<>& builder, unsigned flip) {
  return builder.CreateIsNotNull(builder.CreateAnd(lane_number(builder), flip));
}

Value* ballot(llvm::IRBuilder<>& builder, Value* members, Value* vote) {
  return builder.CreateIntrinsic(intrinsic::nvvm_vote_ballot_sync, {members, vote});
}

}  // namespace

void add_plainly(llvm::IRBuilder<>& builder, const Deposit& deposit) {
  Value* old = builder.CreateFPCast(builder.CreateLoad(deposit.stored, deposit.address),
                                    deposit.amount->getType());
  builder.CreateStore(builder.CreateFPCast(add(builder, old, deposit.amount), deposit.stored),
                      deposit.address);
}

void add_atomically(llvm::IRBuilder<>& builder, const Deposit& deposit, bool own_block) {
  builder.CreateAtomicRMW(
      llvm::AtomicRMWInst::FAdd, deposit.address,
      builder.CreateFPCast(deposit.amount, deposit.stored), {}, llvm::AtomicOrdering::Monotonic,
      builder.getContext().getOrInsertSyncScopeID(own_block ? "block" : "device"));
}

Value* warp_is_whole(llvm::IRBuilder<>& builder) {
  return builder.CreateICmpEQ(builder.CreateIntrinsic(intrinsic::nvvm_activemask, {}),
                              builder.getInt32(~0U));
}

Value* has_anything_to_add(llvm::IRBuilder<>& builder, llvm::ArrayRef<Value*> amounts) {
  Value* bits = builder.getInt32(0);
  for (Value* amount : amounts) {
    bits = builder.CreateOr(
        amount->getType()->isFloatTy()
            ? builder.CreateBitCast(amount, builder.getInt32Ty())
            : builder.CreateZExt(is_not_zero(builder, amount), builder.getInt32Ty()),
        bits);
  }
  return builder.CreateIntrinsic(
      intrinsic::nvvm_vote_any_sync,
      {builder.getInt32(~0U), builder.CreateIsNotNull(builder.CreateAnd(bits, INT32_MAX))});
}

Value* deal_out(llvm::IRBuilder<>& builder, llvm::ArrayRef<Value*> amounts) {
  const size_t half = amounts.size() / 2;
  if (half == 0) return amounts[0];
  Value* first = deal_out(builder, amounts.take_front(half));
  Value* second = deal_out(builder, amounts.drop_front(half));
  return merge(builder, is_upper(builder, half), first, second, half);
}

// A butterfly that halves the number of amounts at each step. So n amounts take about n shuffles,
// and end up in n different lanes.
void add_across_whole_warp(llvm::IRBuilder<>& builder, llvm::ArrayRef<Deposit> deposits,
                           unsigned lanes, unsigned spacing) {
  std::vector<Deposit> left(deposits.begin(), deposits.end());
  unsigned repeated = 0;  // Lanes that differ in these bits end with the same sum.
  for (unsigned flip = lanes / 2; flip >= spacing; flip /= 2) {
    if (left.size() == 1) {
      left[0].amount = add(builder, left[0].amount, shuffle_xor(builder, left[0].amount, flip));
      repeated |= flip;
      continue;
    }
    Value* upper = is_upper(builder, flip);
    if (left.size() % 2 != 0)
      left.push_back({left.back().address, zero_like(left.back().amount), left.back().stored});
    std::vector<Deposit> halved;
    for (size_t index = 0; index < left.size(); index += 2) {
      const Deposit& first = left[index];
      const Deposit& second = left[index + 1];
      halved.push_back({builder.CreateSelect(upper, second.address, first.address),
                        merge(builder, upper, first.amount, second.amount, flip), first.stored});
    }
    left = std::move(halved);
  }
  Value* leads = builder.CreateIsNull(builder.CreateAnd(lane_number(builder), repeated));
  for (const Deposit& deposit : left) {
    emit_if(builder, builder.CreateAnd(leads, is_not_zero(builder, deposit.amount)),
            [&] { add_atomically(builder, deposit, false); });
  }
}

void add_across_lanes(llvm::IRBuilder<>& builder, llvm::ArrayRef<Deposit> deposits,
                      unsigned lanes) {
  emit_if(
      builder, warp_is_whole(builder), [&] { add_across_whole_warp(builder, deposits, lanes, 1); },
      [&] {
        for (const Deposit& deposit : deposits) add_unless_zero(builder, deposit);
      });
}

// Each run of neighbours with one address, cut into lengths of `longest_run`, makes one atomic.
void add_across_neighbours(llvm::IRBuilder<>& builder, Value* key,
                           llvm::ArrayRef<Deposit> deposits) {
  std::vector<Variable> amounts;
  for (const Deposit& deposit : deposits) amounts.emplace_back(builder, deposit.amount);
  const Variable leads(builder, builder.getTrue());
  emit_if(builder, warp_is_whole(builder), [&] {
    Value* all = builder.getInt32(~0U);
    Value* lane = lane_number(builder);
    Value* starts_run = builder.CreateIsNull(builder.CreateAnd(lane, longest_run - 1));
    for (Value* word : split_into_words(builder, key)) {
      Value* previous = builder.CreateIntrinsic(
          intrinsic::nvvm_shfl_sync_up_i32, {all, word, builder.getInt32(1), builder.getInt32(0)});
      starts_run = builder.CreateOr(builder.CreateICmpNE(previous, word), starts_run);
    }
    Value* starts = ballot(builder, all, starts_run);
    Value* later_starts = builder.CreateOr(builder.CreateLShr(builder.CreateLShr(starts, lane), 1),
                                           builder.CreateLShr(builder.getInt32(1U << 31), lane));
    leads.set(builder, starts_run);
    const auto add_from = [&](unsigned distance) {
      Value* in_run = builder.CreateIsNull(builder.CreateAnd(later_starts, (1U << distance) - 1));
      for (const Variable& amount : amounts) {
        Value* own = amount.get(builder);
        Value* sum = add(builder, own, shuffle_down(builder, own, distance));
        amount.set(builder, builder.CreateSelect(in_run, sum, own));
      }
    };
    // A lane's bit is set if it and the `distance - 1` after it all go on with a run.
    Value* follows = builder.CreateNot(starts);
    for (unsigned distance = 1; distance < longest_run; distance *= 2) {
      deposits.size() > 1
          ? emit_if(builder, builder.CreateIsNotNull(follows), [&] { add_from(distance); })
          : add_from(distance);
      follows = builder.CreateAnd(follows, builder.CreateLShr(follows, distance));
    }
  });
  emit_if(builder, leads.get(builder), [&] {
    for (const auto& [deposit, amount] : llvm::zip(deposits, amounts))
      add_atomically(builder, {deposit.address, amount.get(builder), deposit.stored}, false);
  });
}

void add_across_block(llvm::IRBuilder<>& builder, llvm::ArrayRef<Deposit> deposits,
                      const std::array<uint32_t, 3>& block, bool for_gpu) {
  llvm::Type* type = deposits[0].amount->getType();
  auto* array = llvm::ArrayType::get(type, deposits.size());
  auto* totals = new llvm::GlobalVariable(
      *builder.GetInsertBlock()->getModule(), array, false, llvm::GlobalValue::WeakODRLinkage,
      llvm::UndefValue::get(array), type->isFloatTy() ? "cuvee_totals" : "cuvee_wide_totals",
      nullptr, llvm::GlobalValue::NotThreadLocal, kernel::shared_space);
  totals->setAlignment(llvm::Align(8));
  std::vector<Deposit> shares;
  for (const auto& [index, deposit] : llvm::enumerate(deposits)) {
    shares.push_back({builder.CreateConstGEP1_64(
                          type, builder.CreateAddrSpaceCast(totals, builder.getPtrTy()), index),
                      deposit.amount, type});
  }
  Value* leads = builder.CreateIsNull(thread_in_block(builder, block));
  emit_if(builder, leads, [&] {
    for (const Deposit& share : shares) builder.CreateStore(zero_like(share.amount), share.address);
  });
  emit_barrier(builder);
  if (for_gpu) {
    add_across_lanes(builder, shares, 32);
  } else {
    for (const Deposit& share : shares) add_atomically(builder, share, true);
  }
  emit_barrier(builder);
  emit_if(builder, leads, [&] {
    for (const auto& [share, deposit] : llvm::zip(shares, deposits)) {
      add_unless_zero(builder,
                      {deposit.address, builder.CreateLoad(type, share.address), deposit.stored});
    }
  });
}

Value* greatest_in_warp(llvm::IRBuilder<>& builder, Value* value) {
  llvm::Function* function = builder.GetInsertBlock()->getParent();
  Value* members = builder.CreateIntrinsic(intrinsic::nvvm_activemask, {});
  const Variable greatest(builder, builder.getInt32(0));
  auto* top = llvm::BasicBlock::Create(builder.getContext(), "", function);
  auto* raise = llvm::BasicBlock::Create(builder.getContext(), "", function);
  auto* after = llvm::BasicBlock::Create(builder.getContext(), "", function);
  builder.CreateBr(top);
  builder.SetInsertPoint(top);
  Value* above = ballot(builder, members, builder.CreateICmpSGT(value, greatest.get(builder)));
  builder.CreateCondBr(builder.CreateIsNull(above), after, raise);
  builder.SetInsertPoint(raise);
  Value* lane = builder.CreateBinaryIntrinsic(intrinsic::cttz, above, builder.getTrue());
  greatest.set(builder, builder.CreateIntrinsic(intrinsic::nvvm_shfl_sync_idx_i32,
                                                {members, value, lane, builder.getInt32(31)}));
  builder.CreateBr(top);
  builder.SetInsertPoint(after);
  return greatest.get(builder);
}

}  // namespace cuvee::autodiff
