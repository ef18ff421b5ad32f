// What the checker's passes tell its run-time half about one kernel.
#pragma once

#include <llvm/ADT/StringRef.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cuvee::cpu::check {

enum class Action : uint8_t { read, write, atomic, barrier };

/// What an address is known to be derived from.
enum class Origin : uint8_t { unknown, argument, variable, shared, local };

/// One checked instruction.
struct Site {
  uint32_t size = 0;
  /// For an argument its offset among the packed ones, for shared memory the variable's number,
  /// and for a local its size.
  uint32_t object = 0;
  uint32_t line = 0;  ///< Among the description's lines.
  uint16_t name = 0;  ///< Among the description's names.
  uint8_t alignment = 1;
  Action action = Action::read;
  Origin origin = Origin::unknown;
  bool needs_initialised = false;
  /// A read whose value only goes back into its shared variable, or one of those writes.
  bool is_in_place = false;
  /// For a barrier, whether all threads must be at this very one.
  bool may_race = true;
};

struct SharedVariable {
  uint32_t name = 0;
  uint32_t offset = 0;
  uint32_t size = 0;
  uint16_t is_dynamic = 0;
  /// Whether every block makes the same accesses to it, apart from reads that cannot race.
  bool repeats = false;
  bool has_other_reads = false;
};

struct Description {
  Description() = default;
  explicit Description(std::string_view bytes);
  std::string bytes() const;

  std::vector<Site> sites;
  std::vector<SharedVariable> shared;
  std::vector<std::string> lines = {"an unknown line"};
  std::vector<std::string> names = {""};  ///< Symbols of variables.
};

/// The functions that checked code calls. All take the block's checker and a site. Those for which
/// the passes leave a marker get a whole vector of lanes at once, as a first thread and a mask.
namespace hook {

inline constexpr llvm::StringLiteral prefix = "cuvee_check_";

/// Markers: (checker, site, thread, ...), one thread's view.
inline constexpr llvm::StringLiteral marker_prefix = "cuvee_check_marker_";
inline constexpr llvm::StringLiteral access = "cuvee_check_marker_access";  // address, [value]
/// The same, where the site is likely to have a window.
inline constexpr llvm::StringLiteral calm_access = "cuvee_check_marker_access.calm";
inline constexpr llvm::StringLiteral arrive = "cuvee_check_marker_arrive";
inline constexpr llvm::StringLiteral depart = "cuvee_check_marker_depart";
inline constexpr llvm::StringLiteral arrive_in_warp = "cuvee_check_marker_arrive_in_warp";
inline constexpr llvm::StringLiteral depart_in_warp = "cuvee_check_marker_depart_in_warp";
inline constexpr llvm::StringLiteral leave = "cuvee_check_marker_leave";
inline constexpr llvm::StringLiteral release = "cuvee_check_marker_release";
inline constexpr llvm::StringLiteral acquire = "cuvee_check_marker_acquire";

/// What an access's marker becomes.
inline constexpr llvm::StringLiteral strided = "cuvee_check_strided";
inline constexpr llvm::StringLiteral scattered = "cuvee_check_scattered";

/// These are called by one thread at a time.
inline constexpr llvm::StringLiteral range = "cuvee_check_range";
inline constexpr llvm::StringLiteral outside_local = "cuvee_check_outside_local";
inline constexpr llvm::StringLiteral uninitialised_local = "cuvee_check_uninitialised_local";

}  // namespace hook

/// Where a site needs no call: at aligned addresses that are less than `limit` from `start`.
struct Window {
  uint64_t start;
  uint64_t limit;
  uint64_t misalignment;  ///< A mask.
};
inline constexpr uint32_t most_windows = 4096;

/// The start of a block's checker, which its code reaches directly.
struct alignas(64) Operands {
  char* addresses[32];  ///< The lanes' operands for the next call.
  char values[32 * 8];
  Window windows[most_windows];  ///< By site.
};

}  // namespace cuvee::cpu::check
