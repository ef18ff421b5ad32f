#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace cuvee::cpu {

/// One worker's atomic updates that have not reached memory yet, combined by cache line. A line
/// goes out when its slot is needed for another, and at the end of the launch.
class Tallies {
 public:
  enum class Operation : uint8_t { add, fadd, min, max, umin, umax, bit_and, bit_or, bit_xor };

  static constexpr uint64_t line_bytes = 64;
  static constexpr uint64_t slots = 4096;

  /// Generated code reads and updates this. A tag is a line's address plus its `kind`, or 0.
  struct Table {
    std::array<uint64_t, slots> tags{};
    uint64_t last_missed = 0;
    alignas(line_bytes) std::array<std::array<char, line_bytes>, slots> lines;
  };

  static constexpr uint64_t kind(Operation operation, bool is_wide) {
    return 2 * uint64_t(operation) + is_wide + 1;
  }

  /// Forgets what a kernel that faulted has left.
  Table& begin();
  /// Writes out the slot's line, and gives it to another.
  void claim(uint64_t slot, uint64_t tag);
  void flush();

 private:
  Table table_;
  std::vector<uint16_t> used_;
};

}  // namespace cuvee::cpu
