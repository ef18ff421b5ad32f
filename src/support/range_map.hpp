#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace cuvee {

/// Ranges of addresses that do not overlap, each with a value.
template <class T>
class RangeMap {
 public:
  struct Range {
    uintptr_t start;
    size_t size;
    T value;

    uintptr_t end() const { return start + size; }
  };

  /// Replaces whatever the new range overlaps.
  void insert(const void* start, size_t size, T value) {
    const Range range = {number(start), size, std::move(value)};
    while (const Range* old = find_overlap(start, size)) ranges_.erase(old->start);
    ranges_.insert_or_assign(range.start, std::move(range));
  }

  void erase(const void* start) { ranges_.erase(number(start)); }
  void clear() { ranges_.clear(); }
  size_t size() const { return ranges_.size(); }

  const Range* find_overlap(const void* start, size_t size) const {
    auto after = ranges_.lower_bound(number(start) + size);
    if (after == ranges_.begin()) return nullptr;
    const Range& range = (--after)->second;
    return range.end() > number(start) ? &range : nullptr;
  }

  const Range* find(const void* address) const { return find_overlap(address, 1); }

  auto begin() const { return ranges_.begin(); }
  auto end() const { return ranges_.end(); }

 private:
  static uintptr_t number(const void* address) { return reinterpret_cast<uintptr_t>(address); }

  std::map<uintptr_t, Range> ranges_;
};

}  // namespace cuvee
