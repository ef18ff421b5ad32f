// Integer, rounding-mode, conversion and fast intrinsics, and conversions that C++ leaves open.
#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <limits>

#include "check.cuh"

constexpr int count = 400;

// Defines a case from a table of rows: a device expression of `x`, `y` and `z`, and the host
// expression that it must equal. The arguments are input(i, 0), input(i, 1) and input(i, 2).
#define TEST_TABLE(name, In, Out, input, ROWS)                                                  \
  __global__ void evaluate_##name(const In* in, Out* out) {                                     \
    [[maybe_unused]] const In x = in[threadIdx.x], y = in[count + threadIdx.x],                 \
                              z = in[2 * count + threadIdx.x];                                  \
    out += threadIdx.x;                                                                         \
    ROWS(EVALUATE)                                                                              \
  }                                                                                             \
  TEST(name) {                                                                                  \
    const auto in = tabulate<In>(3 * count, [](int i) { return input(i % count, i / count); }); \
    Buffer<In> arguments(in);                                                                   \
    Buffer<Out> out((0 ROWS(COUNT)) * count);                                                   \
    evaluate_##name<<<1, count>>>(arguments, out);                                              \
    const auto results = out.read();                                                            \
    const Out* row = results.data();                                                            \
    ROWS(COMPARE)                                                                               \
  }

#define COUNT(device, ...) +1
#define EVALUATE(device, ...) *out = device, out += count;
#define COMPARE(device, ...)                                                           \
  check::each(__FILE__, __LINE__, #device, std::vector(row, row + count), [&](int i) { \
    [[maybe_unused]] const auto x = in[i], y = in[count + i], z = in[2 * count + i];   \
    return __VA_ARGS__;                                                                \
  });                                                                                  \
  row += count;

static uint64_t integer_input(int i, int which) {
  const uint64_t edges[] = {0, 1, ~0ull, 1ull << 31, 1ull << 63, 0x7fffffff, 1ull << 32, 0x800000};
  if (i < 64) return edges[which == 0 ? i % 8 : which == 1 ? i / 8 : i * 3 % 8];
  return (uint64_t{scramble(3 * i + which)} << 32 | scramble(7777 * i + which)) >> i % 3 * 13;
}

template <typename T>
T reverse_bits(T value) {
  T result = 0;
  for (size_t k = 0; k < 8 * sizeof(T); ++k) result = result << 1 | (value >> k & 1);
  return result;
}

static uint64_t join(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }
static int64_t extend(uint32_t value) { return static_cast<int32_t>(value); }

static uint32_t permute(uint64_t bytes, uint32_t selector) {
  return sum_over(0, 4,
                  [&](int k) { return (bytes >> 8 * (selector >> 4 * k & 7) & 255) << 8 * k; });
}

template <typename Byte>
int64_t dot_bytes(uint32_t x, uint32_t y) {
  return sum_over(0, 4, [&](int k) { return Byte(x >> 8 * k) * Byte(y >> 8 * k); });
}

