#include "device/cpu/tallies.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

namespace cuvee::cpu {
namespace {

using Operation = Tallies::Operation;
/// The most that one instruction can update atomically.
using Chunk = unsigned __int128;
using Line = std::array<Chunk, Tallies::line_bytes / sizeof(Chunk)>;

template <uint64_t Kind>
struct Arithmetic {
  static constexpr auto operation = Operation((Kind - 1) / 2);
  static constexpr bool is_wide = Kind == Tallies::kind(operation, true);
  using Word = std::conditional_t<is_wide, uint64_t, uint32_t>;
  using T = std::conditional_t<
      operation == Operation::fadd, std::conditional_t<is_wide, double, float>,
      std::conditional_t<operation == Operation::min || operation == Operation::max,
                         std::make_signed_t<Word>, Word>>;
  using Values = std::array<T, sizeof(Chunk) / sizeof(T)>;
  static constexpr bool lowers = operation == Operation::min || operation == Operation::umin;
  static constexpr bool raises = operation == Operation::max || operation == Operation::umax;

  static constexpr Chunk neutral = [] {
    Values values{};
    values.fill(operation == Operation::fadd                ? -T(0)
                : lowers || operation == Operation::bit_and ? std::numeric_limits<T>::max()
                : raises                                    ? std::numeric_limits<T>::lowest()
                                                            : T(0));
    return std::bit_cast<Chunk>(values);
  }();

  static Chunk combine(Chunk old, Chunk tally) {
    if (operation == Operation::bit_and) return old & tally;
    if (operation == Operation::bit_or) return old | tally;
    if (operation == Operation::bit_xor) return old ^ tally;
    auto values = std::bit_cast<Values>(old);
    const auto others = std::bit_cast<Values>(tally);
    for (size_t index = 0; index < values.size(); ++index) {
      const T value = values[index];
      const T other = others[index];
      // An untouched neighbour may be of any type, and must keep its bits.
      if (std::bit_cast<Word>(other) == Word(neutral)) continue;
      values[index] = lowers   ? std::min(value, other)
                      : raises ? std::max(value, other)
                               : value + other;
    }
    return std::bit_cast<Chunk>(values);
  }

  [[gnu::target("cx16")]] static void write_out(const Line& line, Chunk* memory) {
    for (size_t index = 0; index < line.size(); ++index) {
      if (line[index] == neutral) continue;
      // Only a first guess, so its halves need not agree.
      const auto* halves = reinterpret_cast<const uint64_t*>(memory + index);
      Chunk seen = __atomic_load_n(halves, __ATOMIC_RELAXED) |
                   Chunk{__atomic_load_n(halves + 1, __ATOMIC_RELAXED)} << 64;
      for (Chunk old = ~seen; old != seen;) {
        old = seen;
        seen = __sync_val_compare_and_swap(memory + index, old, combine(old, line[index]));
      }
    }
  }
};

struct Rules {
  Chunk neutral;
  void (*write_out)(const Line&, Chunk*);
};

const Rules& rules_of(uint64_t tag) {
  static constexpr auto all = []<size_t... Index>(std::index_sequence<Index...>) {
    return std::array{Rules{Arithmetic<Index + 1>::neutral, Arithmetic<Index + 1>::write_out}...};
  }(std::make_index_sequence<Tallies::kind(Operation::bit_xor, true)>());
  return all[tag % Tallies::line_bytes - 1];
}

Chunk* memory_of(uint64_t tag) { return std::bit_cast<Chunk*>(tag & -Tallies::line_bytes); }

void write_out(const Tallies::Table& table, uint64_t slot) {
  const uint64_t tag = table.tags[slot];
  rules_of(tag).write_out(std::bit_cast<Line>(table.lines[slot]), memory_of(tag));
}

}  // namespace

Tallies::Table& Tallies::begin() {
  for (const uint16_t slot : used_) table_.tags[slot] = 0;
  used_.clear();
  return table_;
}

void Tallies::claim(uint64_t slot, uint64_t tag) {
  __builtin_prefetch(memory_of(tag), 1, 2);
  if (table_.tags[slot] == 0) {
    used_.push_back(slot);
  } else {
    write_out(table_, slot);
  }
  table_.tags[slot] = tag;
  Line line;
  line.fill(rules_of(tag).neutral);
  std::memcpy(table_.lines[slot].data(), line.data(), line_bytes);
}

void Tallies::flush() {
  for (const uint16_t slot : used_) write_out(table_, slot);
}

}  // namespace cuvee::cpu
