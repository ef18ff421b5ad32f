#pragma once

#include <cuvee/array.hpp>

namespace cuvee::raster {

enum class Scale : std::uint8_t { linear, log };

/// The range of data that a side of a canvas shows. Both ends are inside it.
struct Axis {
  /// The least range that holds every finite value.
  static Axis around(const ArrayLike auto& values, Scale scale = Scale::linear) {
    const bool is_log = scale == Scale::log;
    const auto shown = isfinite(values) && astype<double>(values) > (is_log ? 0 : -HUGE_VAL);
    const double low =
        reduce(where(shown, astype<double>(values), HUGE_VAL), HUGE_VAL, cuvee::detail::Minimum())
            .item();
    const double high =
        reduce(where(shown, astype<double>(values), low), -HUGE_VAL, cuvee::detail::Maximum())
            .item();
    if (!std::isfinite(low)) return {is_log ? 1.0 : -1.0, is_log ? 10.0 : 1.0, scale};
    if (low == high) return {is_log ? low / 10 : low - 1, is_log ? high * 10 : high + 1, scale};
    return {low, high, scale};
  }

  double low;
  double high;
  Scale scale = Scale::linear;
};

/// Maps data to pixels. Each step rounds as Datashader's does, and so no product is fused.
struct Ruler {
  Ruler(const Axis& axis, int pixels)
      : low(axis.low), high(axis.high), pixels(pixels), is_log(axis.scale == Scale::log) {
    const double start = is_log ? std::log10(low) : low;
    factor = pixels / ((is_log ? std::log10(high) : high) - start);
    offset = -start * factor;
    if (least_float < low) least_float = std::nextafter(least_float, INFINITY);
    if (greatest_float > high) greatest_float = std::nextafter(greatest_float, -INFINITY);
    if (pixels <= 0) cuvee::detail::reject("a canvas cannot be ", pixels, " pixels across");
    if (!(factor > 0 && std::isfinite(factor) && std::isfinite(offset)))
      cuvee::detail::reject("a ", is_log ? "log" : "linear", " axis cannot run from ", low, " to ",
                            high);
  }

  template <class T>
  __device__ bool holds(T value) const {
    if constexpr (std::is_same_v<T, float>)
      return (value >= least_float) & (value <= greatest_float);
    const auto wide = cuvee::detail::convert<double>(value);
    return (wide >= low) & (wide <= high);
  }

  /// In pixels from the low edge.
  template <class T>
  __device__ double position(T value) const {
    auto mapped = cuvee::detail::convert<double>(value);
    if (is_log) mapped = std::is_same_v<T, float> ? float(::log10(mapped)) : ::log10(mapped);
    return __dadd_rn(__dmul_rn(mapped, factor), offset);
  }

  /// Of a value within the range. The high edge belongs to the last pixel.
  template <class T>
  __device__ int pixel(T value) const {
    return ::min(int(position(value)), pixels - 1);
  }

  double low, high, factor, offset;
  float least_float = float(low), greatest_float = float(high);  ///< Within the range.
  int pixels;
  bool is_log;
};

}  // namespace cuvee::raster
