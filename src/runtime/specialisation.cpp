#include "runtime/specialisation.hpp"

#include <cstring>
#include <set>

namespace cuvee::runtime {
namespace {

using kernel::Facts;

constexpr size_t most_block_shapes = 4;
/// Past these numbers of variants no integer is fixed, and then nothing about the arguments.
constexpr size_t most_variants_with_integers = 2;
constexpr size_t most_variants = 6;
/// A smaller launch could not repay the risk of a second compile.
constexpr uint64_t least_threads_to_fix_integers = 16384;
/// Nor could a longer kernel on the CPU, where it takes about a second.
constexpr size_t most_instructions_to_fix_integers = 2000;

}  // namespace

Facts facts_of_launch(const kernel::Signature& signature, dim3 block, void** arguments,
                      const Allocations& allocations, bool for_gpu) {
  Facts facts;
  const bool is_valid = block.x - 1 < 1024 && block.y - 1 < 1024 && block.z - 1 < 64 &&
                        block.x * block.y * block.z <= signature.most_threads;
  if (is_valid) facts.block = {block.x, block.y, block.z};
  const auto [isolated, small_memory] = allocations.examine(signature.parameters, arguments);
  facts.isolated = isolated;
  facts.small_memory = !for_gpu && small_memory;
  facts.whole_rows = !for_gpu && (block.x % 32 == 0 || block.y * block.z == 1);
  for (size_t index = 0; index < std::min(signature.parameters.size(), Facts::most_parameters);
       ++index) {
    const kernel::Parameter& parameter = signature.parameters[index];
    if (parameter.worth_fixing &&
        (for_gpu || signature.instruction_count <= most_instructions_to_fix_integers)) {
      std::memcpy(&facts.values[index], arguments[index], parameter.size);
      facts.fixed |= 1U << index;
    } else if (for_gpu && parameter.accessed &&
               *static_cast<const uintptr_t*>(arguments[index]) % 16 == 0) {
      facts.aligned |= 1U << index;
    }
  }
  return facts;
}

Facts choose_variant(Facts launch, dim3 grid, const std::vector<Facts>& earlier) {
  const uint64_t threads = uint64_t{grid.x} * grid.y * grid.z * launch.thread_count();
  std::set<std::array<uint32_t, 3>> shapes = {launch.block};
  size_t with_integers = 0;
  for (const Facts& variant : earlier) {
    shapes.insert(variant.block);
    launch.isolated &= variant.isolated;
    launch.aligned &= variant.aligned;
    with_integers += variant.fixed != 0;
    for (size_t index = 0; index < Facts::most_parameters && variant.fixed != 0; ++index) {
      const bool held =
          (variant.fixed >> index & 1) && variant.values[index] == launch.values[index];
      if (!held) launch.fixed &= ~(1U << index);
    }
  }
  if (threads < least_threads_to_fix_integers || with_integers >= most_variants_with_integers)
    launch.fixed = 0;
  if (shapes.size() > most_block_shapes || earlier.size() >= most_variants) launch.block = {};
  if (earlier.size() >= most_variants) launch.isolated = launch.aligned = launch.fixed = 0;
  if (earlier.size() >= most_variants) launch.texture_modes = {};
  // So that the cache sees the same key for the same code.
  for (size_t index = 0; index < Facts::most_parameters; ++index) {
    if (!(launch.fixed >> index & 1)) launch.values[index] = 0;
  }
  return launch;
}

}  // namespace cuvee::runtime
