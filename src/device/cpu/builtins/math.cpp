// The GPU's special-function instructions, and the few functions of libdevice whose way of using
// them is slow on a CPU. The rest of the maths library is libdevice's own, vectorised.
#include "primitives.hpp"

namespace {

/// Coefficients go from the highest power down.
template <class... Rest>
float polynomial(float x, float sum, Rest... rest) {
  ((sum = __builtin_fmaf(sum, x, rest)), ...);
  return sum;
}

/// NaN stays NaN.
float clamp(float value, float low, float high) {
  value = value < low ? low : value;
  return value > high ? high : value;
}

/// e to the power `x`, for |x| up to ln(2) / 2.
float exp_near_zero(float x) {
  return polynomial(x, 1.3836845e-3F, 8.3748158e-3F, 4.1668225e-2F, 0.16666420F, 0.49999994F, 1.0F,
                    1.0F);
}

/// sin(x + quarter_turns * pi / 2). Beyond its limit, three parts of pi are not enough.
constexpr float reduction_limit = 100000;
float shifted_sine(float x, Word quarter_turns) {
  constexpr float rounder = 0x1.8p23F;  // Adding it leaves a whole number in the low bits.
  const float shifted = __builtin_fmaf(x, 0.63661977F, rounder);
  const float turns = shifted - rounder;
  float rest = __builtin_fmaf(turns, -0x1.921fb6p0F, x);
  rest = __builtin_fmaf(turns, 0x1.777a5cp-25F, rest);
  rest = __builtin_fmaf(turns, 0x1.ee59dap-50F, rest);
  const float square = rest * rest;
  const float sine = __builtin_fmaf(
      rest * square, polynomial(square, -1.9515296e-4F, 8.3321609e-3F, -0.16666655F), rest);
  const float cosine =
      polynomial(square, 2.4433157e-5F, -1.3887316e-3F, 4.1666646e-2F, -0.5F, 1.0F);
  const Word quadrant = bits_as<Word>(shifted) + quarter_turns;
  return bits_as<float>(bits_as<Word>(quadrant & 1 ? cosine : sine) ^ (quadrant & 2) << 30);
}

float sine(float x) { return x == 0 ? x : shifted_sine(x, 0); }

/// a + b with its last bit set if it is inexact, so that rounding it to float rounds only once.
double sum_rounded_to_odd(double a, double b) {
  const double sum = a + b;
  const double b_part = sum - a;
  const double error = (a - (sum - b_part)) + (b - b_part);
  if (!(error < 0 || error > 0)) return sum;
  return bits_as<double>((bits_as<Wide>(sum) - ((error < 0) != (sum < 0))) | 1);
}

}  // namespace

extern "C" {

float __nv_expf(float x) {
  x = clamp(x, -110, 90);
  const float exponent = __builtin_roundevenf(x * 1.44269504F);
  const float rest = __builtin_fmaf(exponent, -0x1.62e43p-1F, x);
  return cuvee_scale(exp_near_zero(__builtin_fmaf(exponent, 0x1.05c61p-29F, rest)), exponent);
}

float nvvm_ex2_approx(float x) {
  x = clamp(x, -160, 130);
  const float exponent = __builtin_roundevenf(x);
  return cuvee_scale(exp_near_zero((x - exponent) * 0.69314718F), exponent);
}

float __nv_sinf(float x) {
  return __builtin_fabsf(x) > reduction_limit ? cuvee_exact_sinf(x) : sine(x);
}
float __nv_cosf(float x) {
  return __builtin_fabsf(x) > reduction_limit ? cuvee_exact_cosf(x) : shifted_sine(x, 1);
}
void __nv_sincosf(float x, float* sine, float* cosine) {
  *sine = __nv_sinf(x);
  *cosine = __nv_cosf(x);
}
float nvvm_sin_approx(float x) { return __nv_sinf(x); }
float nvvm_cos_approx(float x) { return __nv_cosf(x); }

float nvvm_lg2_approx(float x) {
  const bool tiny = x < 0x1p-126F;
  const int bits = bits_as<int>(tiny ? x * 0x1p32F : x);
  const int exponent = (bits - bits_as<int>(0.70710678F)) >> 23;
  const float mantissa = bits_as<float>(bits - (exponent << 23));
  const float ratio = (mantissa - 1) / (mantissa + 1);
  const float series =
      polynomial(ratio * ratio, 0.43425594F, 0.57658454F, 0.96180076F, 2.88539007F);
  const float result = __builtin_fmaf(ratio, series, float(tiny ? exponent - 32 : exponent));
  if (x > 0) return x < __builtin_inff() ? result : x;
  return x == 0 ? -__builtin_inff() : __builtin_nanf("");
}

float __nv_tanhf(float x);
float __nv_fast_tanhf(float x) { return __nv_tanhf(x); }
float __nv_half2float(unsigned short bits) { return bits_as<_Float16>(bits); }
float __nv_roundf(float x) { return __builtin_roundf(x); }
double __nv_round(double x) { return __builtin_round(x); }

float nvvm_rsqrt_approx_f(float x) { return cuvee_rsqrt(x); }
double nvvm_rsqrt_approx_d(double x) { return 1 / __builtin_sqrt(x); }
float nvvm_sqrt_approx_f(float x) { return __builtin_sqrtf(x); }
float nvvm_rcp_approx_f(float x) { return 1 / x; }
double nvvm_rcp_approx_d(double x) { return 1 / x; }
float nvvm_div_approx_f(float a, float b) { return a / b; }
float nvvm_saturate_f(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }
double nvvm_saturate_d(double x) { return x > 0 ? (x < 1 ? x : 1) : 0; }

/// For libdevice's directed sums of floats. A zero that comes from cancelling is -0 only downwards.
double cuvee_wide_fma(float a, float b, float c, bool downwards) {
  const double product = double{a} * b;
  return downwards ? -sum_rounded_to_odd(-product, -double{c}) : sum_rounded_to_odd(product, c);
}
}
