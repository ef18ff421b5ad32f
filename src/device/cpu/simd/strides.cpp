#include "device/cpu/simd/strides.hpp"

#include <llvm/IR/PatternMatch.h>

namespace cuvee::cpu {
namespace {

constexpr int deepest_search = 8;

std::optional<Line> follow(Lanes& lanes, Value* value, int depth) {
  using namespace llvm::PatternMatch;
  llvm::IRBuilder<>& builder = lanes.builder;
  if (!value->getType()->isPointerTy() && !value->getType()->isIntegerTy(64)) return {};
  if (const Shape shape = lanes.shapes.of(value); shape.has_base())
    return Line{lanes.base(value), builder.getInt64(shape.stride)};
  if (depth == deepest_search) return {};

  if (auto* step = llvm::dyn_cast<llvm::GetElementPtrInst>(value)) {
    llvm::SmallMapVector<Value*, llvm::APInt, 4> indices;
    llvm::APInt constant(64, 0);
    step->collectOffset(step->getDataLayout(), 64, indices, constant);
    std::optional<Line> line = follow(lanes, step->getPointerOperand(), depth + 1);
    if (!line) return {};
    for (const auto& [index, scale] : indices) {
      const std::optional<Line> term = follow(lanes, index, depth + 1);
      if (!term) return {};
      Value* factor = builder.getInt(scale);
      line = {builder.CreatePtrAdd(line->base, builder.CreateMul(term->base, factor)),
              builder.CreateAdd(line->stride, builder.CreateMul(term->stride, factor))};
    }
    return Line{builder.CreatePtrAdd(line->base, builder.getInt(constant)), line->stride};
  }

  Value* first = nullptr;
  Value* second = nullptr;
  const bool adds = match(value, m_AddLike(m_Value(first), m_Value(second)));
  const bool subtracts = !adds && match(value, m_Sub(m_Value(first), m_Value(second)));
  if (!adds && !subtracts) {
    if (!match(value, m_Mul(m_Value(first), m_Value(second)))) return {};
    if (lanes.shapes.of(first).is_uniform()) std::swap(first, second);
    if (!lanes.shapes.of(second).is_uniform()) return {};
  }
  const std::optional<Line> left = follow(lanes, first, depth + 1);
  const std::optional<Line> right = left ? follow(lanes, second, depth + 1) : std::nullopt;
  if (!right) return {};
  const auto operation = adds        ? llvm::Instruction::Add
                         : subtracts ? llvm::Instruction::Sub
                                     : llvm::Instruction::Mul;
  return Line{builder.CreateBinOp(operation, left->base, right->base),
              builder.CreateBinOp(operation, left->stride,
                                  adds || subtracts ? right->stride : right->base)};
}

}  // namespace

std::optional<Line> find_line(Lanes& lanes, Value* address) {
  const std::optional<Line> line = follow(lanes, address, 0);
  return line && !llvm::isa<llvm::Constant>(line->stride) ? line : std::nullopt;
}

}  // namespace cuvee::cpu
