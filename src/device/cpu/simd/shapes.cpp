// An optimistic fixed point: values start unknown and only ever lose certainty. A varying branch
// condition makes the phis vary where its lanes meet again, which may make more conditions vary.
#include "device/cpu/simd/shapes.hpp"

#include <llvm/IR/IntrinsicInst.h>

#include "device/cpu/primitives.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

using Op = llvm::Instruction;

constexpr Shape varying = {Shape::varying};
constexpr int64_t longest_stride = 1 << 20;

Shape uniform(unsigned zeros = 0) { return {Shape::exact, 0, zeros}; }
Shape likely(int64_t stride) { return {Shape::likely, stride}; }

/// LLVM narrows a 64-bit index by moving it to the upper half and back.
constexpr int64_t upper_half = int64_t{1} << 32;

Shape tidy(Shape shape) {
  const int64_t unit = shape.stride % upper_half == 0 ? upper_half : 1;
  if (shape.certainty == Shape::varying || std::abs(shape.stride / unit) > longest_stride)
    return varying;
  shape.zeros = shape.has_base() ? std::min(shape.zeros, 31U) : 0;
  return shape;
}

Shape sum(const Shape& a, const Shape& b) {
  return tidy(
      {std::max(a.certainty, b.certainty), a.stride + b.stride, std::min(a.zeros, b.zeros)});
}

Shape scaled(const Shape& shape, int64_t factor) {
  int64_t stride = 0;
  if (__builtin_mul_overflow(shape.stride, factor, &stride) || stride == INT64_MIN) return varying;
  return tidy(
      {shape.certainty, stride, shape.zeros + unsigned(std::countr_zero(uint64_t(factor)))});
}

/// One of two values, the same one in all lanes.
Shape either(const Shape& a, const Shape& b) {
  if (a.certainty == Shape::unknown) return b;
  if (b.certainty == Shape::unknown) return a;
  if (a.stride != b.stride) return varying;
  return tidy({std::max(a.certainty, b.certainty), a.stride, std::min(a.zeros, b.zeros)});
}

/// One of two values, chosen lane by lane. Mostly this clamps or wraps an index at an edge.
Shape mixed(const Shape& a, const Shape& b) {
  if (a.certainty == Shape::varying || b.certainty == Shape::varying) return varying;
  if (a.stride != 0 && b.stride != 0 && a.stride != b.stride) return varying;
  return a.stride == 0 && b.stride == 0 ? varying : likely(a.stride != 0 ? a.stride : b.stride);
}

std::optional<int64_t> constant_of(const llvm::Value* value) {
  const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(value);
  return constant ? constant->getValue().trySExtValue() : std::nullopt;
}

bool can_stride(const llvm::Type* type) {
  return type->isPointerTy() ||
         (type->isIntegerTy() &&
          llvm::is_contained({8U, 16U, 32U, 64U}, type->getIntegerBitWidth()));
}

}  // namespace

Shapes::Shapes(llvm::Function& function, Structure& structure, unsigned lanes, bool small_memory,
               llvm::function_ref<bool(const llvm::Argument&)> varies)
    : lanes_(lanes),
      lane_bits_(std::countr_zero(lanes)),
      small_memory_(small_memory),
      structure_(structure) {
  shapes_.reserve(function.getInstructionCount());
  for (const llvm::Argument& parameter : function.args())
    shapes_[&parameter] = varies(parameter) ? varying : uniform();
  for (bool changed = true; changed;) {
    changed = false;
    for (const Node& node : structure.nodes()) {
      if (node.loop) continue;
      for (const llvm::Instruction& instruction : *node.block) {
        Shape shape = evaluate(instruction);
        if (!shape.is_uniform() && !can_stride(instruction.getType())) shape = varying;
        if (std::abs(shape.stride) > longest_stride && !instruction.getType()->isIntegerTy(64))
          shape = varying;
        Shape& known = shapes_[&instruction];
        shape = either(known, shape);
        changed |= std::exchange(known, shape) != shape;
      }
      const auto* branch = llvm::dyn_cast<llvm::BranchInst>(node.block->getTerminator());
      if (branch && branch->isConditional() && !of(branch->getCondition()).is_uniform()) {
        changed |= structure.mark_divergent(structure.node_of(node.block));
      }
    }
  }
}

