#include "device/cpu/simd/far_loops.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/PatternMatch.h>

#include <cmath>

#include "device/cpu/lower_state.hpp"
#include "device/cpu/primitives.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

constexpr int deepest_search = 10;
/// More than any one vector's access spans.
constexpr double far_bytes = 512;

/// About how much a value changes from one iteration to the next; infinite if that is unknown.
double step_of(const llvm::Value* value, const llvm::Loop& loop, int depth = 0) {
  using namespace llvm::PatternMatch;
  if (loop.isLoopInvariant(value)) return 0;
  if (depth == deepest_search) return INFINITY;
  const auto step = [&](const llvm::Value* operand) { return step_of(operand, loop, depth + 1); };
  const llvm::Value* operand = nullptr;
  const llvm::APInt* constant = nullptr;
  const auto size = [&] { return constant->abs().roundToDouble(); };
  if (const auto* phi = llvm::dyn_cast<llvm::PHINode>(value)) {
    const bool counts = phi->getParent() == loop.getHeader() &&
                        match(phi->getIncomingValueForBlock(loop.getLoopLatch()),
                              m_CombineOr(m_AddLike(m_Specific(phi), m_APInt(constant)),
                                          m_PtrAdd(m_Specific(phi), m_APInt(constant))));
    return counts ? size() : INFINITY;
  }
  if (const auto* address = llvm::dyn_cast<llvm::GetElementPtrInst>(value)) {
    llvm::SmallMapVector<llvm::Value*, llvm::APInt, 4> indices;
    llvm::APInt offset(64, 0);
    address->collectOffset(address->getDataLayout(), 64, indices, offset);
    double total = step(address->getPointerOperand());
    for (const auto& [index, scale] : indices) total += step(index) * scale.abs().roundToDouble();
    return total;
  }
  if (match(value, m_Mul(m_Value(operand), m_APInt(constant)))) return step(operand) * size();
  if (match(value, m_Shl(m_Value(operand), m_APInt(constant))))
    return step(operand) * std::exp2(size());
  const auto* instruction = llvm::cast<llvm::Instruction>(value);
  double total = 0;
  for (const llvm::Value* each : instruction->operand_values()) total += step(each);
  const bool magnifies = instruction->mayReadFromMemory() ||
                         instruction->getOpcode() == llvm::Instruction::Mul ||
                         instruction->getOpcode() == llvm::Instruction::Shl;
  return magnifies && total != 0 ? INFINITY : total;
}

bool is_in_global_memory(const llvm::Value* address) {
  // The kernel's own parameters point to shared and local memory, and to its arguments.
  return !llvm::isa<llvm::Argument>(llvm::getUnderlyingObject(address, 0));
}

}  // namespace

Loops find_far_loops(const Structure& structure, const Shapes& shapes) {
  Loops loops;
  for (const Node& node : structure.nodes()) {
    if (node.loop || !node.within || llvm::is_contained(loops, node.within)) continue;
    const auto jumps = [&](const llvm::Instruction& access) {
      const llvm::Value* address = address_of(access);
      return address && shapes.of(address).stride != 0 && is_in_global_memory(address) &&
             step_of(address, *node.within) >= far_bytes;
    };
    const auto is_barrier = [](const llvm::Instruction& instruction) {
      return primitive::is_barrier(callee_name(instruction));
    };
    if (llvm::any_of(*node.block, jumps) && !any_instruction(node.within->getBlocks(), is_barrier))
      loops.push_back(node.within);
  }
  return loops;
}

}  // namespace cuvee::cpu
