#pragma once

#include <llvm/IR/Function.h>

#include <cstdint>

#include "device/cpu/lower_state.hpp"

namespace cuvee::cpu {

/// A kernel cut at its barriers. `step` runs one group of lanes from a position to the next
/// barrier or yield, and returns the position after that.
struct Steps {
  static constexpr uint32_t finished = 0;
  static constexpr uint32_t start = 1;

  /// After the kernel's own: where to begin, and two buffers of `common_bytes`, from which a step
  /// reads and to which it writes the values that are the same in all groups.
  enum Parameter : uint8_t { position = frame_parameter + 1, common_before, common_after };

  llvm::Function* step = nullptr;
  uint32_t positions = 0;  ///< From `start` to this they follow barriers, and then yields.
  /// Whether all groups are known to pass the same barriers in the same order.
  bool in_unison = false;
  uint64_t frame_bytes = 0;  ///< For each group.
  uint64_t common_bytes = 0;
};

/// Uses up the kernel. `local_bytes` at the start of each frame are already taken.
Steps split_at_barriers(llvm::Function& kernel, uint64_t local_bytes);

}  // namespace cuvee::cpu