Shape Shapes::of(const llvm::Value* value) const {
  if (llvm::isa<llvm::Instruction, llvm::Argument>(value)) return shapes_.lookup(value);
  const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(value);
  return tidy(uniform(constant ? constant->getValue().countr_zero() : 0));
}

bool Shapes::counts_aligned(const Shape& shape) const {
  return shape.certainty == Shape::exact && shape.stride == 1 && shape.zeros >= lane_bits_;
}

Shape Shapes::evaluate(const llvm::Instruction& instruction) const {
  if (const auto* phi = llvm::dyn_cast<llvm::PHINode>(&instruction)) return evaluate_phi(*phi);
  if (const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) return evaluate_call(*call);
  if (const auto* cast = llvm::dyn_cast<llvm::CastInst>(&instruction)) return evaluate_cast(*cast);
  if (llvm::isa<llvm::AtomicRMWInst, llvm::AtomicCmpXchgInst, llvm::AllocaInst>(instruction))
    return varying;
  if (llvm::isa<llvm::FreezeInst>(instruction)) return of(instruction.getOperand(0));
  if (const auto* address = llvm::dyn_cast<llvm::GetElementPtrInst>(&instruction)) {
    return evaluate_address(*address);
  }
  if (const auto* select = llvm::dyn_cast<llvm::SelectInst>(&instruction)) {
    const Shape first = of(select->getTrueValue());
    const Shape second = of(select->getFalseValue());
    if (is_mostly_uniform(select->getCondition()) && first.stride == second.stride)
      return either(likely(first.stride), either(first, second));
    return of(select->getCondition()).is_uniform() && first.stride == second.stride
               ? either(first, second)
               : mixed(first, second);
  }
  const auto* operation = llvm::dyn_cast<llvm::BinaryOperator>(&instruction);
  if (operation && can_stride(operation->getType())) return evaluate_binary(*operation);
  if (llvm::all_of(instruction.operands(),
                   [&](const llvm::Use& use) { return of(use).is_uniform(); })) {
    return uniform();
  }
  const auto* comparison = llvm::dyn_cast<llvm::ICmpInst>(&instruction);
  return comparison ? evaluate_comparison(*comparison) : varying;
}

/// As a test of a row's number is, where that comes from dividing an index.
bool Shapes::is_mostly_uniform(const llvm::Value* condition) const {
  const auto* comparison = llvm::dyn_cast<llvm::ICmpInst>(condition);
  return comparison && !of(condition).is_uniform() &&
         llvm::all_of(comparison->operand_values(), [&](const llvm::Value* operand) {
           return of(operand).certainty != Shape::varying && of(operand).stride == 0;
         });
}

Shape Shapes::evaluate_phi(const llvm::PHINode& phi) const {
  const Node& node = structure_.node_of(phi.getParent());
  if (node.merges_iterations) return varying;
  const bool per_lane = node.merges_lanes && !llvm::all_equal(phi.incoming_values());
  Shape result = of(phi.getIncomingValue(0));
  for (const llvm::Value* incoming : llvm::drop_begin(phi.incoming_values())) {
    result = per_lane ? mixed(result, of(incoming)) : either(result, of(incoming));
  }
  return result;
}

