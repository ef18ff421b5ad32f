// Element-wise arithmetic, comparisons and maths. All are lazy, and fuse with each other.
#pragma once

#include <cuvee/array/array.hpp>
#include <limits>

namespace cuvee {
namespace detail {

/// Converts the arguments to `Common`, and the result too unless it is a truth value.
template <class Common, class Operation>
struct Typed {
  __device__ auto operator()(auto... values) const {
    const auto result = Operation()(convert<Working<Common>>(convert<Common>(values))...);
    if constexpr (std::is_same_v<decltype(result), const bool>) {
      return result;
    } else {
      return convert<Common>(result);
    }
  }
};

template <class Source, class Other>
using TypeBeside = std::conditional_t<ArrayLike<Source> || !ArrayLike<Other>, ValueOf<Source>,
                                      Beside<ValueOf<Source>, ValueOf<Other>>>;

template <class A, class B>
using CommonType = Promoted<TypeBeside<A, B>, TypeBeside<B, A>>;

/// Integers are compared as they are, so that `bytes < 300` is true.
template <class A, class B>
using ComparedType =
    std::conditional_t<std::is_integral_v<ValueOf<A>> && std::is_integral_v<ValueOf<B>>,
                       Promoted<ValueOf<A>, ValueOf<B>>, CommonType<A, B>>;

template <class A, class B>
using QuotientType = Fraction<CommonType<A, B>>;

template <class, class>
using LogicalType = bool;

template <class A, class B>
concept Operands = (ArrayLike<A> && (ArrayLike<B> || Number<B> || std::is_same_v<B, ValueOf<A>>)) ||
                   (ArrayLike<B> && (Number<A> || std::is_same_v<A, ValueOf<B>>));

/// Converts a plain number on the host, and refuses an integer that would not survive it.
template <class To, class Source>
decltype(auto) operand_as(const Source& source) {
  if constexpr (ArrayLike<Source>) {
    return source;
  } else {
    if constexpr (std::is_integral_v<To> && std::is_integral_v<Source> &&
                  !std::is_same_v<To, bool>) {
      if (__int128(To(source)) != __int128(source))
        reject("the number ", +source, " does not fit the array's element type");
    }
    return convert<To>(source);
  }
}

/// Python's, which has the sign of the divisor.
template <class T>
__device__ T remainder_of(T a, T b) {
  T rest;
  if constexpr (std::is_integral_v<T>) {
    rest = b == 0 || (std::is_signed_v<T> && b == T(-1)) ? T(0) : T(a % b);
  } else {
    rest = ::fmod(a, b);
  }
  return rest != 0 && (rest < 0) != (b < 0) ? T(rest + b) : rest;
}

template <class T>
__device__ T power_of(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    std::uint64_t result = exponent >= 0 || base * base == 1;
    std::uint64_t square = base;
    for (std::uint64_t bits = exponent; bits != 0; bits >>= 1, square *= square) {
      if (bits & 1) result *= square;
    }
    return T(result);
  } else {
    return ::pow(base, exponent);
  }
}

template <class T>
struct Cast {
  __device__ T operator()(auto value) const { return convert<T>(value); }
};

template <class T>
struct Choose {
  __device__ T operator()(auto condition, auto yes, auto no) const {
    return convert<bool>(condition) ? convert<T>(yes) : convert<T>(no);
  }
};

}  // namespace detail

#define CUVEE_BINARY(name, Operation, Type, result)                                       \
  namespace detail {                                                                      \
  struct Operation {                                                                      \
    template <class T>                                                                    \
    __device__ auto operator()(T a, T b) const {                                          \
      return result;                                                                      \
    }                                                                                     \
  };                                                                                      \
  }                                                                                       \
  template <class A, class B>                                                             \
    requires detail::Operands<A, B>                                                       \
  auto name(const A& a, const B& b) {                                                     \
    using Common = detail::Type<A, B>;                                                    \
    return map(detail::Typed<Common, detail::Operation>(), detail::operand_as<Common>(a), \
               detail::operand_as<Common>(b));                                            \
  }

#define CUVEE_ARITHMETIC(symbol, Operation, Type, result)       \
  CUVEE_BINARY(operator symbol, Operation, Type, result)        \
  template <class Target, class B>                              \
    requires ArrayLike<std::remove_reference_t<Target>>         \
  Target&& operator symbol## = (Target && target, const B& b) { \
    target.assign(target symbol b);                             \
    return std::forward<Target>(target);                        \
  }

#define CUVEE_UNARY(name, Operation, Type, result)                               \
  namespace detail {                                                             \
  struct Operation {                                                             \
    template <class T>                                                           \
    __device__ auto operator()(T a) const {                                      \
      return result;                                                             \
    }                                                                            \
  };                                                                             \
  }                                                                              \
  template <ArrayLike A>                                                         \
  auto name(const A& a) {                                                        \
    return map(detail::Typed<Type<detail::ValueOf<A>>, detail::Operation>(), a); \
  }

