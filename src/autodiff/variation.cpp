#include "autodiff/variation.hpp"

#include <llvm/IR/PatternMatch.h>

#include "support/ir.hpp"

namespace cuvee::autodiff {

Variation::Variation(kernel::Structure& structure, const Memory& memory, const Addresses& addresses,
                     const std::array<uint32_t, 3>& block)
    : block_(block) {
  uint8_t of_branches = 0;
  for (bool changed = true; changed;) {
    changed = false;
    for (const kernel::Node& node : structure.nodes()) {
      if (node.loop) continue;
      for (llvm::Instruction& instruction : *node.block) {
        uint8_t bits = evaluate(instruction, memory, addresses) | bits_.lookup(&instruction);
        if (llvm::isa<llvm::PHINode>(instruction) && node.merges_lanes) bits |= of_branches;
        changed |= std::exchange(bits_[&instruction], bits) != bits;
      }
      if (const uint8_t bits = bits_.lookup(node.block->getTerminator())) {
        changed |= structure.mark_divergent(structure.node_of(node.block)) ||
                   (bits & ~of_branches & ~data);
        of_branches |= bits & ~data;
      }
    }
  }
}

uint8_t Variation::evaluate(llvm::Instruction& instruction, const Memory& memory,
                            const Addresses& addresses) const {
  using namespace llvm::PatternMatch;
  if (const int axis = axis_of(&instruction); axis >= 0)
    return axis == 0 ? along_row : axis < 3 ? between_rows : 0;
  uint8_t bits = 0;
  for (const llvm::Value* operand : instruction.operand_values()) bits |= bits_.lookup(operand);
  if (llvm::isa<llvm::LoadInst>(instruction)) {
    const Objects objects = memory.accessed_by(instruction);
    const bool is_private = llvm::any_of(objects.set_bits(), [&](unsigned object) {
      return memory.objects()[object].kind == Object::Kind::local;
    });
    return is_private ? along_row | data : bits ? bits | data : 0;
  }
  const llvm::StringRef name = callee_name(instruction);
  if (instruction.mayHaveSideEffects() || name.contains("lane") || name.contains("warpid"))
    return along_row | data;

  // The number of the warp, as in threadIdx.x / 32.
  llvm::Value* counter = nullptr;
  const llvm::APInt* number = nullptr;
  const bool drops_lane =
      (match(&instruction, m_Shr(m_Value(counter), m_APInt(number))) && number->uge(5)) ||
      (match(&instruction, m_CombineOr(m_IDiv(m_Value(counter), m_APInt(number)),
                                       m_And(m_Value(counter), m_APInt(number)))) &&
       number->countr_zero() >= 5) ||
      (match(&instruction,
             m_SpecificICmp(llvm::CmpInst::ICMP_ULT, m_Value(counter), m_APInt(number))) &&
       number->countr_zero() >= 5);
  const bool whole_rows = block_[0] % 32 == 0 || block_[1] * block_[2] == 1;
  if ((bits & along_row) && drops_lane && whole_rows && addresses.counts_lanes(counter))
    return (bits & ~along_row) | between_warps;
  return bits;
}

unsigned Variation::lanes_sharing(const llvm::Value* value) const {
  const uint8_t bits = bits_.lookup(value);
  if (bits & along_row) return 1;
  return bits & between_rows ? 1U << std::min(5, std::countr_zero(block_[0])) : 32;
}

}  // namespace cuvee::autodiff