Shape Shapes::evaluate_call(const llvm::CallInst& call) const {
  const llvm::StringRef name = callee_name(call);
  const auto is_uniform = [&](const llvm::Value* value) { return of(value).is_uniform(); };
  if (name == primitive::lane) return tidy({Shape::exact, 1, 31});
  if (name == primitive::ballot) return is_uniform(call.getArgOperand(0)) ? uniform() : varying;
  if (name == primitive::shuffle) return is_uniform(call.getArgOperand(2)) ? uniform() : varying;
  if (name == primitive::barrier || name == primitive::sync_warp ||
      name == primitive::active_mask || name == primitive::nanoseconds ||
      name == primitive::all_lanes) {
    return uniform();
  }
  if (llvm::all_of(call.args(), is_uniform)) {
    // A function of ours may ask for its lane, and each thread must make its own call of malloc.
    const bool is_ours = !call.getCalledFunction()->isDeclaration();
    const bool is_pure = llvm::isa<llvm::IntrinsicInst>(call) || call.doesNotAccessMemory();
    return is_pure && !is_ours ? uniform() : varying;
  }
  if (!llvm::isa<llvm::MinMaxIntrinsic>(call)) return varying;
  const Shape first = of(call.getArgOperand(0));
  const Shape second = of(call.getArgOperand(1));
  return mixed(first, second);
}

Shape Shapes::evaluate_cast(const llvm::CastInst& cast) const {
  Shape shape = of(cast.getOperand(0));
  if (!can_stride(cast.getSrcTy()) || !can_stride(cast.getDestTy())) {
    return shape.is_uniform() ? uniform() : varying;
  }
  const llvm::DataLayout& layout = cast.getDataLayout();
  const unsigned from = layout.getTypeSizeInBits(cast.getSrcTy());
  const unsigned to = layout.getTypeSizeInBits(cast.getDestTy());
  if (to <= 32 && shape.certainty == Shape::addressing) shape.certainty = Shape::exact;
  if (to <= from || shape.certainty != Shape::exact || shape.stride == 0) return shape;

  const bool cannot_wrap = shape.stride > 0 && shape.stride * (lanes_ - 1) <
                                                   int64_t{1} << std::min(shape.zeros, from - 1);
  if (cannot_wrap) return shape;
  if (from == 32 && small_memory_ && !llvm::isa<llvm::IntToPtrInst>(cast)) {
    return {Shape::addressing, shape.stride, shape.zeros};
  }
  return likely(shape.stride);
}

Shape Shapes::evaluate_address(const llvm::GetElementPtrInst& address) const {
  llvm::SmallMapVector<llvm::Value*, llvm::APInt, 4> indices;
  llvm::APInt constant(64, 0);
  address.collectOffset(address.getDataLayout(), 64, indices, constant);
  Shape shape = of(address.getPointerOperand());
  for (const auto& [index, scale] : indices) {
    Shape term = of(index);
    if (!index->getType()->isIntegerTy(64) && term.has_base() && term.stride != 0)
      term = likely(term.stride);
    shape = sum(shape, scaled(term, scale.getSExtValue()));
  }
  shape.zeros = 0;
  return shape;
}

Shape Shapes::evaluate_binary(const llvm::BinaryOperator& operation) const {
  const Shape left = of(operation.getOperand(0));
  const Shape right = of(operation.getOperand(1));
  if (left.certainty == Shape::varying || right.certainty == Shape::varying) return varying;
  const std::optional<int64_t> constant = constant_of(operation.getOperand(1));
  switch (operation.getOpcode()) {
    case Op::Add:
      return sum(left, right);
    case Op::Sub:
      return sum(left, scaled(right, -1));
    case Op::Mul:
      if (constant) return scaled(left, *constant);
      if (left.is_uniform() && right.is_uniform()) return tidy(uniform(left.zeros + right.zeros));
      return left.stride == 0 && right.stride == 0 ? likely(0) : varying;
    case Op::Shl:
      if (constant && *constant >= 0 && *constant < 63)
        return scaled(left, int64_t{1} << *constant);
      return left.is_uniform() && right.is_uniform() ? left : varying;
    case Op::And:
    case Op::Or:
    case Op::Xor:
      return evaluate_logic(operation);
    default:
      return evaluate_division(operation);
  }
}

