// Derivatives through narrow floats, vectors, structs and C++, and derivatives of the user's own.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <cuvee/grad.hpp>

#include "check.cuh"

using cuvee::wrt;
using Floats = std::vector<float>;

constexpr int n = 40;

/// Whole numbers so small that every result here is exact, even in bfloat16.
static float x_at(int i) { return int(scramble(i) % 7) - 3; }
static float weight_at(int i) { return 1 + scramble(i + 1000) % 3; }

/// Checks both modes of `out[i] = f(in[i])` against f's slope. An element is one or more `Real`s.
template <typename Real, typename Element, typename Slope, typename... Rest>
static void check_slope(void (*kernel)(Element*, const Element*, Rest...), Slope slope,
                        std::type_identity_t<Rest>... rest) {
  const int count = n * int(sizeof(Element)) / int(sizeof(Real));
  const std::vector<Real> zeros(count, Real(0.f)), weights = tabulate<Real>(count, weight_at);
  const Buffer<Real> out(zeros), in(tabulate<Real>(count, x_at));
  const Buffer<Real> d_out(weights), d_in(zeros), t_out(zeros), t_in(weights);
  const auto pair = [](Real* values, Real* shadow) {
    return wrt(reinterpret_cast<Element*>(values), reinterpret_cast<Element*>(shadow));
  };
  const auto floats = [](const std::vector<Real>& values) {
    return Floats(values.begin(), values.end());
  };
  cuvee::backward(kernel, {1, n}, pair(out, d_out), pair(in, d_in), rest...);
  CHECK_EACH(floats(d_in.read()), weight_at(i) * slope(x_at(i)));
  CHECK_EACH(floats(d_out.read()), 0);
  cuvee::tangent(kernel, {1, n}, pair(out, t_out), pair(in, t_in), rest...);
  CHECK_EACH(floats(t_out.read()), weight_at(i) * slope(x_at(i)));
}

template <typename T>
__global__ void cubic(T* out, const T* in) {
  const T x = in[threadIdx.x];
  out[threadIdx.x] = __hfma(x * x, x, -x) - __habs(x * x + x * x);
}

static float cubic_slope(float x) { return 3 * x * x - 1 - 4 * x; }

TEST(half_arithmetic) { check_slope<__half>(cubic<__half>, cubic_slope); }
TEST(bfloat16_arithmetic) { check_slope<__nv_bfloat16>(cubic<__nv_bfloat16>, cubic_slope); }

template <typename T>
__global__ void paired_cubic(T* out, const T* in) {
  const T x = in[threadIdx.x], swapped = __lowhigh2highlow(x);
  const T square = __lowhigh2highlow(__hmul2(swapped, swapped));
  out[threadIdx.x] = __hsub2(__hfma2(square, x, __hneg2(x)), __hadd2(square, square));
}

TEST(half_pairs) { check_slope<__half>(paired_cubic<__half2>, cubic_slope); }
TEST(bfloat16_pairs) { check_slope<__nv_bfloat16>(paired_cubic<__nv_bfloat162>, cubic_slope); }

__global__ void through_other_widths(__half* out, const __half* in) {
  const float x = __half2float(in[threadIdx.x]);
  const double narrowed = __bfloat162float(__float2bfloat16(x));
  out[threadIdx.x] = __float2half(float(narrowed * narrowed) * x);
}

TEST(conversions) {
  check_slope<__half>(through_other_widths, [](float x) { return 3 * x * x; });
}

__global__ void share_a_half(float* out, const __half* in) {
  out[threadIdx.x] = __half2float(in[threadIdx.x % 3]);
}

TEST(many_threads_add_to_neighbouring_halves) {
  const Buffer<float> out(n), d_out(n, 1);
  const Buffer<__half> in(3, __half(1.f)), d_in(3, __half(0.f));
  cuvee::backward(share_a_half, {1, n}, wrt(out.data(), d_out.data()), wrt(in.data(), d_in.data()));
  const std::vector<__half> sums = d_in.read();
  CHECK_EACH(Floats(sums.begin(), sums.end()), i == 0 ? 14 : 13);
}

__global__ void square_vectors(float4* out, const float4* in) {
  const float4 v = in[threadIdx.x];
  out[threadIdx.x] = make_float4(v.x * v.x, v.y * v.y, v.z * v.z, v.w * v.w);
}

template <typename T>
__global__ void copy(T* out, const T* in) {
  out[threadIdx.x] = in[threadIdx.x];
}

