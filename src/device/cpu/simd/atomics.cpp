// Atomics run lane by lane. Those on shared memory or of block scope need no lock, since a block
// has one thread, and a warp's updates of one address are combined into one.
#include <llvm/Transforms/Utils/LowerAtomic.h>

#include "device/cpu/simd/lanes.hpp"

namespace cuvee::cpu {
namespace {

using Update = llvm::AtomicRMWInst;

void drop_lock(llvm::Instruction* atomic) {
  if (auto* update = llvm::dyn_cast<Update>(atomic)) {
    llvm::lowerAtomicRMWInst(update);
  } else {
    llvm::lowerAtomicCmpXchgInst(llvm::cast<llvm::AtomicCmpXchgInst>(atomic));
  }
}

/// All active lanes' operands as one, or null if the operation does not allow that.
Value* combine_operands(Lanes& lanes, Update& update) {
  llvm::IRBuilder<>& builder = lanes.builder;
  llvm::Type* type = update.getType();
  const auto over_active = [&](llvm::Intrinsic::ID reduction, const llvm::APInt& neutral) {
    Value* values = lanes.blend(lanes.mask, lanes.vector(update.getValOperand()),
                                lanes.splat(builder.getInt(neutral)));
    return builder.CreateUnaryIntrinsic(reduction, values);
  };
  const unsigned bits = type->getScalarSizeInBits();
  switch (update.getOperation()) {
    case Update::Add:
    case Update::Sub:
      return over_active(llvm::Intrinsic::vector_reduce_add, llvm::APInt::getZero(bits));
    case Update::Or:
      return over_active(llvm::Intrinsic::vector_reduce_or, llvm::APInt::getZero(bits));
    case Update::And:
      return over_active(llvm::Intrinsic::vector_reduce_and, llvm::APInt::getAllOnes(bits));
    case Update::UMax:
      return over_active(llvm::Intrinsic::vector_reduce_umax, llvm::APInt::getZero(bits));
    case Update::UMin:
      return over_active(llvm::Intrinsic::vector_reduce_umin, llvm::APInt::getAllOnes(bits));
    case Update::Max:
      return over_active(llvm::Intrinsic::vector_reduce_smax, llvm::APInt::getSignedMinValue(bits));
    case Update::Min:
      return over_active(llvm::Intrinsic::vector_reduce_smin, llvm::APInt::getSignedMaxValue(bits));
    case Update::FAdd: {
      if (!type->isFloatTy() && !type->isDoubleTy()) return nullptr;
      Value* zero = llvm::ConstantFP::getNegativeZero(type);
      llvm::CallInst* total = builder.CreateFAddReduce(
          zero, lanes.blend(lanes.mask, lanes.vector(update.getValOperand()), lanes.splat(zero)));
      total->setHasAllowReassoc(true);
      return total;
    }
    default:
      return nullptr;
  }
}

/// Handing out places in a queue: each lane gets the old value plus its share of those before it.
bool take_tickets(Lanes& lanes, Update& update, bool is_private) {
  if (update.getOperation() != Update::Add || !lanes.shapes.of(update.getValOperand()).is_uniform())
    return false;
  llvm::IRBuilder<>& builder = lanes.builder;
  Value* step = lanes.base(update.getValOperand());
  const auto share = [&](Value* bits, Value* each) {
    return builder.CreateMul(
        builder.CreateZExtOrTrunc(builder.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, bits),
                                  each->getType()),
        each);
  };
  Value* active = builder.CreateZExt(lanes.bits_of(lanes.mask), builder.getInt32Ty());
  llvm::Instruction* old =
      lanes.copy(update, {lanes.base(update.getPointerOperand()), share(active, step)});
  Value* ones = lanes.splat(builder.getInt32(~0U));
  Value* earlier = builder.CreateNot(builder.CreateShl(ones, lanes.ramp(builder.getInt32Ty())));
  lanes.set_vector(&update, builder.CreateAdd(lanes.splat(old),
                                              share(builder.CreateAnd(lanes.splat(active), earlier),
                                                    lanes.splat(step))));
  if (is_private) drop_lock(old);
  return true;
}

/// For an update with no lock and no result. Unless few lanes are active, the others update spare
/// words, so that there is no branch to mispredict.
void scatter_update(Lanes& lanes, Update& update) {
  constexpr unsigned batch = 8;
  llvm::IRBuilder<>& builder = lanes.builder;
  Value* address = update.getPointerOperand();
  Value* operand = update.getValOperand();
  const auto all_at_once = [&] {
    Value* spare = builder.CreateGEP(update.getType(), lanes.scratch(lanes.widen(update.getType())),
                                     lanes.ramp(builder.getInt64Ty()));
    llvm::AllocaInst* places = lanes.spill(lanes.blend(
        lanes.mask, builder.CreateAddrSpaceCast(lanes.vector(address), spare->getType()), spare));
    llvm::AllocaInst* values =
        lanes.shapes.of(operand).is_uniform() ? nullptr : lanes.spill(lanes.vector(operand));
    const unsigned spacing = lanes.count / batch;
    Value* firsts = builder.CreateICmpULT(lanes.ramp(builder.getInt32Ty()),
                                          lanes.splat(builder.getInt32(spacing)));
    lanes.for_each_lane(firsts, [&](Value* first) {
      // Neighbours often have one place, so they go far apart. All operands are read before any
      // store, which a load might otherwise have to wait for.
      llvm::SmallVector<std::array<Value*, 2>, batch> operands;
      for (const uint64_t eighth : {0, 4, 2, 6, 1, 5, 3, 7}) {
        Value* lane = builder.CreateAdd(first, builder.getInt64(eighth * spacing));
        operands.push_back(
            {lanes.load_lane(places, builder.getPtrTy(), lane),
             values ? lanes.load_lane(values, update.getType(), lane) : lanes.base(operand)});
      }
      for (const auto& [place, value] : operands) {
        Value* old = builder.CreateLoad(update.getType(), place);
        builder.CreateStore(llvm::buildAtomicRMWValue(update.getOperation(), builder, old, value),
                            place);
      }
    });
  };
  Value* active = builder.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, lanes.bits_of(lanes.mask));
  lanes.emit_if(builder.CreateICmpUGT(active, builder.getIntN(lanes.count, lanes.count / 4)),
                all_at_once, [&] { lanes.replicate(update, drop_lock); });
}

}  // namespace

void widen_atomic(Lanes& lanes, llvm::Instruction& atomic) {
  Value* address = atomic.getOperand(0);
  const bool is_private =
      is_block_private(address) ||
      llvm::getAtomicSyncScopeID(&atomic) == atomic.getContext().getOrInsertSyncScopeID("block");
  auto* update = llvm::dyn_cast<Update>(&atomic);
  if (update && lanes.shapes.of(address).is_uniform()) {
    if (Value* combined = update->use_empty() ? combine_operands(lanes, *update) : nullptr) {
      llvm::Instruction* once = lanes.copy(atomic, {lanes.base(address), combined});
      if (is_private) drop_lock(once);
      return;
    }
    if (take_tickets(lanes, *update, is_private)) return;
  }
  if (is_private && update && update->use_empty() && !update->getType()->isVectorTy()) {
    if (!widen_private_update(lanes, *update)) scatter_update(lanes, *update);
    return;
  }
  lanes.replicate(atomic, is_private ? drop_lock : nullptr);
}

}  // namespace cuvee::cpu
