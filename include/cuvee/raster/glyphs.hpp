// Points, lines and areas. Each is written once, for any pack of aggregates, and picks the pixels
// that Datashader's does.
#pragma once

#include <cuvee/raster/axis.hpp>
#include <cuvee/raster/draw.hpp>

namespace cuvee::raster::detail {

template <class X, class Y>
struct Points {
  static constexpr bool covers_whole_pixels = true;

  __device__ auto load(const Item& item) const {
    return [this, i = item[0], x = xs[item[0]], y = ys[item[0]]](const auto&... rest) {
      if (across.holds(x) & up.holds(y)) append(i, across.pixel(x), up.pixel(y), rest...);
    };
  }

  __device__ void operator()(const Item& item, const auto&... rest) const { load(item)(rest...); }

  Ruler across, up;
  const X* xs;
  const Y* ys;
};

/// One coordinate along a segment.
struct Stretch {
  __device__ double at(double share) const { return __dadd_rn(from, __dmul_rn(share, change)); }
  __device__ bool is_broken() const { return !__builtin_isfinite(change); }

  double from, to, change;
};

/// One coordinate of the vertices of one line or many.
template <class T>
struct Vertices {
  __device__ double at(const Item& item, Index ahead) const {
    return convert<double>(raw(item, ahead));
  }

  __device__ Stretch segment(const Item& item) const {
    using Difference = std::conditional_t<std::is_same_v<T, float>, float, double>;
    const auto from = convert<Difference>(raw(item, 0));
    const auto to = convert<Difference>(raw(item, 1));
    return {from, to, to - from};
  }

  __device__ T raw(const Item& item, Index ahead) const {
    return data[item[0] * row_stride + (item[1] + ahead) * stride];
  }

  const T* data;
  Index row_stride, stride;
};

/// The base of an area that goes down to zero.
struct Zero {
  __device__ double at(const Item&, Index) const { return 0; }
  __device__ Stretch segment(const Item&) const { return {0, 0, 0}; }
};

/// The share of a segment that is on the canvas, by Liang and Barsky's method.
struct Clip {
  __device__ void keep_within(const Ruler& ruler, const Stretch& stretch) {
    keep_inside(-stretch.change, stretch.from - ruler.low);
    keep_inside(stretch.change, ruler.high - stretch.from);
  }

  __device__ void keep_inside(double outward, double room) {
    if ((outward < 0) & (room < 0)) {
      const double entry = room / outward;
      is_empty |= entry > end;
      start = most(start, entry);
    } else if ((outward > 0) & (room < outward)) {
      const double exit = room / outward;
      is_empty |= exit < start;
      end = least(end, exit);
    } else {
      is_empty |= room < 0;
    }
  }

  __device__ bool cuts_start() const { return start > 0; }
  __device__ bool cuts() const { return (start > 0) | (end < 1); }
  __device__ double first(const Stretch& stretch) const {
    return start > 0 ? stretch.at(start) : stretch.from;
  }
  __device__ double last(const Stretch& stretch) const {
    return end < 1 ? stretch.at(end) : stretch.to;
  }

  bool is_empty;
  double start = 0, end = 1;
};

__device__ inline bool is_beyond(const Ruler& ruler, const auto&... stretches) {
  return (((stretches.from < ruler.low) & (stretches.to < ruler.low)) & ...) |
         (((stretches.from > ruler.high) & (stretches.to > ruler.high)) & ...);
}

/// What lines and areas share: a canvas, and runs of vertices that NaN or infinity breaks.
struct Path {
  __device__ bool starts(const Item& item, const auto&... coordinates) const {
    if (item[1] == 0) return !continues;
    return (!__builtin_isfinite(coordinates.at(item, -1)) | ...);
  }

  __device__ bool ends(const Item& item, const auto&... coordinates) const {
    return item[1] + 2 == vertices || (!__builtin_isfinite(coordinates.at(item, 2)) | ...);
  }

  __device__ Clip clip(const Stretch& x, const Stretch& y) const {
    Clip clip = {bool(x.is_broken() | y.is_broken() | is_beyond(across, x) | is_beyond(up, y))};
    clip.keep_within(across, x);
    clip.keep_within(up, y);
    return clip;
  }

  Ruler across, up;
  Index vertices;
  bool continues;
};

/// The pixels of a segment by Bresenham's method, from step `first` to step `steps`.
struct Staircase {
  __device__ int steps() const { return ::max(::abs(run), ::abs(rise)); }
  /// Ties go the same way whichever end a segment is drawn from.
  __device__ int bias() const { return steps() + ((::abs(run) >= ::abs(rise) ? run : rise) <= 0); }

  /// One coordinate, from some step on in strides of some steps.
  struct Walker {
    __device__ void advance() {
      error += gain;
      const bool crosses = error >= 0;
      place += leap + (crosses ? sign : 0);
      error -= crosses ? period : 0;
    }

    int place, error, gain, leap, sign, period;
  };

