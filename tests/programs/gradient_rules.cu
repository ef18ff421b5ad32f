// The derivative of every maths function and fast intrinsic, against finite differences in double.
#include <cmath>
#include <cuvee/grad.hpp>

#include "check.cuh"

using cuvee::wrt;
using Doubles = std::vector<double>;

constexpr int points = 32, most_rules = 40, operands = 4;
constexpr int results = points * most_rules, inputs = operands * results;

/// Gives each rule a row of results and inputs of its own, so that one launch serves many rules.
template <typename T>
struct Sheet {
  T* out;
  const T* in;
  int* lines;
  int row = 0;

  template <typename Double, typename Single>
  __device__ void add(int line, T low, T high, Double as_double, Single as_float) {
    const int i = row * points + threadIdx.x;
    const auto operand = [&](int which) { return low + (high - low) * in[which * results + i]; };
    if constexpr (std::is_same_v<T, double>) {
      out[i] = as_double(operand(0), operand(1), operand(2), operand(3));
    } else {
      out[i] = as_float(operand(0), operand(1), operand(2), operand(3));
    }
    if (threadIdx.x == 0) lines[row] = line;
    ++row;
  }
};

/// The same function of x, y, z and w, each between `low` and `high`, in double and in float.
#define RULE(low, high, as_double, as_float)                                                 \
  sheet.add(                                                                                 \
      __LINE__, low, high, [](double x, double y, double z, double w) { return as_double; }, \
      [](float x, float y, float z, float w) { return as_float; })

#define LIBRARY(low, high, name, ...) RULE(low, high, name(__VA_ARGS__), name##f(__VA_ARGS__))

#define KERNEL(name)                                      \
  template <typename T>                                   \
  __device__ void name##_rules(Sheet<T>& sheet);          \
  template <typename T>                                   \
  __global__ void name(T* out, const T* in, int* lines) { \
    Sheet<T> sheet{out, in, lines};                       \
    name##_rules(sheet);                                  \
  }                                                       \
  TEST(name) { check_rules(name<double>, name<float>); }  \
  template <typename T>                                   \
  __device__ void name##_rules(Sheet<T>& sheet)

template <typename T>
using Kernel = void (*)(T*, const T*, int*);

/// Between 0 and 1, and exact in float.
template <typename T>
static std::vector<T> fractions(int count, int seed) {
  return tabulate<T>(count,
                     [=](int i) { return (scramble(i + scramble(seed)) % 65536 + 0.5) / 65536; });
}

/// Each result's slope in each of its operands, laid out like the inputs.
static Doubles finite_differences(Kernel<double> kernel) {
  const double step = 1e-7;
  const auto moved = [&](int operand, double distance) {
    Doubles values = fractions<double>(inputs, 1);
    for (int i = 0; i < results; ++i) values[operand * results + i] += distance;
    Buffer<double> out(results), in(values);
    Buffer<int> lines(most_rules);
    kernel<<<1, points>>>(out, in, lines);
    return out.read();
  };
  Doubles slopes;
  for (int operand = 0; operand < operands; ++operand) {
    const Doubles above = moved(operand, step), below = moved(operand, -step);
    for (int i = 0; i < results; ++i) slopes.push_back((above[i] - below[i]) / (2 * step));
  }
  return slopes;
}

