// What generated code and the process that runs it agree on. See also builtins/primitives.hpp.
#pragma once

#include <llvm/ADT/StringRef.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace cuvee::cpu {

inline constexpr unsigned warp_size = 32;
inline constexpr unsigned most_threads_per_block = 1024;
/// The start of shared memory is the system's, as on a GPU. Cooperative groups use it.
inline constexpr size_t reserved_shared_bytes = 1024;
inline constexpr size_t shared_window_bytes = size_t{256} << 10;
/// After that window, each warp has room for the operands of a matrix product.
inline constexpr size_t warp_scratch_bytes = 8192;

/// The special registers that all threads of a block share.
struct BlockState {
  std::array<uint32_t, 3> block_index;
  std::array<uint32_t, 3> block_size;
  std::array<uint32_t, 3> grid_size;
  uint32_t dynamic_shared_bytes;
  uint32_t multiprocessor;
  uint32_t multiprocessor_count;
  /// The address of a cooperative launch's workspace: its upper half, and then its lower.
  std::array<uint32_t, 2> workspace;
  uint64_t checker;  ///< What checked code passes to its hooks.
  void* tallies;     ///< The worker's `Tallies::Table`, if the plan defers.
};

/// Runs a whole block. Under fibers it runs the one thread with that `number`, and if the plan
/// sweeps, that many blocks along x, after which the state has the last one's index.
using Entry = void (*)(const void* arguments, BlockState* state, char* shared, char* frames,
                       uint32_t number);
inline constexpr const char* entry_name = "cuvee.run";

/// What running a compiled kernel takes.
struct Plan {
  uint64_t lanes = 1;        ///< Threads a vector. With 0, each thread runs on a fiber.
  uint64_t frame_bytes = 0;  ///< For a whole block in lockstep, or for each thread under fibers.
  uint64_t waits = 0;        ///< 1 if it polls memory, for other blocks or for the host.
  /// 1 if it goes through neighbouring blocks row by row, which keeps its accesses sequential.
  uint64_t sweeps = 0;
  uint64_t defers = 0;  ///< 1 if some of its atomic updates go through `Tallies`.
};

namespace primitive {
inline constexpr llvm::StringLiteral barrier = "cuvee_barrier";
inline constexpr llvm::StringLiteral counted_barrier = "cuvee_counted_barrier";
inline constexpr llvm::StringLiteral sync_warp = "cuvee_sync_warp";
inline constexpr llvm::StringLiteral active_mask = "cuvee_active_mask";
inline constexpr llvm::StringLiteral ballot = "cuvee_ballot";
inline constexpr llvm::StringLiteral shuffle = "cuvee_shuffle";
/// The arguments of `multiply_tiles` follow the mask. It is called once for the warp.
inline constexpr llvm::StringLiteral multiply = "cuvee_multiply";
inline constexpr llvm::StringLiteral multiply_tiles = "cuvee_multiply_tiles";
inline constexpr llvm::StringLiteral shared_memory = "cuvee_shared_memory";
inline constexpr llvm::StringLiteral checker = "cuvee_checker";
inline constexpr llvm::StringLiteral rsqrt = "cuvee_rsqrt";
inline constexpr llvm::StringLiteral scale = "cuvee_scale";
inline constexpr llvm::StringLiteral claim_tally = "cuvee_claim_tally";
inline constexpr llvm::StringLiteral trap = "cuvee_trap";
inline constexpr llvm::StringLiteral nanoseconds = "cuvee_nanoseconds";
/// A thread's place in its vector.
inline constexpr llvm::StringLiteral lane = "cuvee_lane";
/// Whether its argument is true in all lanes of the vector.
inline constexpr llvm::StringLiteral all_lanes = "cuvee_all_lanes";
/// Lets the block's other threads run.
inline constexpr llvm::StringLiteral yield = "cuvee_yield";
/// Under fibers: the same, while polling in vain.
inline constexpr llvm::StringLiteral wait = "cuvee_wait";
/// In lockstep: the block has polled for another one.
inline constexpr llvm::StringLiteral stall = "cuvee_stall";

inline bool is_barrier(llvm::StringRef name) { return name == barrier || name == counted_barrier; }

/// Whether it waits for the lanes that its first argument names.
inline bool is_warp_sync(llvm::StringRef name) {
  return name == sync_warp || name == ballot || name == shuffle || name == multiply;
}

/// Whether it is pure, and exists for vectors as well, with a suffix.
inline bool is_elementwise(llvm::StringRef name) {
  return name.starts_with(rsqrt) || name.starts_with(scale);
}
}  // namespace primitive

/// Device variables are undefined symbols with this prefix, so as not to clash with services.
inline constexpr llvm::StringLiteral variable_prefix = "variable.";

}  // namespace cuvee::cpu