  __device__ Walker walker(int from, int change, int step, int stride) const {
    const int period = 2 * steps(), gain = 2 * ::abs(change), sign = change > 0 ? 1 : -1;
    if (stride == 1) {
      Walker result = {from, -bias(), gain, 0, sign, period};
      if (step == 1) result.advance();
      return result;
    }
    const int gained = gain * step + period - bias();
    return {from + sign * (gained / period),
            gained % period - period,
            gain * stride % period,
            sign * (gain * stride / period),
            sign,
            period};
  }

  /// Draws the share of one of `sharers`, of whom there may be more than one if it has steps.
  __device__ void draw(Index row, int sharer, int sharers, const auto&... rest) const {
    Walker across = walker(x, run, first + sharer, sharers);
    Walker up = walker(y, rise, first + sharer, sharers);
#pragma nounroll
    for (int step = first + sharer; step <= steps(); step += sharers) {
      append(row, across.place, up.place, rest...);
      across.advance();
      up.advance();
    }
  }

  int x, y, run, rise, first;
};

/// A segment leaves its first pixel to the one before.
template <class X, class Y>
struct Lines {
  static constexpr bool covers_whole_pixels = true;

  __device__ Staircase staircase(const Item& item) const {
    const Stretch xs_here = xs.segment(item), ys_here = ys.segment(item);
    const Clip clip = path.clip(xs_here, ys_here);
    if (clip.is_empty) return {.first = 1};
    const int x = path.across.pixel(clip.first(xs_here));
    const int y = path.up.pixel(clip.first(ys_here));
    const int run = path.across.pixel(clip.last(xs_here)) - x;
    const int rise = path.up.pixel(clip.last(ys_here)) - y;
    const bool is_dot = (run == 0) & (rise == 0) & !clip.cuts();
    return {x, y, run, rise, !(path.starts(item, xs, ys) | clip.cuts_start() | is_dot)};
  }

  __device__ void operator()(const Item& item, const auto&... rest) const {
    staircase(item).draw(item[0], 0, 1, rest...);
  }

  /// A lane with a long segment would keep the others waiting, so all of the warp draws that.
  __device__ void draw_as_warp(const Item& item, const auto&... rest) const {
    constexpr int fewest_steps = 2 * warp_lanes, most_steps = INT32_MAX / 4 / warp_lanes;
    constexpr unsigned all = ~0U;
    const bool is_whole = __activemask() == all;
    const Staircase own = staircase(item);
    const bool is_long = is_whole & (own.steps() >= fewest_steps) & (own.steps() <= most_steps);
    if (!is_long) own.draw(item[0], 0, 1, rest...);
    if (!is_whole) return;
#pragma nounroll
    for (unsigned owners = __ballot_sync(all, is_long); owners != 0; owners &= owners - 1) {
      const auto take = [&](auto value) { return __shfl_sync(all, value, __ffs(int(owners)) - 1); };
      Staircase{take(own.x), take(own.y), take(own.run), take(own.rise), take(own.first)}.draw(
          take(item[0]), int(threadIdx.x), warp_lanes, rest...);
    }
  }

  Path path;
  Vertices<X> xs;
  Vertices<Y> ys;
};

/// A segment in pixels, whose centres are at whole numbers.
struct Stroke {
  __device__ Stroke(double2 from, double2 to)
      : from(from),
        to(to),
        length(::hypot(to.x - from.x, to.y - from.y)),
        direction{(to.x - from.x) / length, (to.y - from.y) / length} {}

  __device__ double along(double2 origin, int x, int y) const {
    return __dadd_rn(__dmul_rn(x - origin.x, direction.x), __dmul_rn(y - origin.y, direction.y));
  }

  __device__ double aside(int x, int y) const {
    return ::fabs((x - from.x) * direction.y - (y - from.y) * direction.x);
  }

  /// Visits at least the canvas's pixels within `reach`.
  __device__ void for_each_near(double reach, int width, int height, const auto& visit) const {
    const bool steep = ::fabs(direction.y) > ::fabs(direction.x);
    const auto turned = [&](double2 point) { return steep ? double2{point.y, point.x} : point; };
    const double2 start = turned(from), stop = turned(to), slope = turned(direction);
    const double spread = reach / ::fabs(slope.x), rate = slope.y / slope.x;
    const int last = ::min(int(::fmax(start.x, stop.x) + reach), (steep ? height : width) - 1);
    for (int major = ::max(int(::ceil(::fmin(start.x, stop.x) - reach)), 0); major <= last;
         ++major) {
      const double centre = start.y + (major - start.x) * rate;
      const int top = ::min(int(centre + spread), (steep ? width : height) - 1);
      for (int minor = ::max(int(::ceil(centre - spread)), 0); minor <= top; ++minor)
        visit(steep ? minor : major, steep ? major : minor);
    }
  }