template <typename T>
static void check_modes(Kernel<T> kernel, const Doubles& slopes, double tolerance) {
  const std::vector<T> weights = fractions<T>(results, 2), direction = fractions<T>(inputs, 3);
  Buffer<T> out(results), in(fractions<T>(inputs, 1));
  Buffer<T> d_out(weights), d_in(inputs), t_out(results), t_in(direction);
  Buffer<int> lines(most_rules);
  cuvee::backward(kernel, {1, points}, wrt(out.data(), d_out.data()), wrt(in.data(), d_in.data()),
                  lines.data());
  cuvee::tangent(kernel, {1, points}, wrt(out.data(), t_out.data()), wrt(in.data(), t_in.data()),
                 lines.data());
  const std::vector<T> adjoints = d_in.read(), tangents = t_out.read();
  std::vector<int> unreported = lines.read();
  CHECK(unreported[0] != 0);
  const auto compare = [&](int i, const std::string& what, double actual, double expected) {
    int& line = unreported[i / points];
    if (line == 0 || std::abs(actual - expected) <= tolerance * (1 + std::abs(expected))) return;
    check::fail(
        __FILE__, line,
        what + " is " + check::describe(actual) + ", expected " + check::describe(expected));
    line = 0;
  };
  check::context = sizeof(T) == 8 ? "in double" : "in float";
  for (int i = 0; i < results; ++i) {
    double change = 0;
    for (int j = i; j < inputs; j += results) {
      compare(i, std::string("the adjoint of ") + "xyzw"[j / results], adjoints[j],
              weights[i] * slopes[j]);
      change += slopes[j] * direction[j];
    }
    compare(i, "the tangent", tangents[i], change);
  }
}

static void check_rules(Kernel<double> in_double, Kernel<float> in_float) {
  const Doubles slopes = finite_differences(in_double);
  check_modes(in_double, slopes, 1e-6);
  check_modes(in_float, slopes, 3e-4);
}

__device__ float fraction_and_whole(float x) {
  float whole;
  const float fraction = modff(x, &whole);
  return fraction * whole;
}

__device__ double fraction_and_whole(double x) {
  double whole;
  const double fraction = modf(x, &whole);
  return fraction * whole;
}

template <typename T>
__device__ T mantissa(T x) {
  int exponent;
  const T result = frexp(x, &exponent);
  return result * exponent;
}

template <typename T>
__device__ T remainder_of(T x, T y) {
  int quotient;
  return remquo(x, y, &quotient);
}

KERNEL(arithmetic) {
  RULE(-2, 2, x * y - z + -w, x * y - z + -w);
  RULE(0.5, 3, x / y + 1 / z, x / y + 1 / z);
  LIBRARY(-2, 2, fma, x, y, z);
  LIBRARY(-2, 2, fabs, x);
  LIBRARY(-2, 2, copysign, x, y);
  LIBRARY(-2, 2, fmin, x, y);
  LIBRARY(-2, 2, fmax, x, y);
  RULE(-2, 2, min(x, y) * max(z, w) + abs(x), min(x, y) * max(z, w) + abs(x));
  LIBRARY(-2, 2, fdim, x, y);
  LIBRARY(0.5, 2, fmod, 9 * x - 10, y);
  LIBRARY(0.5, 2, remainder, 9 * x - 10, y);
  RULE(0.5, 2, remainder_of(5 * x, y), remainder_of(5 * x, y));
  RULE(-4, 4, fraction_and_whole(x), fraction_and_whole(x));
  RULE(-9, 9, mantissa(x), mantissa(x));
  LIBRARY(-2, 2, nextafter, x, y);
  LIBRARY(-2, 2, ldexp, x, int(threadIdx.x % 5) - 2);
  LIBRARY(-2, 2, scalbn, x, 3);
  LIBRARY(-2, 2, scalbln, x, -1L);
  RULE(-3, 3, x * floor(x) + y * ceil(y), x * floorf(x) + y * ceilf(y));
  RULE(-3, 3, x * trunc(x) + y * round(y), x * truncf(x) + y * roundf(y));
  RULE(-3, 3, x * rint(x) + y * nearbyint(y), x * rintf(x) + y * nearbyintf(y));
  RULE(0.1, 9, x * logb(x) + y * ilogb(y), x * logbf(x) + y * ilogbf(y));
  RULE(-3, 3, x * int(x) + y * lrint(y) + z * llround(z),
       x * int(x) + y * lrintf(y) + z * llroundf(z));
  RULE(-3, 3, signbit(x) || isnan(y) || isinf(z) ? x * y : z,
       signbit(x) || isnan(y) || isinf(z) ? x * y : z);
}

