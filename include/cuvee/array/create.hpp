// Fills, ranges and random numbers.
#pragma once

#include <cmath>
#include <cuvee/array/array.hpp>

namespace cuvee {
namespace detail {

template <class T, class Step>
struct Ramp {
  __device__ T operator()(Index place) const {
    return convert<T>(place == last_place ? last : start + Step(place) * step);
  }

  Step start, step;
  Index last_place = -1;
  Step last = 0;
};

/// SplitMix64, which can jump to any place of its sequence.
struct RandomBits {
  explicit RandomBits(std::uint64_t seed) : start(mix(seed)) {}

  __host__ __device__ static std::uint64_t mix(std::uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

  __device__ std::uint64_t operator()(Index place) const {
    return mix(start + std::uint64_t(place + 1) * 0x9e3779b97f4a7c15);
  }

  /// In [0, 1), and with no more digits than T holds, so that it cannot round up to 1.
  template <class T>
  __device__ Working<T> fraction(Index place) const {
    constexpr int digits = sizeof(T) == 8   ? 53
                           : sizeof(T) == 4 ? 24
                                            : 8 + 3 * std::is_same_v<T, __half>;
    return Working<T>((*this)(place) >> (64 - digits)) / Working<T>(std::uint64_t{1} << digits);
  }

  std::uint64_t start;
};

}  // namespace detail

template <class T = float>
Array<T> zeros(const Shape& shape) {
  return Array<T>(shape);
}

template <class T>
Array<T> full(const Shape& shape, const T& value) {
  auto result = Array<T>::uninitialised(shape);
  result = value;
  return result;
}

template <class T = float>
Array<T> ones(const Shape& shape) {
  return full(shape, detail::convert<T>(1));
}

/// `function` of each element's place in row-major order, lazily.
auto generate(const Shape& shape, const auto& function) {
  return map(function, detail::positions(shape));
}

template <class T>
Array<T> arange(T start, std::type_identity_t<T> stop, std::type_identity_t<T> step = 1) {
  using Step = std::conditional_t<std::is_integral_v<T>, Index, double>;
  const auto wide = [](T value) { return detail::convert<Step>(value); };
  const double count = std::ceil(double(wide(stop) - wide(start)) / double(wide(step)));
  if (!std::isfinite(count) || count > 0x1p62)
    detail::reject("there is no range from ", wide(start), " to ", wide(stop), " by ", wide(step));
  return generate({Index(std::max(count, 0.0))}, detail::Ramp<T, Step>{wide(start), wide(step)});
}

template <class T>
Array<T> arange(T stop) {
  return arange<T>(detail::convert<T>(0), stop, detail::convert<T>(1));
}

/// Both ends are included.
template <class T = float>
Array<T> linspace(double start, double stop, Index count) {
  const Index gaps = detail::most<Index>(count - 1, 1);
  return generate({count},
                  detail::Ramp<T, double>{start, (stop - start) / double(gaps), gaps, stop});
}

/// In [0, 1). A seed gives the same numbers on every device.
template <detail::Real T = float>
Array<T> random_uniform(const Shape& shape, std::uint64_t seed = 0) {
  return generate(shape, [bits = detail::RandomBits(seed)] __device__(Index place) {
    return bits.fraction<T>(place);
  });
}

/// With mean 0 and deviation 1, by Box and Muller's method.
template <detail::Real T = float>
Array<T> random_normal(const Shape& shape, std::uint64_t seed = 0) {
  using Working = detail::Working<T>;
  return generate(shape, [bits = detail::RandomBits(seed)] __device__(Index place) {
    const Working radius = ::sqrt(-2 * ::log(1 - bits.fraction<Working>(2 * place)));
    const Working angle = 2 * bits.fraction<Working>(2 * place + 1);
    if constexpr (sizeof(T) == 8) {
      return radius * ::cospi(angle);
    } else {
      return radius * ::cospif(angle);
    }
  });
}

/// In [low, high).
template <std::integral T = int>
Array<T> random_integers(const Shape& shape, Index low, Index high, std::uint64_t seed = 0) {
  if (low >= high) detail::reject("there are no integers from ", low, " up to ", high);
  return generate(shape, [=, bits = detail::RandomBits(seed)] __device__(Index place) {
    return T(low + __umul64hi(bits(place), std::uint64_t(high) - low));
  });
}

}  // namespace cuvee
