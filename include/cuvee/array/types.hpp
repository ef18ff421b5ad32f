// Element types, and NumPy's rules for mixing them.
#pragma once

#include <cstdint>
#include <type_traits>

// Programs that use these include their headers, which take long to parse.
struct __half;         // NOLINT(readability-identifier-naming)
struct __nv_bfloat16;  // NOLINT(readability-identifier-naming)

namespace cuvee::detail {

template <class T>
concept Half = std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>;
template <class T>
concept Real = std::is_floating_point_v<T> || Half<T>;
template <class T>
concept Number = std::is_arithmetic_v<T> || Half<T>;

/// The type in which arithmetic on T is done.
template <class T>
using Working = std::conditional_t<Half<T>, float, T>;

template <class To, class From>
__host__ __device__ To convert(const From& value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (Half<From> || (Half<To> && !std::is_same_v<From, double>)) {
    return static_cast<To>(static_cast<float>(value));
  } else {
    return static_cast<To>(value);
  }
}

template <class A, class B>
auto promote() {
  using std::conditional_t;
  using std::type_identity;
  if constexpr (std::is_same_v<A, B> || std::is_same_v<B, bool> || !Number<A>) {
    return type_identity<A>();
  } else if constexpr (std::is_same_v<A, bool> || !Number<B>) {
    return type_identity<B>();
  } else if constexpr (Half<A> && Half<B>) {
    return type_identity<float>();
  } else if constexpr (Real<A> == Real<B> &&
                       (Real<A> || std::is_signed_v<A> == std::is_signed_v<B>)) {
    return type_identity<conditional_t<(sizeof(A) < sizeof(B)), B, A>>();
  } else if constexpr (Real<B> || (!Real<A> && std::is_signed_v<B>)) {
    return promote<B, A>();
  } else if constexpr (sizeof(A) > sizeof(B)) {  // From here on A must grow until it can hold B.
    return type_identity<A>();
  } else if constexpr (Real<A> || sizeof(B) == 8) {
    return type_identity<conditional_t<sizeof(B) == 2, float, double>>();
  } else {
    return type_identity<
        conditional_t<sizeof(B) == 1, short, conditional_t<sizeof(B) == 2, int, std::int64_t>>>();
  }
}

/// The result of arithmetic on arrays of A and of B.
template <class A, class B>
using Promoted = typename decltype(promote<A, B>())::type;

/// The type that a plain number takes beside an array of T. It widens T only to change its kind.
template <class Scalar, class T>
using Beside = std::conditional_t<
    !Number<Scalar> || !Number<T>, Scalar,
    std::conditional_t<Real<Scalar> && !Real<T>, double,
                       std::conditional_t<std::is_same_v<T, bool> && !std::is_same_v<Scalar, bool>,
                                          std::int64_t, T>>>;

/// The result of a quotient or a mean.
template <class T>
using Fraction = std::conditional_t<std::is_integral_v<T>, double, T>;

/// The result of a sum or a product.
template <class T>
using Total = std::conditional_t<!std::is_integral_v<T>, T,
                                 std::conditional_t<std::is_signed_v<T> || std::is_same_v<T, bool>,
                                                    std::int64_t, std::uint64_t>>;

/// What a total is kept in as it grows, so that a long one stays accurate.
template <class T>
using Accumulator = std::conditional_t<Real<T>, double, Total<T>>;

}  // namespace cuvee::detail