template <typename T>
struct Triple {
  T values[3];
};

KERNEL(powers) {
  LIBRARY(0.1, 4, sqrt, x);
  LIBRARY(0.1, 4, rsqrt, x);
  LIBRARY(-4, -0.1, cbrt, x);
  LIBRARY(-4, -0.1, rcbrt, x);
  LIBRARY(-2, 2, hypot, x, y);
  LIBRARY(0.2, 2, rhypot, x, -y);
  LIBRARY(-2, 2, norm3d, x, y, z);
  LIBRARY(0.2, 2, rnorm3d, x, -y, z);
  LIBRARY(-2, 2, norm4d, x, y, z, w);
  LIBRARY(0.2, 2, rnorm4d, x, y, -z, w);
  LIBRARY(-2, 2, norm, 3, Triple<decltype(x)>{{x, y, z}}.values);
  LIBRARY(0.2, 2, rnorm, 3, Triple<decltype(x)>{{x, y, z}}.values);
  LIBRARY(0.2, 3, pow, x, y - 2);
  RULE(-2, 2, pow(x, 3.0) + pow(2.0, y), powf(x, 3.f) + powf(2.f, y));
  RULE(-2, -0.5, pow(x, int(threadIdx.x % 6) - 2), pow(x, int(threadIdx.x % 6) - 2));
  LIBRARY(-2, 2, exp, x);
  LIBRARY(-2, 2, exp2, x);
  LIBRARY(-2, 1, exp10, x);
  LIBRARY(-2, 2, expm1, x);
  LIBRARY(0.1, 4, log, x);
  LIBRARY(0.1, 4, log2, x);
  LIBRARY(0.1, 4, log10, x);
  LIBRARY(-0.8, 4, log1p, x);
}

/// Mixes the two results of a function like sincos.
#define BOTH_RESULTS(function)   \
  [&] {                          \
    decltype(x) sine, cosine;    \
    function(x, &sine, &cosine); \
    return sine * y + cosine;    \
  }()

KERNEL(angles) {
  LIBRARY(-7, 7, sin, x);
  LIBRARY(-7, 7, cos, x);
  LIBRARY(-1.3, 1.3, tan, x);
  LIBRARY(-2, 2, sinpi, x);
  LIBRARY(-2, 2, cospi, x);
  RULE(-3, 3, BOTH_RESULTS(sincos), BOTH_RESULTS(sincosf));
  RULE(-2, 2, BOTH_RESULTS(sincospi), BOTH_RESULTS(sincospif));
  LIBRARY(-0.9, 0.9, asin, x);
  LIBRARY(-0.9, 0.9, acos, x);
  LIBRARY(-4, 4, atan, x);
  LIBRARY(-4, 4, atan2, x, y);
  LIBRARY(-2, 2, sinh, x);
  LIBRARY(-2, 2, cosh, x);
  LIBRARY(-3, 3, tanh, x);
  LIBRARY(-3, 3, asinh, x);
  LIBRARY(1.1, 4, acosh, x);
  LIBRARY(-0.9, 0.9, atanh, x);
}

KERNEL(special_functions) {
  LIBRARY(-2, 2, erf, x);
  LIBRARY(-2, 2, erfc, x);
  LIBRARY(-1, 4, erfcx, x);
  LIBRARY(-0.9, 0.9, erfinv, x);
  LIBRARY(0.1, 1.9, erfcinv, x);
  LIBRARY(-3, 3, normcdf, x);
  LIBRARY(0.05, 0.95, normcdfinv, x);
  LIBRARY(0.1, 12, lgamma, x);
  LIBRARY(-2.9, -2.1, lgamma, x);
  LIBRARY(0.2, 5, tgamma, x);
  LIBRARY(-0.9, -0.1, tgamma, x);
}

