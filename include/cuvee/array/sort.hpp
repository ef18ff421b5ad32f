// A stable merge sort of each line, with NaN last. In every pass a thread finds by bisection where
// its stretch of the output begins in the two runs, and merges from there.
#pragma once

#include <cuvee/array/array.hpp>

namespace cuvee {
namespace detail {

template <class T>
__device__ bool sorts_before(T left, T right) {
  const auto a = convert<Working<T>>(left);
  const auto b = convert<Working<T>>(right);
  return a < b || (b != b && a == a);
}

template <class T>
struct Keyed {
  T* keys;
  Index* places;  ///< Null if not wanted.
};

struct MergePass {
  Index length;  ///< Of a line.
  Index run;     ///< Of the runs that are already sorted.
  Index stretch;
  Divider stretches;  ///< In a line.
  Index count;
};

template <class T>
__global__ void merge_runs(Keyed<T> target, Keyed<T> source, MergePass pass) {
  Index line = thread_index();
  if (line >= pass.count) return;
  const Index begin = pass.stretches.split(line) * pass.stretch;
  const Index base = line * pass.length;
  const T* keys = source.keys + base;
  const Index start = begin & -(2 * pass.run);
  const Index middle = least(start + pass.run, pass.length);
  const Index end = least(middle + pass.run, pass.length);

  Index left = most(start, begin - (end - middle));
  for (Index high = least(begin, middle); left < high;) {
    const Index guess = (left + high) / 2;
    if (sorts_before(keys[middle + begin - guess - 1], keys[guess])) {
      high = guess;
    } else {
      left = guess + 1;
    }
  }
  Index right = middle + begin - left;
  for (Index place = begin; place < least(begin + pass.stretch, end); ++place) {
    const bool ahead = sorts_before(keys[least(right, end - 1)], keys[least(left, middle - 1)]);
    const bool from_right = (left == middle) | ((right < end) & ahead);
    const Index from = from_right ? right : left;
    right += from_right;
    left += !from_right;
    target.keys[base + place] = keys[from];
    if (target.places)
      target.places[base + place] = pass.run == 1 ? from : source.places[base + from];
  }
}

/// Returns the sorted values or, given `WantsPlaces`, where they came from.
template <bool WantsPlaces, class T, class Places = Array<Index>>
auto sort_lines(const Array<T>& source, int axis) {
  Array<T> keys = source.swap_axes(axis, -1).copy();
  auto spare_keys = Array<T>::uninitialised(keys.shape());
  Places places(WantsPlaces ? keys.shape() : Shape{0});
  auto spare_places = Places::uninitialised(places.shape());
  const Index length = keys.shape(-1);
  for (Index run = 1; run < length; run *= 2) {
    const Index stretch = least<Index>(2 * run, hardware().is_cpu ? 256 : 4);
    const Index stretches = divide_up(length, stretch);
    const MergePass pass = {length, run, stretch, stretches, keys.size() / length * stretches};
    launch(merge_runs<T>, {divide_up(pass.count, block_threads)},
           {spare_keys.data(), spare_places.data()}, {keys.data(), places.data()}, pass);
    std::swap(keys, spare_keys);
    std::swap(places, spare_places);
  }
  const auto restored = [&](auto& lines) {
    const bool is_last = resolve_axis(axis, source.shape()) == source.rank() - 1;
    return is_last ? std::move(lines) : lines.swap_axes(axis, -1).copy();
  };
  if constexpr (WantsPlaces) {
    return restored(places);
  } else {
    return restored(keys);
  }
}

}  // namespace detail

auto sort(const ArrayLike auto& source, int axis = -1) {
  return detail::sort_lines<false>(detail::in_memory(source), axis);
}

Array<Index> argsort(const ArrayLike auto& source, int axis = -1) {
  return detail::sort_lines<true>(detail::in_memory(source), axis);
}

}  // namespace cuvee