TEST(vectors) {
  check_slope<float>(square_vectors, [](float x) { return 2 * x; });
  check_slope<float>(copy<float3>, [](float) { return 1; });
  check_slope<double>(copy<double2>, [](float) { return 1; });
}

__global__ void through_integers(float2* out, const float2* in) {
  __shared__ int4 staged[n];
  const auto bits = reinterpret_cast<const unsigned long long*>(in)[threadIdx.x];
  float2 v;
  memcpy(&v, &bits, sizeof v);
  staged[threadIdx.x] = make_int4(__float_as_int(v.x), 7, __float_as_int(v.y * v.y), 9);
  __syncthreads();
  const float x = __int_as_float(staged[threadIdx.x].x);
  out[threadIdx.x] = make_float2(x * x, __int_as_float(staged[threadIdx.x].z));
}

TEST(floats_in_integer_registers) {
  check_slope<float>(through_integers, [](float x) { return 2 * x; });
}

struct alignas(8) Particle {
  float position;
  int kind;
  double mass;
  short flags[2];
  float speed;
};

__global__ void advance(Particle* out, const Particle* in) {
  Particle particle = in[threadIdx.x];
  if (particle.kind % 2) particle.position += particle.speed * particle.mass;
  out[n - 1 - threadIdx.x] = particle;
}

/// Runs backward with every adjoint of the output 1, and returns the input's.
static std::vector<Particle> particle_adjoints(void (*kernel)(Particle*, const Particle*)) {
  const Buffer<Particle> in(
      tabulate<Particle>(n, [](int i) { return Particle{1, i, x_at(i), {2, 3}, weight_at(i)}; }));
  const Buffer<Particle> out(n), d_out(n, {1, 11, 1, {12, 13}, 1}),
      d_in(n, {0, 21, 0, {22, 23}, 0});
  cuvee::backward(kernel, {1, n}, wrt(out.data(), d_out.data()), wrt(in.data(), d_in.data()));
  for (const Particle& left : d_out.read()) {
    CHECK(left.position == 0 && left.mass == 0 && left.speed == 0);
    CHECK(left.kind == 11 && left.flags[0] == 12 && left.flags[1] == 13);
  }
  for (const Particle& found : d_in.read()) {
    CHECK(found.kind == 21 && found.flags[0] == 22 && found.flags[1] == 23);
  }
  return d_in.read();
}

TEST(structs_with_integer_fields) {
  const std::vector<Particle> adjoints = particle_adjoints(advance);
  for (int i = 0; i < n; ++i) {
    CHECK_EQ(adjoints[i].position, 1);
    CHECK_EQ(adjoints[i].mass, 1 + i % 2 * weight_at(i));
    CHECK_EQ(adjoints[i].speed, 1 + i % 2 * x_at(i));
  }
}

TEST(structs_that_are_only_copied) {
  for (const Particle& adjoint : particle_adjoints(copy<Particle>)) {
    CHECK(adjoint.position == 1 && adjoint.mass == 1 && adjoint.speed == 1);
  }
}

struct Layer {
  int size;
  float* out;
  const float* in;
  const float* gains;
};

__global__ void apply_layer(Layer layer) {
  const int i = threadIdx.x;
  if (i < layer.size) layer.out[i] = layer.in[i] * layer.in[i] * layer.gains[i % 2];
}

TEST(pointers_inside_a_struct) {
  const Buffer<float> out(n), in(tabulate<float>(n, x_at)), gains(Floats{2, 5});
  const Buffer<float> d_out(n, 1), d_in(n), d_gains(2);
  cuvee::backward(apply_layer, {1, 64},
                  wrt(Layer{n, out, in, gains}, Layer{0, d_out, d_in, d_gains}));
  CHECK_EACH(d_in, 2 * x_at(i) * (i % 2 ? 5 : 2));
  CHECK_EACH(d_gains, sum_over(0, n, [&](int j) { return j % 2 == i ? x_at(j) * x_at(j) : 0; }));
}

template <typename T>
struct Complex {
  T real, imaginary;

  __device__ Complex operator*(const Complex& other) const {
    return {real * other.real - imaginary * other.imaginary,
            real * other.imaginary + imaginary * other.real};
  }
};

template <int exponent, typename T>
__device__ T power(const T& base) {
  if constexpr (exponent == 1) {
    return base;
  } else {
    return base * power<exponent - 1>(base);
  }
}

__global__ void with_templates(float* out, const float* in) {
  float total = 0;
  const auto add = [&total](auto... terms) { ((total += terms), ...); };
  const float x = in[threadIdx.x];
  const auto [real, imaginary] = power<3>(Complex<float>{x, 1});
  add(real, imaginary, [x](int times) { return times * x; }(5));
  out[threadIdx.x] = total;
}

