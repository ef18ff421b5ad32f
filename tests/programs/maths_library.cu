// The maths library against the host's long double, within the error bounds that CUDA documents.
#include <algorithm>
#include <cmath>
#include <limits>

#include "check.cuh"

// nvcc takes the lambdas of the host for device code, which has no long double.
#pragma nv_diag_suppress 20208

constexpr long double pi = 3.14159265358979323846264338327950288L;

// Exact reduction first, so that the reference is good near the zeros too.
static long double exact_sinpi(long double x) {
  const long double whole = roundl(x), value = sinl(pi * (x - whole));
  return fmodl(whole, 2) == 0 ? value : -value;
}

static long double exact_cospi(long double x) {
  return exact_sinpi(0.5L - fabsl(remainderl(x, 2)));
}

// The argument at which a rising function reaches `value`.
template <typename Function>
long double invert(Function function, long double value) {
  long double low = -10, high = 10;
  for (int step = 0; step < 100; ++step) {
    const long double middle = (low + high) / 2;
    (function(middle) < value ? low : high) = middle;
  }
  return low;
}

static long double exact_erfinv(long double x) {
  return invert([](auto t) { return erfl(t); }, x);
}

static long double exact_erfcinv(long double x) {
  return invert([](auto t) { return -erfcl(t); }, -x);
}

// A row: the function, its arguments, their range, the bounds in ulps for float and for double, and
// the reference. Rows marked `total` are also given zeros, infinities, NaN and extreme values.
constexpr bool total = true, ranged = false;

// clang-format off
#define EXPONENTIALS(ROW)                                     \
  ROW(exp,   (x),    -80,  80, total,  2, 1, expl(x))         \
  ROW(exp2,  (x),   -120, 120, total,  2, 1, exp2l(x))        \
  ROW(exp10, (x),    -30,  30, total,  2, 1, powl(10, x))     \
  ROW(expm1, (x),    -20,  20, total,  1, 1, expm1l(x))       \
  ROW(log,   (x),      0, 100, total,  1, 1, logl(x))         \
  ROW(log2,  (x),      0, 100, total,  1, 1, log2l(x))        \
  ROW(log10, (x),      0, 100, total,  2, 1, log10l(x))       \
  ROW(log1p, (x),     -1,  10, total,  1, 1, log1pl(x))       \
  ROW(pow,   (x, y),  -3,  12, total,  4, 2, powl(x, y))      \
  ROW(sqrt,  (x),      0, 1e6, total,  0, 0, sqrtl(x))        \
  ROW(rsqrt, (x),      0, 1e6, total,  2, 1, 1 / sqrtl(x))    \
  ROW(cbrt,  (x),   -1e6, 1e6, total,  1, 1, cbrtl(x))        \
  ROW(rcbrt, (x),   -1e6, 1e6, total,  1, 1, 1 / cbrtl(x))    \
  ROW(hypot, (x, y), -50,  50, total,  3, 2, hypotl(x, y))    \
  ROW(rhypot, (x, y), -50, 50, ranged, 2, 1, 1 / hypotl(x, y))

#define TRIGONOMETRY(ROW)                                     \
  ROW(sin,   (x),   -1e6, 1e6, total,  2, 2, sinl(x))         \
  ROW(cos,   (x),   -100, 100, total,  2, 2, cosl(x))         \
  ROW(tan,   (x),   -100, 100, total,  4, 2, tanl(x))         \
  ROW(sinpi, (x),    -10,  10, ranged, 1, 2, exact_sinpi(x))  \
  ROW(cospi, (x),    -10,  10, ranged, 1, 2, exact_cospi(x))  \
  ROW(asin,  (x),     -1,   1, total,  2, 2, asinl(x))        \
  ROW(acos,  (x),     -1,   1, total,  2, 2, acosl(x))        \
  ROW(atan,  (x),    -50,  50, total,  2, 2, atanl(x))        \
  ROW(atan2, (x, y),  -5,   5, total,  3, 2, atan2l(x, y))    \
  ROW(sinh,  (x),    -20,  20, total,  3, 2, sinhl(x))        \
  ROW(cosh,  (x),    -20,  20, total,  2, 1, coshl(x))        \
  ROW(tanh,  (x),    -10,  10, total,  2, 1, tanhl(x))        \
  ROW(asinh, (x),    -50,  50, total,  3, 3, asinhl(x))       \
  ROW(acosh, (x),      1,  50, total,  4, 3, acoshl(x))       \
  ROW(atanh, (x),     -1,   1, total,  3, 2, atanhl(x))

