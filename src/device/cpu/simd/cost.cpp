#include "device/cpu/simd/cost.hpp"

#include "device/cpu/lower_state.hpp"
#include "device/cpu/primitives.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

// Rough cycles for each thread.
constexpr double scalar_operation = 0.3;
constexpr double vector_operation = 0.05;
constexpr double gathered_element = 1.5;
constexpr double iterations_per_loop = 16;
/// The share of lanes that still have work, in a loop that they leave at different times.
constexpr double busy_share = 0.6;

constexpr int64_t widest_streamed_element = 64;

}  // namespace

bool is_better_scalar(const Structure& structure, const Shapes& shapes) {
  double scalar = 0;
  double vector = 0;
  for (const Node& node : structure.nodes()) {
    if (node.loop) continue;
    double runs = 1;
    double busy = 1;
    for (const llvm::Loop* loop = node.within; loop; loop = loop->getParentLoop()) {
      runs *= iterations_per_loop;
      if (structure.node_of(loop).diverges) busy = busy_share;
    }
    for (const llvm::Instruction& instruction : *node.block) {
      const llvm::Value* address = llvm::getLoadStorePointerOperand(&instruction);
      const bool gathers = address && shapes.of(address).certainty == Shape::varying;
      scalar += runs * scalar_operation;
      vector += runs / busy * (gathers ? gathered_element : vector_operation);
    }
  }
  return 1.5 * scalar < vector;
}

bool is_better_swept(const Structure& structure, const Shapes& shapes) {
  const llvm::Function& kernel = *structure.nodes().front().block->getParent();
  // A loop usually reads something again, which the rows of a block would have shared.
  if (!structure.loop_info().empty() || !kernel.getArg(shared_parameter)->use_empty()) return false;
  return llvm::all_of(llvm::instructions(kernel), [&](const llvm::Instruction& instruction) {
    if (const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) {
      return call->doesNotAccessMemory() || callee_name(*call) == primitive::all_lanes;
    }
    const llvm::Value* address = address_of(instruction);
    const Shape shape = address ? shapes.of(address) : Shape();
    return shape.certainty != Shape::varying && std::abs(shape.stride) <= widest_streamed_element;
  });
}

}  // namespace cuvee::cpu