TEST(templates_lambdas_and_operators) {
  check_slope<float>(with_templates, [](float x) { return 3 * x * x - 3 + 6 * x + 5; });
}

template <typename... Inputs>
__global__ void product_of(float* out, const Inputs*... inputs) {
  out[threadIdx.x] = (inputs[threadIdx.x] * ...);
}

TEST(packs) {
  const Buffer<float> out(n), a(tabulate<float>(n, x_at)), d_out(n, 1), d_a(n);
  const Buffer<double> b(tabulate<double>(n, weight_at)), d_b(n);
  const Buffer<int> c(n, 3);
  cuvee::backward(product_of<float, double, int>, {1, n}, wrt(out.data(), d_out.data()),
                  wrt(a.data(), d_a.data()), wrt(b.data(), d_b.data()), c.data());
  CHECK_EACH(d_a, 3 * weight_at(i));
  CHECK_EACH(d_b, 3 * x_at(i));
}

template <typename T>
__global__ void partly_stopped(T* out, const T* in) {
  const T x = in[threadIdx.x];
  out[threadIdx.x] = x * cuvee::stop_gradient(x * x);
}

TEST(stop_gradient) {
  check_slope<float>(partly_stopped<float>, [](float x) { return x * x; });
  check_slope<double>(partly_stopped<double>, [](float x) { return x * x; });
}

/// The square comes from bits, which have no derivative, and the slopes are deliberately not its
/// own.
__global__ void own_rule(float* out, const float* in) {
  const float x = in[threadIdx.x];
  const float square = __uint_as_float(__float_as_uint(x * x) & ~1u);
  out[threadIdx.x] = x * cuvee::with_derivative(square, x, 5 * x, 2 * x, 7.f);
}

TEST(with_derivative) {
  check_slope<float>(own_rule, [](float x) { return x * x + x * (5 * x + 14); });
}

TEST(own_rules_leave_values_alone_and_check_gradient_sees_a_wrong_one) {
  const Buffer<float> out(n), in(tabulate<float>(n, x_at)), d_in(n);
  own_rule<<<1, n>>>(out, in);
  CHECK_EACH(out, std::pow(x_at(i), 3));
  partly_stopped<float><<<1, n>>>(out, in);
  CHECK_EACH(out, std::pow(x_at(i), 3));
  const cuvee::GradientCheck found = cuvee::check_gradient(
      partly_stopped<float>, {1, n}, wrt(in.data(), d_in.data()), wrt(in.data(), d_in.data()));
  CHECK(found.error > 0.1);
  CHECK(std::abs(found.backward / found.tangent - 1) < 1e-3);
  CHECK(std::abs(found.finite_difference / found.tangent - 3) < 0.1);
}

__global__ void rounded_by_constants(float* out, const float* in) {
  const float x = in[threadIdx.x], y = 1.3f * x;
  out[threadIdx.x] =
      x * (((y + 12582912.f) - 12582912.f) + __fsub_rn(__fmaf_rn(x, 1.3f, 12582912.f), 12582912.f) +
           float((y + 6755399441055744.) - 6755399441055744.) +
           ((y + copysignf(8388608.f, y)) - copysignf(8388608.f, y))) +
      ((x + 1024.f) - 1024.f);
}

TEST(rounding_by_a_large_constant_has_no_slope) {
  check_slope<float>(rounded_by_constants, [](float x) { return 4 * std::rint(1.3f * x) + 1; });
}

template <typename T, typename Function>
__global__ void apply(T* out, const T* in, Function function) {
  out[threadIdx.x] = function(in[threadIdx.x]);
}

/// For functions whose slopes are not exact in a narrow type. Zero is among the points.
template <typename Real, typename T, typename Function>
static void check_narrow_function(Function function, double (*exact)(double), double first) {
  const int count = int(n * sizeof(T)) / int(sizeof(Real));
  const auto at = [&](int i) { return first + i % 24 / 8.; };
  const Buffer<Real> out(count), in(tabulate<Real>(count, at));
  const Buffer<Real> d_out(count, Real(1.f)), d_in(count);
  const auto as_elements = [](Real* values) { return reinterpret_cast<T*>(values); };
  cuvee::backward(apply<T, Function>, {1, n}, wrt(as_elements(out), as_elements(d_out)),
                  wrt(as_elements(in), as_elements(d_in)), function);
  const std::vector<Real> slopes = d_in.read();
  for (int i = 0; i < count; ++i) {
    const double slope = (exact(at(i) + 1e-6) - exact(at(i) - 1e-6)) / 2e-6;
    CHECK(std::abs(float(slopes[i]) - slope) < 0.01 * (1 + std::abs(slope)));
  }
}