// Each `using` keeps the function of numbers visible inside this namespace.
#define CUVEE_MATHS(name, Operation) \
  using ::name;                      \
  CUVEE_UNARY(name, Operation, detail::Fraction, ::name(a))

CUVEE_ARITHMETIC(+, Add, CommonType, a + b)
CUVEE_ARITHMETIC(-, Subtract, CommonType, a - b)
CUVEE_ARITHMETIC(*, Multiply, CommonType, (a * b))
CUVEE_ARITHMETIC(/, Divide, QuotientType, a / b)
CUVEE_ARITHMETIC(%, Remainder, CommonType, remainder_of(a, b))
CUVEE_ARITHMETIC(&, BitAnd, CommonType, (a & b))
CUVEE_ARITHMETIC(|, BitOr, CommonType, a | b)
CUVEE_ARITHMETIC(^, BitXor, CommonType, a ^ b)
CUVEE_ARITHMETIC(<<, ShiftLeft, CommonType, a << b)
CUVEE_ARITHMETIC(>>, ShiftRight, CommonType, a >> b)
CUVEE_BINARY(operator==, Equal, ComparedType, a == b)
CUVEE_BINARY(operator!=, Unequal, ComparedType, a != b)
CUVEE_BINARY(operator<, Less, ComparedType, a < b)
CUVEE_BINARY(operator<=, AtMost, ComparedType, a <= b)
CUVEE_BINARY(operator>, Greater, ComparedType, a > b)
CUVEE_BINARY(operator>=, AtLeast, ComparedType, a >= b)
CUVEE_BINARY(operator&&, Both, LogicalType, (a && b))
CUVEE_BINARY(operator||, Either, LogicalType, a || b)
CUVEE_BINARY(minimum, Minimum, CommonType, b < a || b != b ? b : a)
CUVEE_BINARY(maximum, Maximum, CommonType, b > a || b != b ? b : a)

using ::abs, ::atan2, ::hypot, ::pow, std::isfinite, std::isinf, std::isnan;
CUVEE_BINARY(pow, Power, CommonType, power_of(a, b))
CUVEE_BINARY(atan2, Angle, QuotientType, ::atan2(a, b))
CUVEE_BINARY(hypot, Hypotenuse, QuotientType, ::hypot(a, b))
CUVEE_UNARY(operator-, Negate, std::type_identity_t, -a)
CUVEE_UNARY(operator!, Not, std::type_identity_t, !a)
CUVEE_UNARY(operator~, Complement, std::type_identity_t, (std::is_same_v<T, bool> ? !a : ~+a))
CUVEE_UNARY(abs, Magnitude, std::type_identity_t,
            (Real<T> ? T(::fabs(Fraction<T>(a)))
             : a < 0 ? T(-a)
                     : a))
CUVEE_UNARY(square, Square, std::type_identity_t, (a * a))
CUVEE_UNARY(isnan, IsNan, detail::Fraction, bool(__builtin_isnan(a)))
CUVEE_UNARY(isinf, IsInfinite, detail::Fraction, bool(__builtin_isinf(a)))
CUVEE_UNARY(isfinite, IsFinite, detail::Fraction, bool(__builtin_isfinite(a)))
CUVEE_MATHS(sqrt, SquareRoot)
CUVEE_MATHS(cbrt, CubeRoot)
CUVEE_MATHS(exp, Exp)
CUVEE_MATHS(exp2, Exp2)
CUVEE_MATHS(expm1, Expm1)
CUVEE_MATHS(log, Log)
CUVEE_MATHS(log2, Log2)
CUVEE_MATHS(log10, Log10)
CUVEE_MATHS(log1p, Log1p)
CUVEE_MATHS(sin, Sin)
CUVEE_MATHS(cos, Cos)
CUVEE_MATHS(tan, Tan)
CUVEE_MATHS(asin, Asin)
CUVEE_MATHS(acos, Acos)
CUVEE_MATHS(atan, Atan)
CUVEE_MATHS(sinh, Sinh)
CUVEE_MATHS(cosh, Cosh)
CUVEE_MATHS(tanh, Tanh)
CUVEE_MATHS(erf, Erf)
CUVEE_MATHS(floor, Floor)
CUVEE_MATHS(ceil, Ceil)
CUVEE_MATHS(trunc, Trunc)
CUVEE_MATHS(rint, Rint)

#undef CUVEE_MATHS
#undef CUVEE_UNARY
#undef CUVEE_ARITHMETIC
#undef CUVEE_BINARY

template <class T>
auto astype(const ArrayLike auto& source) {
  return map(detail::Cast<T>(), source);
}

template <class Yes, class No>
auto where(const ArrayLike auto& condition, const Yes& yes, const No& no) {
  using Common = detail::CommonType<Yes, No>;
  return map(detail::Choose<Common>(), condition, detail::operand_as<Common>(yes),
             detail::operand_as<Common>(no));
}

auto clip(const ArrayLike auto& source, const auto& low, const auto& high) {
  return minimum(maximum(source, low), high);
}

}  // namespace cuvee
