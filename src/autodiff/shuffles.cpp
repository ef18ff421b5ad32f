#include "autodiff/shuffles.hpp"

#include <llvm/IR/IntrinsicsNVPTX.h>

#include <format>

#include "autodiff/emit.hpp"
#include "autodiff/request.hpp"

namespace cuvee::autodiff {
namespace {

constexpr llvm::StringLiteral ours = "cuvee.shuffle.";
constexpr llvm::StringLiteral nvvms = "llvm.nvvm.shfl.sync.";

llvm::StringRef mode_of(const Value& shuffle) {
  llvm::StringRef name = callee_name(shuffle);
  if (!name.consume_front(ours)) name.consume_front(nvvms);
  return name.split('.').first;
}

Value* shuffle(llvm::IRBuilder<>& builder, llvm::StringRef mode, llvm::ArrayRef<Value*> controls,
               Value* value) {
  llvm::CallInst* call = call_external(
      builder, std::format("{}{}.{}", ours.str(), mode.str(), int(real_of(value->getType()))),
      value->getType(), {controls[0], value, controls[1], controls[2]});
  call->setConvergent();
  call->setOnlyAccessesInaccessibleMemory();
  return call;
}

}  // namespace

Value* lane_number(llvm::IRBuilder<>& builder) {
  return builder.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_laneid, {});
}

bool is_shuffle(const Value& value) {
  const llvm::StringRef name = callee_name(value);
  return name.starts_with(ours) || (name.starts_with(nvvms) && !value.getType()->isStructTy());
}

Value* shuffle_like(llvm::IRBuilder<>& builder, const llvm::CallInst& model,
                    llvm::ArrayRef<Value*> controls, Value* value) {
  return shuffle(builder, mode_of(model), controls, value);
}

Value* shuffle_xor(llvm::IRBuilder<>& builder, Value* value, unsigned flip) {
  return shuffle(builder, "bfly",
                 {builder.getInt32(~0U), builder.getInt32(flip), builder.getInt32(31)}, value);
}

Value* shuffle_down(llvm::IRBuilder<>& builder, Value* value, unsigned distance) {
  return shuffle(builder, "down",
                 {builder.getInt32(~0U), builder.getInt32(distance), builder.getInt32(31)}, value);
}

Value* unshuffle(llvm::IRBuilder<>& builder, const llvm::CallInst& model,
                 llvm::ArrayRef<Value*> controls, Value* adjoint, bool is_regular) {
  const llvm::StringRef mode = mode_of(model);
  const auto* control = llvm::dyn_cast<llvm::ConstantInt>(controls[2]);
  Value* lane = lane_number(builder);
  Value* present = builder.CreateIntrinsic(llvm::Intrinsic::nvvm_vote_ballot_sync,
                                           {controls[0], builder.getTrue()});
  Value* zero = llvm::Constant::getNullValue(adjoint->getType());
  const auto from = [&](Value* other, Value* value) {
    return shuffle(builder, "idx", {controls[0], other, builder.getInt32(31)}, value);
  };
  const auto is_present = [&](Value* other) {
    return builder.CreateTrunc(builder.CreateLShr(present, builder.CreateAnd(other, 31)),
                               builder.getInt1Ty());
  };
  if (mode == "bfly" && is_regular && control && control->getZExtValue() == 31) {
    return builder.CreateSelect(is_present(builder.CreateXor(lane, controls[1])),
                                shuffle(builder, mode, controls, adjoint), zero);
  }
  // Shuffling the lanes' own numbers shows where each one read from.
  Value* source = shuffle(builder, mode, controls, lane);
  const auto share_of = [&](Value* reader) {
    Value* read_here =
        builder.CreateAnd(builder.CreateICmpEQ(from(reader, source), lane), is_present(reader));
    return builder.CreateSelect(read_here, from(reader, adjoint), zero);
  };
  if (mode != "idx" && is_regular) {
    Value* reader = mode == "bfly" ? builder.CreateXor(lane, controls[1])
                    : mode == "up" ? builder.CreateAdd(lane, controls[1])
                                   : builder.CreateSub(lane, controls[1]);
    reader = builder.CreateAnd(reader, 31);
    Value* others =
        builder.CreateSelect(builder.CreateICmpEQ(reader, lane), zero, share_of(reader));
    return add(builder, others,
               builder.CreateSelect(builder.CreateICmpEQ(source, lane), adjoint, zero));
  }
  Variable total(builder, zero);
  emit_loop(builder, builder.getInt32(0), builder.getInt32(32), builder.getInt32(1),
            [&](Value* reader) {
              total.set(builder, add(builder, total.get(builder), share_of(reader)));
            });
  return total.get(builder);
}

void lower_shuffles(llvm::Module& module) {
  for (llvm::CallInst* call : collect<llvm::CallInst>(module)) {
    if (!callee_name(*call).starts_with(ours)) continue;
    llvm::IRBuilder<> builder(call);
    const auto id = llvm::Intrinsic::lookupIntrinsicID((nvvms + mode_of(*call) + ".i32").str());
    replace_and_erase(call, join_words(builder, call->getType(),
                                       llvm::to_vector(llvm::map_range(
                                           split_into_words(builder, call->getArgOperand(1)),
                                           [&](Value* word) -> Value* {
                                             return builder.CreateIntrinsic(
                                                 id,
                                                 {call->getArgOperand(0), word,
                                                  call->getArgOperand(2), call->getArgOperand(3)});
                                           }))));
  }
}

}  // namespace cuvee::autodiff