#define CHECK_NARROW(name, first)                                                                  \
  check::context = #name;                                                                          \
  check_narrow_function<__half, __half>([] __device__(__half x) { return h##name(x); }, std::name, \
                                        first);                                                    \
  check_narrow_function<__half, __half2>([] __device__(__half2 x) { return h2##name(x); },         \
                                         std::name, first);                                        \
  check_narrow_function<__nv_bfloat16, __nv_bfloat16>(                                             \
      [] __device__(__nv_bfloat16 x) { return h##name(x); }, std::name, first)

TEST(the_narrow_maths_library) {
  CHECK_NARROW(sin, -1);
  CHECK_NARROW(cos, -1);
  CHECK_NARROW(exp, -1);
  CHECK_NARROW(exp2, -1);
  CHECK_NARROW(tanh, -1);
  CHECK_NARROW(log, 0.5);
  CHECK_NARROW(log10, 0.5);
  CHECK_NARROW(sqrt, 0.5);
}

template <typename T>
__global__ void square_of_neighbour(T* out, const T* in) {
  const unsigned lanes = threadIdx.x < 32 ? ~0U : (1U << (n - 32)) - 1;
  const T other = __shfl_xor_sync(lanes, in[threadIdx.x], 1);
  out[threadIdx.x] = __shfl_xor_sync(lanes, other * other, 1);
}

TEST(shuffles_of_narrow_types) {
  const auto slope = [](float x) { return 2 * x; };
  check_slope<__half>(square_of_neighbour<__half>, slope);
  check_slope<__half>(square_of_neighbour<__half2>, slope);
  check_slope<__nv_bfloat16>(square_of_neighbour<__nv_bfloat16>, slope);
}

struct Curve {
  int terms;
  float weights[3];
  double scale;
};

__global__ void evaluate_curve(float* out, Curve curve) {
  out[global_index()] = curve.scale * curve.weights[global_index() % curve.terms];
}

TEST(floating_fields_of_a_struct_by_value) {
  const Curve curve = {3, {2, 3, 4}, 5};
  const Buffer<float> out(2 * n), shadow(2 * n);
  const auto output = wrt(out.data(), shadow.data());
  cuvee::tangent(evaluate_curve, {2, n}, output, wrt(curve, Curve{0, {1, 0, 4}, 7}));
  CHECK_EACH(shadow, (Floats{19, 21, 48}[i % 3]));

  const Buffer<float> ones(2 * n, 1);
  const Buffer<Curve> d_curve(1, Curve{9});
  const auto input = wrt(curve, d_curve.data());
  cuvee::backward(evaluate_curve, {2, n}, wrt(out.data(), ones.data()), input);
  const Curve found = d_curve.read()[0];
  CHECK_EACH(Floats(found.weights, found.weights + 3), i < 2 ? 5 * 27 : 5 * 26);
  CHECK_EQ(found.scale, 27 * 2 + 27 * 3 + 26 * 4);
  CHECK_EQ(found.terms, 9);
  CHECK(cuvee::check_gradient(evaluate_curve, {2, n}, output, input).error < 1e-3);
}

__global__ void change_parameter(float* out, const float* in, Curve curve) {
  const float x = in[threadIdx.x];
  curve.weights[threadIdx.x % 3] = x * x;
  out[threadIdx.x] = curve.weights[threadIdx.x % curve.terms];
}

TEST(a_struct_parameter_as_room_to_work_in) {
  check_slope<float>(change_parameter, [](float x) { return 2 * x; }, Curve{3});
}

__global__ void clear_by_bytes(float* values, int bytes) {
  for (int at = threadIdx.x; at < bytes; at += n) reinterpret_cast<char*>(values)[at] = 0;
}

TEST(bytes_that_overwrite_floats) {
  const Buffer<float> values(n, 2), d_values(n, 1.1f), t_values(n, 1.1f);
  cuvee::backward(clear_by_bytes, {1, n}, wrt(values.data(), d_values.data()), 60);
  CHECK_EACH(d_values, i < 15 ? 0 : 1.1f);
  cuvee::tangent(clear_by_bytes, {1, n}, wrt(values.data(), t_values.data()), 60);
  CHECK_EACH(t_values, i < 15 ? 0 : 1.1f);
}