#define SPECIAL_FUNCTIONS(ROW)                                                    \
  ROW(erf,        (x), -4,  4, total,  2,  2, erfl(x))                            \
  ROW(erfc,       (x), -4,  8, total,  4,  5, erfcl(x))                           \
  ROW(erfcx,      (x), -3,  8, ranged, 4,  4, expl(x * x) * erfcl(x))             \
  ROW(erfinv,     (x), -0.99, 0.99, ranged, 2, 5, exact_erfinv(x))                \
  ROW(erfcinv,    (x),  0, 0.9, ranged, 4, 6, exact_erfcinv(x))                   \
  ROW(normcdf,    (x), -6,  6, ranged, 5,  5, erfcl(-x / sqrtl(2)) / 2)           \
  ROW(normcdfinv, (x),  0, 0.45, ranged, 5, 8, -sqrtl(2) * exact_erfcinv(2 * x))  \
  ROW(lgamma,     (x),  0, 50, ranged, 6,  4, lgammal(x))                         \
  ROW(tgamma,     (x),  0, 30, ranged, 5, 10, tgammal(x))

#define EXACT_FUNCTIONS(ROW)                                        \
  ROW(floor,     (x),       -9,  9, total,  0, 0, floorl(x))        \
  ROW(ceil,      (x),       -9,  9, total,  0, 0, ceill(x))         \
  ROW(trunc,     (x),       -9,  9, total,  0, 0, truncl(x))        \
  ROW(round,     (x),       -9,  9, total,  0, 0, roundl(x))        \
  ROW(rint,      (x),       -9,  9, total,  0, 0, rintl(x))         \
  ROW(nearbyint, (x),       -9,  9, total,  0, 0, nearbyintl(x))    \
  ROW(fabs,      (x),       -9,  9, total,  0, 0, fabsl(x))         \
  ROW(logb,      (x),      -99, 99, total,  0, 0, logbl(x))         \
  ROW(copysign,  (x, y),    -9,  9, ranged, 0, 0, copysignl(x, y))  \
  ROW(fmin,      (x, y),    -9,  9, ranged, 0, 0, fminl(x, y))      \
  ROW(fmax,      (x, y),    -9,  9, ranged, 0, 0, fmaxl(x, y))      \
  ROW(fdim,      (x, y),    -9,  9, ranged, 0, 0, fdiml(x, y))      \
  ROW(fmod,      (x, y),   -99, 99, total,  0, 0, fmodl(x, y))      \
  ROW(remainder, (x, y),   -99, 99, total,  0, 0, remainderl(x, y)) \
  ROW(ldexp,     (x, -3),   -9,  9, total,  0, 0, x / 8)            \
  ROW(scalbn,    (x, 5),    -9,  9, total,  0, 0, x * 32)           \
  ROW(fma,       (x, y, x), -9,  9, ranged, 0, 0, fmal(x, y, x))
// clang-format on

struct Row {
  const char* name;
  double low, high;
  bool is_total;
  int float_ulps, double_ulps;
  long double (*exact)(long double, long double);
};

#define DESCRIBE(name, arguments, low, high, is_total, float_ulps, double_ulps, exact) \
  {#name,                                                                              \
   low,                                                                                \
   high,                                                                               \
   is_total,                                                                           \
   float_ulps,                                                                         \
   double_ulps,                                                                        \
   [](long double x, [[maybe_unused]] long double y) { return exact; }},
#define CALL_FLOAT(name, arguments, ...) \
  if (row-- == 0) return name##f arguments;
#define CALL_DOUBLE(name, arguments, ...) \
  if (row-- == 0) return name arguments;

template <typename Table, typename T>
__global__ void evaluate(const T* x, const T* y, T* out) {
  const int i = global_index();
  out[i] = Table::call(blockIdx.x, x[i], y[i]);
}

template <typename T>
bool is_within(T actual, long double exact, int ulps) {
  const T rounded = static_cast<T>(exact);
  if (rounded == 0 && actual == 0) return std::signbit(actual) == std::signbit(rounded);
  if (!std::isfinite(rounded) || !std::isfinite(actual)) return check::same(actual, rounded);
  const T larger = std::max(std::abs(actual), std::abs(rounded));
  const long double ulp = std::nextafter(larger, std::numeric_limits<T>::infinity()) - larger;
  // The bounds count from the correctly rounded result, itself half an ulp away.
  return fabsl(actual - exact) <= (ulps + 0.51L) * ulp;
}

