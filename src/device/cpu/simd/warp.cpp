// The primitives that work across a warp's lanes. Kernels that use them always have 32.
#include "device/cpu/check/instrument.hpp"
#include "device/cpu/primitives.hpp"
#include "device/cpu/simd/lanes.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

void widen_shuffle(Lanes& lanes, llvm::CallInst& call) {
  Value* values = lanes.vector(call.getArgOperand(1));
  // A lane that is not there reads as zero, which sloppy reductions count on.
  if (!lanes.all_active()) {
    values = lanes.blend(lanes.mask, values, llvm::Constant::getNullValue(values->getType()));
  }
  Value* source = call.getArgOperand(2);
  if (lanes.shapes.of(&call).is_uniform()) {
    Value* lane = lanes.builder.CreateAnd(lanes.base(source), warp_size - 1);
    return lanes.set_base(&call, lanes.builder.CreateExtractElement(values, lane));
  }
  lanes.set_vector(&call, lanes.permute(values, lanes.vector(source)));
}

void widen_ballot(Lanes& lanes, llvm::CallInst& call) {
  llvm::IRBuilder<>& builder = lanes.builder;
  Value* votes = builder.CreateIsNotNull(lanes.vector(call.getArgOperand(1)));
  Value* bits = lanes.bits_of(builder.CreateLogicalAnd(lanes.mask, votes));
  Value* members = call.getArgOperand(0);
  if (lanes.shapes.of(&call).is_uniform()) {
    return lanes.set_base(&call, builder.CreateAnd(bits, lanes.base(members)));
  }
  lanes.set_vector(&call, builder.CreateAnd(lanes.splat(bits), lanes.vector(members)));
}

}  // namespace

bool widen_primitive(Lanes& lanes, llvm::CallInst& call) {
  const llvm::StringRef name = callee_name(call);
  if (name == primitive::lane) {
    lanes.set_base(&call, lanes.builder.getInt32(0));
  } else if (name == primitive::all_lanes) {
    lanes.set_base(&call, lanes.all(lanes.vector(call.getArgOperand(0))));
  } else if (name == primitive::active_mask) {
    lanes.set_base(&call, lanes.bits_of(lanes.mask));
  } else if (name == primitive::shuffle) {
    widen_shuffle(lanes, call);
  } else if (name == primitive::stall) {
    lanes.builder.Insert(call.clone());
  } else if (name == primitive::multiply) {
    llvm::SmallVector<Value*> arguments;
    for (Value* argument : llvm::drop_begin(call.args()))
      arguments.push_back(lanes.builder.CreateExtractElement(lanes.vector(argument), uint64_t{0}));
    call_external(lanes.builder, primitive::multiply_tiles, call.getType(), arguments);
  } else if (name == primitive::ballot) {
    widen_ballot(lanes, call);
  } else {
    // The lanes are never apart.
    return name == primitive::sync_warp || check::widen_marker(lanes, call);
  }
  return true;
}

}  // namespace cuvee::cpu
