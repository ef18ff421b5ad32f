// What is kept for each pixel. `of(column)` readies an aggregate for a pass, in which rows whose
// value is NaN are skipped. Results have the shape (height, width). Some are templates only so that
// programs that do not use them need not compile their kernels.
#pragma once

#include <cuvee/raster/canvas.hpp>

namespace cuvee::raster {
namespace detail {

struct Ones {
  static constexpr bool raises = false;
  static constexpr bool counts = true;
  __device__ bool read(Index) const { return true; }
  __device__ Mark mark(bool, const Coverage& coverage) const {
    return {coverage.whole - coverage.earlier, 0, raises};
  }
};

enum class Use : std::uint8_t { count, count_whole, sum, highest, lowest, category };

template <Use How, class T>
struct Column {
  static constexpr bool raises = How == Use::highest || How == Use::lowest;
  static constexpr bool counts = !raises && How != Use::sum;
  __device__ T read(Index row) const { return data[row]; }

  __device__ Mark mark(T read, const Coverage& coverage) const {
    const auto value = convert<double>(read);
    const double added = coverage.whole - coverage.earlier;
    const bool is_number = value == value;
    if constexpr (How == Use::category) {
      return {std::uint64_t(read) < std::uint64_t(categories) ? added : NAN, int(read), raises};
    } else if constexpr (How == Use::sum) {
      return {__dmul_rn(value, added) + 0.0, 0, raises};  // Which cannot be `blank`.
    } else if constexpr (raises) {
      return {How == Use::highest ? value * coverage.whole : -value, 0, raises};
    } else if constexpr (How == Use::count) {
      return {is_number ? added : NAN, 0, raises};
    } else {
      return {is_number && coverage.earlier == 0 ? 1 : NAN, 0, raises};
    }
  }

  const T* data;
  int categories;
};

/// The memory behind one input.
class Totals {
 public:
  explicit Totals(const Canvas& canvas, int channels = 1)
      : cells_(full({canvas.height(), canvas.width(), channels}, blank)) {}

  void clear() { cells_ = blank; }
  Array<double> all() const { return cells_(); }
  auto shared() const { return std::make_shared<const Array<double>>(all()); }
  Array<double> plane() const { return cells_.select(2, 0); }

  template <Use How, ArrayLike A, class T = ValueOf<A>>
  auto feed(const A& values) const {
    const auto column = std::make_shared<const Array<T>>(in_memory(values).contiguous());
    return std::tuple(Feed<Column<How, T>>{
        {column->data(), int(cells_.shape()[2])}, shared(), column->size(), column});
  }

 private:
  Array<double> cells_;
};

struct NanIfBlank {
  __device__ double operator()(double cell) const {
    return __double_as_longlong(cell) == INT64_MIN ? NAN : cell;
  }
};

template <Use How>
class Extreme {
 public:
  explicit Extreme(const Canvas& canvas) : keys_(canvas) {}
  auto of(const ArrayLike auto& values) { return keys_.feed<How>(values); }
  void clear() { keys_.clear(); }

  Array<double> result() const {
    const auto decode = [] __device__(double cell) {
      const double value = __longlong_as_double(ordered(__double_as_longlong(cell)));
      return How == Use::highest ? value : -value;  // The least key decodes to a NaN.
    };
    return map(decode, keys_.plane());
  }

 private:
  Totals keys_;
};

}  // namespace detail

/// How many rows touch each pixel. Pass it as it is to count them all. Counts are exact, and are
/// whole unless lines are antialiased.
class Count {
 public:
  explicit Count(const Canvas& canvas) : counts_(canvas) {}
  auto of(const ArrayLike auto& values) { return counts_.feed<detail::Use::count>(values); }
  auto of_all() const {
    return std::tuple(detail::Feed<detail::Ones>{{}, counts_.shared(), {}, {}});
  }
  void clear() { counts_.clear(); }
  Array<double> result() const { return counts_.plane() + 0.0; }

 private:
  detail::Totals counts_;
};

/// NaN where no row fell, as are the mean, minimum and maximum.
class Sum {
 public:
  explicit Sum(const Canvas& canvas) : sums_(canvas) {}
  auto of(const ArrayLike auto& values) { return sums_.feed<detail::Use::sum>(values); }
  void clear() { sums_.clear(); }
  template <class Decode = detail::NanIfBlank>
  Array<double> result() const {
    return map(Decode(), sums_.plane());
  }

 private:
  detail::Totals sums_;
};

class Mean {
 public:
  explicit Mean(const Canvas& canvas) : sums_(canvas), counts_(canvas) {}

  auto of(const ArrayLike auto& values) {
    const auto column = detail::in_memory(values).contiguous();
    return std::tuple_cat(sums_.feed<detail::Use::sum>(column),
                          counts_.feed<detail::Use::count_whole>(column));
  }

  void clear() {
    sums_.clear();
    counts_.clear();
  }

  template <class Grid = Array<double>>
  Grid result() const {
    return Grid(sums_.plane()) / counts_.plane();
  }

 private:
  detail::Totals sums_, counts_;
};

using Min = detail::Extreme<detail::Use::lowest>;
using Max = detail::Extreme<detail::Use::highest>;

/// Counts of shape (height, width, categories). Rows with any other label are skipped.
class CountByCategory {
 public:
  CountByCategory(const Canvas& canvas, int categories) : counts_(canvas, categories) {
    if (categories == 0) detail::reject("there must be at least one category");
  }

  template <ArrayLike A>
    requires std::integral<detail::ValueOf<A>>
  auto of(const A& labels) {
    return counts_.feed<detail::Use::category>(labels);
  }

  void clear() { counts_.clear(); }
  Array<double> result() const { return counts_.all() + 0.0; }

 private:
  detail::Totals counts_;
};

}  // namespace cuvee::raster
