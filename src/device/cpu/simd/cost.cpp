#include "device/cpu/simd/cost.hpp"

namespace cuvee::cpu {
namespace {

// Rough cycles for each thread.
constexpr double scalar_operation = 0.3;
constexpr double vector_operation = 0.05;
constexpr double gathered_element = 1.5;
constexpr double iterations_per_loop = 16;
/// The share of lanes that still have work, in a loop that they leave at different times.
constexpr double busy_share = 0.6;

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

}  // namespace cuvee::cpu
