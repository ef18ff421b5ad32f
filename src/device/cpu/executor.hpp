#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "device/cpu/check/description.hpp"
#include "device/cpu/faults.hpp"
#include "device/cpu/primitives.hpp"
#include "kernel/signature.hpp"

namespace cuvee::cpu {

namespace check {
class LaunchCheck;
}

/// What a kernel's handle points to.
struct Kernel {
  Entry entry;
  Plan plan;
  kernel::Signature signature;
  std::atomic<int> dynamic_shared_limit;
  std::optional<check::Description> checks;
  /// From the last launch, to tell whether the next is worth waking other threads for.
  mutable std::atomic<float> seconds_per_block = 1;
};

struct Launch {
  const Kernel* kernel;
  BlockState state;
  std::string arguments;  ///< Packed as the signature says.
  size_t stack_limit;
  bool is_cooperative;
  check::LaunchCheck* check = nullptr;
};

/// Runs all blocks, and returns the first fault.
Fault run_grid(const Launch& launch);

/// For a block that has polled memory in vain. It may abandon the kernel.
void note_stall();

/// `Tallies::claim`, for this thread's.
void claim_tally(uint64_t slot, uint64_t tag);

/// The block that this thread is running.
const BlockState& current_block();

}  // namespace cuvee::cpu
