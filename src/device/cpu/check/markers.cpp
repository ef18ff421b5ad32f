// Turns markers into calls for a whole vector. Its lanes are always consecutive threads.
#include "device/cpu/check/instrument.hpp"
#include "device/cpu/lower_state.hpp"
#include "device/cpu/primitives.hpp"
#include "device/cpu/simd/lanes.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu::check {
namespace {

enum Operand : uint8_t { checker, site, thread, address, value };

/// Operands are (checker, site, first thread, mask of lanes).
using Arguments = llvm::SmallVector<Value*>;

void leave_operand(llvm::IRBuilder<>& builder, Value* checker, size_t offset, Value* operand) {
  Value* start = builder.CreateIntToPtr(checker, builder.getPtrTy());
  builder.CreateAlignedStore(operand, builder.CreatePtrAdd(start, builder.getInt64(offset)),
                             llvm::Align(alignof(Operands)));
}

void call_hook(llvm::IRBuilder<>& builder, llvm::StringRef name, const Arguments& arguments) {
  // A marker's name is taken, and by a function of another type.
  const bool renamed = name.consume_front(hook::marker_prefix);
  call_external(builder, (renamed ? hook::prefix : "") + name, builder.getVoidTy(), arguments);
}

/// Not the marker's own operand, which looks varying once it has been through a phi.
Value* checker_of(Lanes& lanes) {
  llvm::IRBuilder<>& builder = lanes.builder;
  Value* state = builder.GetInsertBlock()->getParent()->getArg(state_parameter);
  return builder.CreateLoad(
      builder.getInt64Ty(),
      builder.CreatePtrAdd(state, builder.getInt64(offsetof(BlockState, checker))));
}

/// Whether all active lanes are in the site's window.
Value* in_window(Lanes& lanes, Value* checker, Value* site, Value* pointer) {
  llvm::IRBuilder<>& builder = lanes.builder;
  llvm::Type* word = builder.getInt64Ty();
  Value* window = builder.CreateGEP(llvm::ArrayType::get(builder.getInt8Ty(), sizeof(Window)),
                                    builder.CreateIntToPtr(checker, builder.getPtrTy()), site);
  const auto field = [&](size_t offset) {
    return builder.CreateLoad(
        word, builder.CreatePtrAdd(window, builder.getInt64(offsetof(Operands, windows) + offset)));
  };
  Value* start = field(offsetof(Window, start));
  Value* limit = field(offsetof(Window, limit));
  Value* misalignment = field(offsetof(Window, misalignment));
  if (const Shape shape = lanes.shapes.of(pointer); shape.has_base()) {
    Value* first = builder.CreateFreeze(builder.CreatePtrToInt(lanes.base(pointer), word));
    Value* offset = builder.CreateSub(first, start);
    Value* last = builder.CreateAdd(offset, builder.getInt64(shape.stride * (lanes.count - 1)));
    return builder.CreateAnd(
        builder.CreateICmpULT(builder.CreateBinaryIntrinsic(llvm::Intrinsic::umax, offset, last),
                              limit),
        builder.CreateIsNull(
            builder.CreateAnd(builder.CreateOr(first, shape.stride), misalignment)));
  }
  Value* numbers =
      builder.CreateFreeze(builder.CreatePtrToInt(lanes.vector(pointer), lanes.widen(word)));
  Value* outside = builder.CreateOr(
      builder.CreateICmpUGE(builder.CreateSub(numbers, lanes.splat(start)), lanes.splat(limit)),
      builder.CreateIsNotNull(builder.CreateAnd(numbers, lanes.splat(misalignment))));
  return builder.CreateNot(lanes.any(builder.CreateAnd(lanes.mask, outside)));
}

void call_for_vector(Lanes& lanes, llvm::CallInst& call) {
  llvm::IRBuilder<>& builder = lanes.builder;
  Value* mask = builder.CreateZExt(lanes.bits_of(lanes.mask), builder.getInt32Ty());
  Value* rank = call.getArgOperand(thread);
  Value* first = nullptr;
  // Under `threadIdx.x == 5` the rank is a constant, which is not that of lane 0.
  if (const Shape shape = lanes.shapes.of(rank);
      shape.certainty == Shape::exact && shape.stride == 1) {
    first = lanes.base(rank);
  } else {
    Value* lane = builder.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, mask, builder.getTrue());
    first = builder.CreateSub(builder.CreateExtractElement(lanes.vector(rank), lane), lane);
  }
  Arguments arguments = {checker_of(lanes), lanes.base(call.getArgOperand(site)), first, mask};
  if (!callee_name(call).starts_with(hook::access))
    return call_hook(builder, callee_name(call), arguments);
  if (call.arg_size() > value) {
    leave_operand(builder, arguments[checker], offsetof(Operands, values),
                  lanes.vector(call.getArgOperand(value)));
  }
  Value* pointer = call.getArgOperand(address);
  if (const Shape shape = lanes.shapes.of(pointer); shape.has_base()) {
    arguments.append({lanes.base(pointer), builder.getInt64(shape.stride)});
    return call_hook(builder, hook::strided, arguments);
  }
  leave_operand(builder, arguments[checker], offsetof(Operands, addresses), lanes.vector(pointer));
  call_hook(builder, hook::scattered, arguments);
}

bool is_marker(const llvm::Instruction& instruction) {
  return callee_name(instruction).starts_with(hook::marker_prefix);
}

}  // namespace

bool widen_marker(Lanes& lanes, llvm::CallInst& call) {
  // The optimiser may have merged two markers, so that the site differs between lanes.
  if (!is_marker(call) || !lanes.shapes.of(call.getArgOperand(site)).is_uniform()) return false;
  if (!callee_name(call).starts_with(hook::calm_access)) {
    call_for_vector(lanes, call);
    return true;
  }
  Value* inside = in_window(lanes, checker_of(lanes), lanes.base(call.getArgOperand(site)),
                            call.getArgOperand(address));
  lanes.emit_if(lanes.builder.CreateNot(inside), [&] { call_for_vector(lanes, call); });
  return true;
}

void lower_markers(llvm::Module& module) {
  for (llvm::CallInst* call : collect<llvm::CallInst>(module)) {
    const llvm::StringRef name = callee_name(*call);
    if (!is_marker(*call)) continue;
    llvm::IRBuilder<> builder(call);
    Arguments arguments = {call->getArgOperand(checker), call->getArgOperand(site),
                           call->getArgOperand(thread), builder.getInt32(1)};
    if (call->arg_size() > value) {
      leave_operand(builder, arguments[checker], offsetof(Operands, values),
                    call->getArgOperand(value));
    }
    const bool is_access = name.starts_with(hook::access);
    if (is_access) arguments.append({call->getArgOperand(address), builder.getInt64(0)});
    call_hook(builder, is_access ? hook::strided : name, arguments);
    call->eraseFromParent();
  }
}

}  // namespace cuvee::cpu::check
