// Half and bfloat16 from NVIDIA's headers: the device's instructions against the host's emulation.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>

#include "check.cuh"

constexpr int count = 1024;

template <typename Function>
__global__ void apply(const float* in, float* out, Function function) {
  const int i = global_index();
  out[i] = function(in[i], in[count + i], in[2 * count + i]);
}

template <typename Device, typename Host>
void compare(Device device, Host host) {
  auto in = tabulate<float>(3 * count, [](int i) {
    return std::ldexp(static_cast<int32_t>(scramble(i)), static_cast<int>(scramble(~i) % 44) - 56);
  });
  in[0] = INFINITY;
  in[1] = NAN;
  in[2] = 65520;
  Buffer<float> input(in), out(count);
  apply<<<count / 128, 128>>>(input, out, device);
  CHECK_EACH(out, host(in[i], in[count + i], in[2 * count + i]));
}

#define FUNCTION(where, ...) \
  [] where(float a, float b, float c) { return static_cast<float>(__VA_ARGS__); }
#define CHECK_AGAINST(device, host) \
  check::context = #device;         \
  compare(FUNCTION(__device__, device), FUNCTION(, host))
#define CHECK_SAME(...) CHECK_AGAINST((__VA_ARGS__), (__VA_ARGS__))

using Bfloat = __nv_bfloat16;

TEST(conversions) {
  CHECK_SAME(__float2half(a));
  CHECK_SAME(__float2half_rz(a));
  CHECK_SAME(__float2half_rd(a));
  CHECK_SAME(__double2half(double{a} + double{b} * 1e-9));
  CHECK_SAME(__float2bfloat16(a));
  CHECK_SAME(__float2bfloat16_ru(a));
  CHECK_SAME(__half2int_rz(__half(a)));
  CHECK_SAME(__int2half_ru(static_cast<int>(b)));
  CHECK_SAME(__high2float(__floats2half2_rn(a, b)));
}

TEST(arithmetic) {
  CHECK_SAME(__half(a) + __half(b) - __half(c));
  CHECK_SAME(__hmul_rn(__half(a), __half(b)));
  CHECK_SAME(__hmax(__habs(__half(a)), -__half(b)));
  CHECK_SAME(__hadd_sat(__half(a), __half(b)));
  CHECK_SAME(Bfloat(a) * Bfloat(b));
  CHECK_SAME(Bfloat(a) - Bfloat(b));
  CHECK_AGAINST(__hfma(__half(a), __half(b), __half(c)),
                __double2half(double{__half2float(a)} * __half2float(b) + __half2float(c)));
  CHECK_AGAINST(hfloor(__half(a)), std::floor(__half2float(a)));
}

TEST(pairs_and_comparisons) {
  CHECK_SAME(__low2float(__hsub2(__floats2half2_rn(a, b), __floats2half2_rn(c, a))));
  CHECK_SAME(__high2float(__hmul2(__floats2bfloat162_rn(a, b), __floats2bfloat162_rn(c, a))));
  CHECK_SAME(__high2float(__hlt2(__floats2half2_rn(a, b), __floats2half2_rn(c, a))));
  CHECK_SAME((__half(a) >= __half(b)) + 2 * (Bfloat(a) != Bfloat(c)) + 4 * __hisnan(__half(a)));
}

__global__ void accumulate(__half* single, __half2* pair, Bfloat* brain) {
  atomicAdd(single, __shfl_xor_sync(~0u, __half(threadIdx.x % 2), 1));
  atomicAdd(pair, __floats2half2_rn(1, -2));
  atomicAdd(brain, Bfloat(1));
}

TEST(atomics_and_shuffles) {
  Buffer<__half> halves(4, __half(0));
  Buffer<Bfloat> brain(2, Bfloat(0));
  accumulate<<<2, 64>>>(halves, reinterpret_cast<__half2*>(halves.data() + 2), brain);
  CHECK_EQ(float(halves.read()[0]), 64);
  CHECK_EQ(float(halves.read()[2]), 128);
  CHECK_EQ(float(halves.read()[3]), -256);
  CHECK_EQ(float(brain.read()[0]), 128);
}