Shape Shapes::evaluate_logic(const llvm::BinaryOperator& operation) const {
  Shape value = of(operation.getOperand(0));
  Shape other = of(operation.getOperand(1));
  const bool is_and = operation.getOpcode() == Op::And;
  const auto* disjoint = llvm::dyn_cast<llvm::PossiblyDisjointInst>(&operation);
  const std::optional<int64_t> constant = constant_of(operation.getOperand(1));
  if (disjoint && disjoint->isDisjoint()) return sum(value, other);
  if (operation.getOpcode() == Op::Xor && constant == -1) return sum(scaled(value, -1), uniform());
  if (value.is_uniform() && other.is_uniform()) {
    return uniform(is_and ? std::max(value.zeros, other.zeros)
                          : std::min(value.zeros, other.zeros));
  }
  if (value.is_uniform()) std::swap(value, other);
  if (!other.is_uniform())
    return value.stride == 0 || other.stride == 0 ? mixed(value, other) : varying;

  const bool spares_lane_bits = other.zeros >= lane_bits_;
  const bool covers_lane_bits = constant && (~*constant & (lanes_ - 1)) == 0;
  if (counts_aligned(value)) {
    if (is_and && spares_lane_bits) return uniform(std::max(value.zeros, other.zeros));
    if (is_and && covers_lane_bits) return value;
    if (!is_and && spares_lane_bits) return {Shape::exact, 1, std::min(value.zeros, other.zeros)};
  }
  if (!constant || (is_and ? covers_lane_bits : spares_lane_bits)) return likely(value.stride);
  return is_and && spares_lane_bits && value.stride == 1 ? likely(0) : varying;
}

/// Quotients, remainders and shifts to the right.
Shape Shapes::evaluate_division(const llvm::BinaryOperator& operation) const {
  const Shape value = of(operation.getOperand(0));
  if (!of(operation.getOperand(1)).is_uniform()) return varying;
  const unsigned opcode = operation.getOpcode();
  const bool is_remainder = opcode == Op::URem || opcode == Op::SRem;
  std::optional<int64_t> divisor = constant_of(operation.getOperand(1));
  if (divisor && operation.isShift()) divisor = int64_t{1} << std::clamp<int64_t>(*divisor, 0, 62);
  if (value.is_uniform()) {
    return uniform(is_remainder ? std::min(value.zeros, of(operation.getOperand(1)).zeros) : 0);
  }
  if (value.stride == 0 || !divisor) return likely(is_remainder ? value.stride : 0);
  if (*divisor <= 0) return varying;

  // Signed division rounds towards zero, which would split a vector of negative values.
  const bool rounds_down = (opcode != Op::SDiv && opcode != Op::SRem);
  if (counts_aligned(value) && *divisor % lanes_ == 0 && rounds_down) {
    return is_remainder ? Shape{Shape::exact, 1, lane_bits_} : uniform();
  }
  if (!is_remainder && value.stride % *divisor == 0) return likely(value.stride / *divisor);
  if (*divisor < std::abs(value.stride) * lanes_) return varying;
  return likely(is_remainder ? value.stride : 0);
}

Shape Shapes::evaluate_comparison(const llvm::ICmpInst& comparison) const {
  const bool swapped = of(comparison.getOperand(0)).is_uniform();
  const Shape value = of(comparison.getOperand(swapped));
  const llvm::Value* bound = comparison.getOperand(!swapped);
  if (comparison.isEquality() || !counts_aligned(value) || !of(bound).is_uniform()) return varying;
  // The answer may change only between vectors.
  const auto predicate = swapped ? comparison.getSwappedPredicate() : comparison.getPredicate();
  if (llvm::ICmpInst::isLT(predicate) || llvm::ICmpInst::isGE(predicate)) {
    return of(bound).zeros >= lane_bits_ ? uniform() : varying;
  }
  const std::optional<int64_t> constant = constant_of(bound);
  return constant && (~*constant & (lanes_ - 1)) == 0 ? uniform() : varying;
}

}  // namespace cuvee::cpu