  double2 from, to;
  double length;
  double2 direction;
};

/// Antialiased lines with round caps and joins. Where a segment overlaps the one before, it adds
/// only what that one left uncovered.
template <class X, class Y>
struct SmoothLines {
  __device__ void operator()(const Item& item, const auto&... rest) const {
    const Stretch xs_here = xs.segment(item), ys_here = ys.segment(item);
    const Clip clip = path.clip(xs_here, ys_here);
    if (clip.is_empty) return;
    const auto centred = [&](double x, double y) {
      return double2{path.across.position(x) - 0.5, path.up.position(y) - 0.5};
    };
    const Stroke stroke(centred(clip.first(xs_here), clip.first(ys_here)),
                        centred(clip.last(xs_here), clip.last(ys_here)));
    if (stroke.length == 0) return;
    const bool starts = path.starts(item, xs, ys) | clip.cuts_start();
    const bool has_before = !starts && item[1] > 0;
    const Stroke before(has_before ? centred(xs.at(item, -1), ys.at(item, -1)) : stroke.from,
                        stroke.from);
    const bool joins = before.length > 0;
    const bool caps_end = path.ends(item, xs, ys) || (has_before && !joins);

    // A line thinner than a pixel is drawn fainter instead.
    const double reach = (::fmax(width, 1.0) + 1) / 2;
    const double strength = ::fmin(width, 1.0);
    const auto cover = [&](double distance) {
      return least(most(reach - distance, 0.0), 1.0) * strength;
    };
    stroke.for_each_near(reach, path.across.pixels, path.up.pixels, [&](int x, int y) {
      const double along = stroke.along(stroke.from, x, y);
      const double past_before = before.along(stroke.from, x, y);
      const bool is_before = along<0, is_after = along> stroke.length;
      const double aside = stroke.aside(x, y);
      const double beyond = is_before ? along : is_after ? along - stroke.length : 0;
      const bool is_drawn = is_before ? !joins | (past_before > 0) : !is_after | caps_end;
      const bool overlaps =
          !is_before & !is_after & joins & (past_before >= -before.length) & (past_before <= 0);
      const Coverage coverage = {is_drawn ? cover(::sqrt(aside * aside + beyond * beyond)) : 0,
                                 overlaps ? cover(before.aside(x, y)) : 0};
      if (coverage.whole > coverage.earlier) append(item[0], x, y, rest.covering(coverage)...);
    });
  }

  Path path;
  Vertices<X> xs;
  Vertices<Y> ys;
  double width;
};

/// Fills columns from a line to its base. A base that is a line is left out, so that areas stack.
template <class X, class Y, class Base>
struct Areas {
  static constexpr bool covers_whole_pixels = true;
  static constexpr bool stacks = !std::is_same_v<Base, Zero>;

  __device__ void operator()(const Item& item, const auto&... rest) const {
    const Stretch x = xs.segment(item), top = ys.segment(item), bottom = bases.segment(item);
    Clip clip = {bool(x.is_broken() | top.is_broken() | bottom.is_broken() |
                      is_beyond(path.up, top, bottom))};
    clip.keep_within(path.across, x);
    if (clip.is_empty) return;
    const int left = path.across.pixel(clip.first(x));
    const int run = path.across.pixel(clip.last(x)) - left;
    const int steps = ::abs(run);
    const auto edge = [&](const Stretch& stretch) {
      const Index from = level(clip.first(stretch));
      const Index rise = level(clip.last(stretch)) - from;
      return [=](int step) {
        if (steps == 0) return from + step * rise;
        const Index moved = (2 * step * most(rise, -rise) + steps - (run < 0)) / (2 * steps);
        return from + (rise < 0 ? -moved : moved);
      };
    };
    const auto top_at = edge(top);
    const auto bottom_at = edge(bottom);
    const bool starts = path.starts(item, xs, ys, bases) | clip.cuts_start();
    const int last = steps == 0 && !clip.cuts() ? 1 : steps;
    for (int step = starts ? 0 : 1; step <= last; ++step)
      fill(item[0], left + step * ((run > 0) - (run < 0)), top_at(step), bottom_at(step), rest...);
  }

  /// The pixel of a height that may be far off the canvas.
  __device__ Index level(double y) const {
    const auto pixel = Index(::fmin(::fmax(path.up.position(y), -0x1p36), 0x1p36));
    return pixel - (pixel == path.up.pixels);
  }

  __device__ void fill(Index i, int x, Index from, Index to, const auto&... rest) const {
    const int highest = path.up.pixels - 1;
    if ((from < 0 && to <= 0) || (from > highest && to >= highest)) return;
    const int start = int(least<Index>(most<Index>(from, 0), highest));
    const int stop = int(least<Index>(most<Index>(to, -1), highest + 1));
    for (int step = 0; step < ::abs(stop - start) + !stacks; ++step)
      append(i, x, stop > start ? start + step : start - step, rest...);
  }

  Path path;
  Vertices<X> xs;
  Vertices<Y> ys;
  Base bases;
};

}  // namespace cuvee::raster::detail