#define NARROW_INTEGERS(ROW)                                                     \
  ROW(__popc(x), std::popcount(x))                                               \
  ROW(__clz(x), std::countl_zero(x))                                             \
  ROW(__ffs(x), x ? std::countr_zero(x) + 1 : 0)                                 \
  ROW(__brev(x), reverse_bits(x))                                                \
  ROW(__mulhi(x, y), extend(x) * extend(y) >> 32)                                \
  ROW(__umulhi(x, y), uint64_t{x} * y >> 32)                                     \
  ROW(__mul24(x, y), (extend(x << 8) >> 8) * (extend(y << 8) >> 8))              \
  ROW(__umul24(x, y), (x & 0xffffff) * (y & 0xffffff))                           \
  ROW(__sad(x, y, z), std::abs(extend(x) - extend(y)) + z)                       \
  ROW(__usad(x, y, z), (x > y ? x - y : y - x) + z)                              \
  ROW(__hadd(int(x), int(y)), (extend(x) + extend(y)) >> 1)                      \
  ROW(__rhadd(x, y), (extend(x) + extend(y) + 1) >> 1)                           \
  ROW(__uhadd(x, y), (uint64_t{x} + y) >> 1)                                     \
  ROW(__urhadd(x, y), (uint64_t{x} + y + 1) >> 1)                                \
  ROW(__byte_perm(x, y, z & 0x7777), permute(join(x, y), z))                     \
  ROW(__funnelshift_l(x, y, z), join(x, y) << z % 32 >> 32)                      \
  ROW(__funnelshift_r(x, y, z), join(x, y) >> z % 32)                            \
  ROW(__funnelshift_lc(x, y, z % 40), join(x, y) << std::min(z % 40, 32u) >> 32) \
  ROW(__funnelshift_rc(x, y, z % 40), join(x, y) >> std::min(z % 40, 32u))       \
  ROW(__dp4a(x, y, z), dot_bytes<uint8_t>(x, y) + z)                             \
  ROW(__dp4a(int(x), int(y), int(z)), dot_bytes<int8_t>(x, y) + z)               \
  ROW(min(int(x), int(y)), std::min(extend(x), extend(y)))                       \
  ROW(max(x, y), std::max(x, y))                                                 \
  ROW(abs(int(x | 1)), std::abs(extend(x | 1)))

TEST_TABLE(narrow_integers, uint32_t, uint32_t, integer_input, NARROW_INTEGERS)

/// Whole warps of small numbers, but for one lane in some.
static uint64_t index_input(int i, int which) {
  const uint64_t edges[] = {(1ull << 31) - 1, 1ull << 31, -1ull, -(1ull << 31), 1ull << 32};
  if (i % 64 == 7 && i / 64 % 2 == which) return edges[i / 64 % 5];
  return (scramble(3 * i + which) >> (1 + which * 20)) + 1;
}

#define WIDE_INDICES(ROW)                                    \
  ROW(x / y, x / y)                                          \
  ROW(x % y, x % y)                                          \
  ROW(int64_t(x) / int64_t(y), int64_t(x) / int64_t(y))      \
  ROW(int64_t(x) % 1000, int64_t(x) % 1000)                  \
  ROW(x / 7, x / 7)                                          \
  ROW(__float_as_uint(x), std::bit_cast<uint32_t>(float(x))) \
  ROW(int64_t(int64_t(x) * -0.75), int64_t(int64_t(x) * -0.75))

TEST_TABLE(wide_indices, uint64_t, uint64_t, index_input, WIDE_INDICES)

#define WIDE_INTEGERS(ROW)                                        \
  ROW(__popcll(x), std::popcount(x))                              \
  ROW(__clzll(x), std::countl_zero(x))                            \
  ROW(__ffsll(x), x ? std::countr_zero(x) + 1 : 0)                \
  ROW(__brevll(x), reverse_bits(x))                               \
  ROW(__umul64hi(x, y), __uint128_t{x} * y >> 64)                 \
  ROW(__mul64hi(x, y), __int128_t{int64_t(x)} * int64_t(y) >> 64) \
  ROW(llmin(x, y), std::min(int64_t(x), int64_t(y)))              \
  ROW(ullmax(x, y), std::max(x, y))                               \
  ROW(x / (y | 1), x / (y | 1))                                   \
  ROW(int64_t(x) % int64_t(y / 2 | 1), int64_t(x) % int64_t(y / 2 | 1))

TEST_TABLE(wide_integers, uint64_t, uint64_t, integer_input, WIDE_INTEGERS)

// Evaluates function(x, y, z) in a rounding mode. The volatile copies pin it between the switches.
template <typename T, typename Function>
auto in_mode(int mode, T x, T y, T z, Function function) {
  const volatile T a = x, b = y, c = z;
  std::fesetround(mode);
  const volatile auto result = function(T(a), T(b), T(c));
  std::fesetround(FE_TONEAREST);
  return +result;
}