KERNEL(bessel_functions) {
  LIBRARY(-9, 9, j0, x);
  LIBRARY(-9, 9, j1, x);
  LIBRARY(-9, 9, jn, threadIdx.x % 4, x);
  LIBRARY(0.5, 9, y0, x);
  LIBRARY(0.5, 9, y1, x);
  LIBRARY(1, 9, yn, threadIdx.x % 4, x);
  LIBRARY(-3, 3, cyl_bessel_i0, x);
  LIBRARY(-3, 3, cyl_bessel_i1, x);
}

#define ROUNDED(mode)                                                                  \
  RULE(0.5, 2, __dadd_##mode(__dmul_##mode(x, y), __dsub_##mode(z, __drcp_##mode(w))), \
       __fadd_##mode(__fmul_##mode(x, y), __fsub_##mode(z, __frcp_##mode(w))));        \
  RULE(0.5, 2, __fma_##mode(x, __ddiv_##mode(y, z), __dsqrt_##mode(w)),                \
       __fmaf_##mode(x, __fdiv_##mode(y, z), __fsqrt_##mode(w)));                      \
  RULE(0.5, 2, x * y * z + w, __fmaf_ieee_##mode(x, __double2float_##mode(double(y) * z), w))

KERNEL(intrinsics) {
  RULE(-2, 2, exp(x), __expf(x));
  RULE(-2, 1, exp10(x), __exp10f(x));
  RULE(0.1, 4, log(x), __logf(x));
  RULE(0.1, 4, log2(x), __log2f(x));
  RULE(0.1, 4, log10(x), __log10f(x));
  RULE(0.2, 3, pow(x, y), __powf(x, y));
  RULE(-3, 3, sin(x), __sinf(x));
  RULE(-3, 3, cos(x), __cosf(x));
  RULE(-1.3, 1.3, tan(x), __tanf(x));
  RULE(-3, 3, sin(x) * y + cos(x), BOTH_RESULTS(__sincosf));
  RULE(0.5, 3, x / y, __fdividef(x, y));
  RULE(0.5, 3, x / y, fdividef(x, y));
  RULE(0.1, 4, rsqrt(x), __frsqrt_rn(x));
  RULE(-1, 2, fmin(fmax(x, 0.0), 1.0), __saturatef(x));
  ROUNDED(rn);
  ROUNDED(rz);
  ROUNDED(ru);
  ROUNDED(rd);
}

/// Every input is 0, where each of these has a slope although some part of it has none.
__global__ void at_zero(float* out, const float* x) {
  out[0] = x[0] > 0 ? sqrtf(x[0]) : 3 * x[0];
  out[1] = x[1] != 0 ? sinf(x[1]) / x[1] : 1 + x[1];
  out[2] = powf(x[2], 2) + powf(x[2], 1) + powf(x[2], 0);
  out[3] = fmaxf(logf(x[3]), 2 * x[3]);
  out[4] = powf(0, x[4] + 2);
  out[5] = 2 * j1f(x[5]) + 2 * jnf(1, x[5]);
  out[6] = 2 * cyl_bessel_i1f(x[6]);
  out[7] = fmaxf(x[7], x[7]) + fminf(x[7], x[7]);
  out[8] = sqrtf(fmaxf(x[8] - 1, 0));
}

TEST(beside_singular_points) {
  const std::vector<float> slopes = {3, 1, 1, 2, 0, 2, 1, 2, 0};
  const size_t n = slopes.size();
  Buffer<float> out(n), x(n), d_out(n, 1), d_x(n), t_out(n), t_x(n, 1);
  cuvee::backward(at_zero, {1, 1}, wrt(out.data(), d_out.data()), wrt(x.data(), d_x.data()));
  cuvee::tangent(at_zero, {1, 1}, wrt(out.data(), t_out.data()), wrt(x.data(), t_x.data()));
  for (const std::vector<float>& found : {d_x.read(), t_out.read()}) {
    CHECK_EACH(tabulate<float>(n, [&](int i) { return std::round(found[i] * 1e5) / 1e5; }),
               slopes[i]);
  }
}