template <typename Table, typename T>
void check_table(const std::vector<Row>& rows) {
  constexpr int samples = 500, specials = 14;
  constexpr T infinity = std::numeric_limits<T>::infinity();
  const T special[specials] = {0, -T{0}, 1,    -1,     0.5,      -2.5,      2,
                               3, -3,    1e30, -1e-30, infinity, -infinity, T(NAN)};
  const auto argument = [&](int i, bool second) -> T {
    const Row& row = rows[i / samples];
    const int k = i % samples;
    if (row.is_total && k < specials * specials)
      return special[second ? k / specials : k % specials];
    const double fraction = (scramble(2 * i + second) + 0.37) / 4294967296.0;
    const double value = row.low + (row.high - row.low) * fraction;
    return k % 4 == 0 && row.low <= 0 ? value / 1000 : value;
  };
  const int count = rows.size() * samples;
  const auto x = tabulate<T>(count, [&](int i) { return argument(i, false); });
  const auto y = tabulate<T>(count, [&](int i) { return argument(i, true); });
  Buffer<T> device_x(x), device_y(y), out(count);
  evaluate<Table, T><<<rows.size(), samples>>>(device_x, device_y, out);
  const auto actual = out.read();
  for (size_t r = 0; r < rows.size(); ++r) {
    const int ulps = sizeof(T) == 4 ? rows[r].float_ulps : rows[r].double_ulps;
    for (size_t i = r * samples; i < (r + 1) * samples; ++i) {
      const long double exact = rows[r].exact(x[i], y[i]);
      if (is_within(actual[i], exact, ulps)) continue;
      using check::describe;
      check::fail(__FILE__, __LINE__,
                  std::string(rows[r].name) + " at x = " + describe(x[i]) +
                      ", y = " + describe(y[i]) + " is " + describe(actual[i]) + ", expected " +
                      describe(exact) + " within " + describe(ulps) + " ulps");
      break;
    }
  }
}

#define TEST_TABLE(name, ROWS)                                                                 \
  struct name {                                                                                \
    __device__ static float call(int row, float x, float y) { ROWS(CALL_FLOAT) return 0; }     \
    __device__ static double call(int row, double x, double y) { ROWS(CALL_DOUBLE) return 0; } \
  };                                                                                           \
  static const std::vector<Row> name##_rows = {ROWS(DESCRIBE)};                                \
  TEST(float_##name) { check_table<name, float>(name##_rows); }                                \
  TEST(double_##name) { check_table<name, double>(name##_rows); }

TEST_TABLE(exponentials, EXPONENTIALS)
TEST_TABLE(trigonometry, TRIGONOMETRY)
TEST_TABLE(special_functions, SPECIAL_FUNCTIONS)
TEST_TABLE(exact_functions, EXACT_FUNCTIONS)

constexpr int exact_results = 14;

// Functions with one right answer, through the overloads of <cmath>.
template <typename T>
__host__ __device__ void take_apart(T x, double* out) {
  int exponent, quotient;
  T whole;
  out[0] = std::frexp(x, &exponent);
  out[1] = exponent;
  out[2] = std::modf(x, &whole);
  out[3] = whole;
  out[4] = std::remquo(x, T(0.75), &quotient);
  out[5] = quotient % 8;
  out[6] = std::ilogb(x);
  out[7] = std::lround(x) + 1000 * std::llround(x);
  out[8] = std::lrint(x) + 1000 * std::llrint(x);
  out[9] = std::nextafter(x, T(1));
  // NaN at 1/8 and infinite at -1/8.
  const T odd = (x - T(0.125)) / (x * x - T(1) / 64);
  out[10] = (std::isnan(odd) ? 1 : 0) + (std::isinf(odd) ? 2 : 0) + (std::isfinite(odd) ? 4 : 0) +
            (std::signbit(x) ? 8 : 0);
  out[11] = std::fmin(odd, x);
  out[12] = std::fmax(x, odd);
  out[13] = std::abs(x);
}

template <typename T>
__global__ void take_all_apart(const T* in, double* out) {
  take_apart(in[threadIdx.x], out + exact_results * threadIdx.x);
}

template <typename T>
void check_taking_apart() {
  const auto in = tabulate<T>(100, [](int i) { return (i < 50 ? i - 50 : i - 49) / 8.0; });
  std::vector<double> expected(100 * exact_results);
  for (int i = 0; i < 100; ++i) take_apart(in[i], &expected[i * exact_results]);
  Buffer<T> input(in);
  Buffer<double> out(expected.size());
  take_all_apart<T><<<1, 100>>>(input, out);
  CHECK_EACH(out, expected[i]);
}

TEST(float_parts_and_classes) { check_taking_apart<float>(); }
TEST(double_parts_and_classes) { check_taking_apart<double>(); }

// Under a mask, so that the results written through pointers must respect it.
__global__ void sine_and_cosine(float* singles, double* doubles) {
  const int t = threadIdx.x;
  if (t % 3 == 0) return;
  sincosf(t * 0.375f, singles + 2 * t, singles + 2 * t + 1);
  sincos(t * 0.375, doubles + 2 * t, doubles + 2 * t + 1);
}

TEST(sine_and_cosine_together) {
  Buffer<float> singles(200);
  Buffer<double> doubles(200);
  sine_and_cosine<<<1, 100>>>(singles, doubles);
  const auto check_pairs = [](const auto& values) {
    const auto close = tabulate<int>(200, [&](int i) {
      const long double angle = i / 2 * 0.375L;
      return is_within(values[i], i / 2 % 3 == 0 ? 0 : i % 2 ? cosl(angle) : sinl(angle), 2);
    });
    CHECK_EACH(close, true);
  };
  check_pairs(singles.read());
  check_pairs(doubles.read());
}
