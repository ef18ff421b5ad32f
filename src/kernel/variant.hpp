#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "kernel/signature.hpp"

namespace cuvee::kernel {

/// Facts about a launch. Code compiled for some facts is right for any launch that has them all.
/// Bit i of a set stands for parameter i; later parameters than fit are never specialised.
struct Facts {
  static constexpr size_t most_parameters = 32;

  std::array<uint32_t, 3> block{};  ///< All zero if unknown.
  uint32_t isolated = 0;    ///< Pointers whose memory no other one shares, unless all only read it.
  uint32_t aligned = 0;     ///< Pointers that are multiples of 16.
  uint32_t fixed = 0;       ///< Integers that equal their entry in `values`.
  uint32_t whole_rows = 0;  ///< 1 if no warp spans two rows of the block.
  uint32_t small_memory = 0;  ///< 1 if no allocation is large enough for a 32-bit index to wrap.
  uint32_t never_runs = 0;    ///< 1 if only the kernel's attributes are wanted.
  uint32_t checked = 0;       ///< 1 if memory errors and races are being looked for.
  std::array<uint64_t, most_parameters> values{};
  std::array<uint32_t, 16> texture_modes{};  ///< Of the signature's handles; zero if unknown.

  bool operator==(const Facts&) const = default;
  bool knows_block() const { return block[0] != 0; }
  uint32_t thread_count() const { return block[0] * block[1] * block[2]; }

  /// Whether a launch with the facts `launch` has all of these.
  bool hold_for(const Facts& launch) const;
};

/// Writes the facts into a prepared kernel.
void specialise(llvm::Module& module, const Signature& signature, const Facts& facts);

}  // namespace cuvee::kernel