#define IN_MODE(mode, exact) in_mode(mode, x, y, z, [](auto x, auto y, auto z) { return exact; })
#define EACH_MODE(ROW, name, arguments, exact)            \
  ROW(name##_rn arguments, IN_MODE(FE_TONEAREST, exact))  \
  ROW(name##_rz arguments, IN_MODE(FE_TOWARDZERO, exact)) \
  ROW(name##_ru arguments, IN_MODE(FE_UPWARD, exact))     \
  ROW(name##_rd arguments, IN_MODE(FE_DOWNWARD, exact))

static double real_input(int i, int which) {
  // Some are subnormal as floats, and some overflow when multiplied.
  const double edges[] = {0, 1, -3, 1e-40, 3e38, INFINITY};
  if (i < 36) return edges[which == 0 ? i % 6 : which == 1 ? i / 6 : i * 5 % 4];
  // The last ones are near the ends of a double's range, or have products that are.
  const int extremes[] = {-1090, -1050, -935, -560, -30, 480, 868, 993};
  const int exponent = i < 272 ? i % 9 * which - 30 : extremes[(i >> 3 * which) % 8];
  return std::ldexp(static_cast<int>(scramble(3 * i + which)) / 3.0, exponent);
}

#define FLOAT_ROUNDING(ROW)                                         \
  EACH_MODE(ROW, __fadd, (x, y), x + y)                             \
  EACH_MODE(ROW, __fsub, (x, y), x - y)                             \
  EACH_MODE(ROW, __fmul, (x, y), x* y)                              \
  EACH_MODE(ROW, __fdiv, (x, y), x / y)                             \
  EACH_MODE(ROW, __frcp, (x), 1 / x)                                \
  EACH_MODE(ROW, __fsqrt, (x), std::sqrt(x))                        \
  EACH_MODE(ROW, __fmaf, (x, y, z), std::fma(x, y, z))              \
  ROW(x / y, x / y)                                                 \
  ROW(__saturatef(x / y), x / y > 0 ? std::min(x / y, 1.0f) : 0.0f) \
  ROW(__fadd_rn(__fmul_rn(x, y), z), IN_MODE(FE_TONEAREST, x* y) + z)

TEST_TABLE(float_rounding_modes, float, float, real_input, FLOAT_ROUNDING)

#define DOUBLE_ROUNDING(ROW)                          \
  EACH_MODE(ROW, __dadd, (x, y), x + y)               \
  EACH_MODE(ROW, __dsub, (x, y), x - y)               \
  EACH_MODE(ROW, __dmul, (x, y), x* y)                \
  EACH_MODE(ROW, __ddiv, (x, y), x / y)               \
  EACH_MODE(ROW, __drcp, (x), 1 / x)                  \
  EACH_MODE(ROW, __dsqrt, (x), std::sqrt(x))          \
  EACH_MODE(ROW, __fma, (x, y, z), std::fma(x, y, z)) \
  EACH_MODE(ROW, __double2float, (x), float(x))

TEST_TABLE(double_rounding_modes, double, double, real_input, DOUBLE_ROUNDING)

// Rounds an integer once. A long double holds any of them exactly.
template <typename To>
To round_integer(long double value) {
  const volatile long double exact = value;
  return static_cast<To>(exact);
}

#define FROM_INTEGERS(ROW)                                             \
  EACH_MODE(ROW, __int2float, (x), round_integer<float>(int32_t(x)))   \
  EACH_MODE(ROW, __uint2float, (x), round_integer<float>(uint32_t(x))) \
  EACH_MODE(ROW, __ll2float, (x), round_integer<float>(int64_t(x)))    \
  EACH_MODE(ROW, __ull2float, (x), round_integer<float>(x))            \
  EACH_MODE(ROW, __ll2double, (x), round_integer<double>(int64_t(x)))  \
  EACH_MODE(ROW, __ull2double, (x), round_integer<double>(x))          \
  ROW(float(x), float(x))                                              \
  ROW(double(int64_t(x)), double(int64_t(x)))                          \
  ROW(__uint_as_float(x), std::bit_cast<float>(uint32_t(x)))           \
  ROW(__hiloint2double(x, y), std::bit_cast<double>(join(y, x)))       \
  ROW(__double2hiint(double(x)), std::bit_cast<int64_t>(double(x)) >> 32)

TEST_TABLE(from_integers, uint64_t, double, integer_input, FROM_INTEGERS)

template <typename To>
To saturate(long double whole) {
  using Limits = std::numeric_limits<To>;
  const auto highest = static_cast<long double>(Limits::max());
  return static_cast<To>(std::clamp<long double>(whole, Limits::min(), highest));
}

static double conversion_input(int i, int) {
  const double edges[] = {0.5,    1.5,    2.5,    0.99,   0x1p31 - 128, 0x1p31 - 0.5,
                          0x1p31, 0x1p32, 0x1p63, 0x1p64, 1e30,         INFINITY};
  const double size = i < 24 ? edges[i / 2] : std::ldexp(scramble(i), i % 80 - 40);
  return i % 2 ? -size : size;
}

#define TO_INTEGER(ROW, name, To)            \
  ROW(name##_rn(x), saturate<To>(rintl(x)))  \
  ROW(name##_rz(x), saturate<To>(truncl(x))) \
  ROW(name##_ru(x), saturate<To>(ceill(x)))  \
  ROW(name##_rd(x), saturate<To>(floorl(x))) \
  ROW(static_cast<To>(x), saturate<To>(truncl(x)))
#define TO_INTEGERS(ROW, from)           \
  TO_INTEGER(ROW, from##2int, int32_t)   \
  TO_INTEGER(ROW, from##2uint, uint32_t) \
  TO_INTEGER(ROW, from##2ll, int64_t)    \
  TO_INTEGER(ROW, from##2ull, uint64_t)
#define FLOAT_TO_INTEGERS(ROW) TO_INTEGERS(ROW, __float)
#define DOUBLE_TO_INTEGERS(ROW) TO_INTEGERS(ROW, __double)

TEST_TABLE(float_to_integer_saturates, float, int64_t, conversion_input, FLOAT_TO_INTEGERS)
TEST_TABLE(double_to_integer_saturates, double, int64_t, conversion_input, DOUBLE_TO_INTEGERS)

static float not_a_number(int, int) { return NAN; }

// As PTX defines `cvt`: zero from float to 32 bits, and otherwise the top bit alone.
#define FROM_NAN(ROW)                \
  ROW(int32_t(x), 0)                 \
  ROW(uint32_t(x), 0)                \
  ROW(__float2int_rn(x), 0)          \
  ROW(__float2ll_rz(x), INT64_MIN)   \
  ROW(__float2ull_rz(x), 1ull << 63) \
  ROW(__double2int_rz(x), INT32_MIN) \
  ROW(__double2uint_rz(x), 1u << 31) \
  ROW(__double2ll_rz(x), INT64_MIN)

TEST_TABLE(nan_to_integer, float, int64_t, not_a_number, FROM_NAN)

constexpr int fast_functions = 11;

__global__ void evaluate_fast(const float* in, float* out) {
  const float x = in[threadIdx.x];
  float sine, cosine;
  __sincosf(-x, &sine, &cosine);
  const float results[fast_functions] = {__expf(x),   __exp10f(x),     __logf(x),       __log2f(x),
                                         __log10f(x), __sinf(x),       __cosf(x),       sine,
                                         cosine,      __powf(x, 1.5f), __fdividef(3, x)};
  for (int k = 0; k < fast_functions; ++k) out[threadIdx.x * fast_functions + k] = results[k];
}

TEST(fast_functions) {
  const auto in = tabulate<float>(count, [](int i) { return 0.5 + 1.5 * i / count; });
  Buffer<float> input(in), out(count * fast_functions);
  evaluate_fast<<<1, count>>>(input, out);
  const auto actual = out.read();
  // On [0.5, 2] every documented bound is tighter than this.
  const double tolerance = 0x1p-19;
  CHECK_EACH(actual, [&] {
    const double x = in[i / fast_functions];
    const double exact[] = {exp(x), pow(10, x), log(x), log2(x),     log10(x), sin(x),
                            cos(x), sin(-x),    cos(x), pow(x, 1.5), 3 / x};
    const double wanted = exact[i % fast_functions];
    return fabs(actual[i] - wanted) <= tolerance * std::max(1.0, wanted) ? actual[i] : wanted;
  }());
}
