// What cannot be differentiated is an error that names the line, never a wrong answer.
#include <cuvee/grad.hpp>

#include "check.cuh"

using cuvee::wrt;

constexpr int n = 32;

/// Checks that `action` throws an error whose message has each of the phrases.
template <typename Action>
static void check_refused(Action action, const std::vector<std::string>& phrases) {
  try {
    action();
    check::fail(__FILE__, __LINE__, "nothing was thrown");
  } catch (const cuvee::Error& error) {
    check::context = error.what();
    for (const std::string& phrase : phrases) {
      if (check::context.find(phrase) != std::string::npos) continue;
      check::fail(__FILE__, __LINE__, "the message lacks " + phrase);
    }
  }
}

static std::string at(int line) { return "gradient_errors.cu:" + std::to_string(line) + ":"; }

/// Both modes must refuse, and touch nothing.
static void check_kernel_refused(void (*kernel)(float*, const float*),
                                 const std::vector<std::string>& phrases) {
  const Buffer<float> out(n, 1), in(n, 2), d_out(n, 3), d_in(n, 4);
  const auto output = wrt(out.data(), d_out.data()), input = wrt(in.data(), d_in.data());
  check_refused([&] { cuvee::backward(kernel, {1, n}, output, input); }, phrases);
  check_refused([&] { cuvee::tangent(kernel, {1, n}, output, input); }, phrases);
  CHECK_EACH(out, 1);
  CHECK_EACH(d_out, 3);
  CHECK_EACH(d_in, 4);
}

constexpr int bits_line = __LINE__ + 2;
__global__ void inverse_root_by_bits(float* out, const float* in) {
  out[threadIdx.x] = __int_as_float(0x5f3759df - (__float_as_int(in[threadIdx.x]) >> 1));
}

TEST(arithmetic_on_the_bits_of_a_float) {
  check_kernel_refused(inverse_root_by_bits, {at(bits_line), "stop_gradient"});
}

TEST(the_same_arithmetic_on_a_constant_is_allowed) {
  const Buffer<float> out(n), in(n, 2), d_out(n, 3);
  cuvee::backward(inverse_root_by_bits, {1, n}, wrt(out.data(), d_out.data()), in.data());
  CHECK_EACH(d_out, 0);
}

__device__ float branching(float x, int depth) {
  return depth < 2 ? x : branching(x + 1, depth - 1) * branching(x, depth - 2) + x;
}

__global__ void recursive(float* out, const float* in) {
  out[threadIdx.x] = branching(in[threadIdx.x], threadIdx.x % 5);
}

TEST(recursion) { check_kernel_refused(recursive, {"gradient_errors.cu:", "branching"}); }

constexpr int maximum_line = __LINE__ + 2;
__global__ void largest(float* out, const float* in) {
  atomicMax(reinterpret_cast<int*>(out), __float_as_int(in[threadIdx.x]));
}

constexpr int exchange_line = __LINE__ + 1;
__global__ void exchange(float* out, const float* in) { atomicExch(out, in[threadIdx.x]); }

TEST(atomics_other_than_addition) {
  check_kernel_refused(largest, {at(maximum_line), "atomicAdd"});
  check_kernel_refused(exchange, {at(exchange_line), "atomicAdd"});
}

constexpr int result_line = __LINE__ + 2;
__global__ void running_total(float* out, const float* in) {
  if (threadIdx.x > 0) out[threadIdx.x] = atomicAdd(out, in[threadIdx.x]);
}

TEST(the_result_of_an_atomic) { check_kernel_refused(running_total, {at(result_line), "order"}); }

constexpr int scratch_line = __LINE__ + 2;
__global__ void through_scratch(float* out, const float* in, float* scratch) {
  scratch[threadIdx.x] = in[threadIdx.x] * in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = scratch[n - 1 - threadIdx.x];
}

TEST(memory_with_no_shadow_that_is_read_again) {
  const Buffer<float> out(n), in(n, 2), scratch(n), d_out(n, 3), d_in(n), d_scratch(n);
  const auto output = wrt(out.data(), d_out.data()), input = wrt(in.data(), d_in.data());
  check_refused([&] { cuvee::backward(through_scratch, {1, n}, output, input, scratch.data()); },
                {at(scratch_line), at(scratch_line + 2), "wrt"});
  cuvee::backward(through_scratch, {1, n}, output, input, wrt(scratch.data(), d_scratch.data()));
  CHECK_EACH(d_in, 12);
}

__global__ void square(float* x) { x[threadIdx.x] *= x[threadIdx.x]; }

TEST(a_launch_shape_that_no_device_accepts) {
  const Buffer<float> x(n, 2), d_x(n, 1);
  check_refused([&] { cuvee::backward(square, {1, 2048}, wrt(x.data(), d_x.data())); }, {});
  cudaGetLastError();
  CHECK_EACH(d_x, 1);
}

/// Records `middle` between two launches. The error may come from recording or from `backward`.
template <typename Step>
static void check_tape_refused(Step middle, const std::vector<std::string>& phrases) {
  const Buffer<float> x(n, 2), y(n);
  check_refused(
      [&] {
        cuvee::Tape tape;
        tape.record([&] {
          square<<<1, n>>>(x);
          middle(y.data(), x.data());
          square<<<1, n>>>(y);
        });
        tape.backward(y.data());
      },
      phrases);
}

TEST(an_opaque_call_under_a_tape) {
  check_tape_refused([](float* to, float* from) { cudaMemcpyPeer(to, 0, from, 0, 16); },
                     {"gradient_errors.cu:", "cudaMemcpyPeer"});
}

TEST(a_round_trip_through_the_host_under_a_tape) {
  check_tape_refused(
      [](float* to, float* from) {
        float host[n];
        cudaMemcpy(host, from, sizeof host, cudaMemcpyDeviceToHost);
        cudaMemcpy(to, host, sizeof host, cudaMemcpyHostToDevice);
      },
      {"gradient_errors.cu:", "host"});
}

TEST(a_kernel_with_no_derivative_under_a_tape) {
  check_tape_refused([](float* to, float* from) { inverse_root_by_bits<<<1, n>>>(to, from); },
                     {at(bits_line)});
}

constexpr int bytes_line = __LINE__ + 1;
__global__ void copy_bytes(char* to, const char* from) { to[threadIdx.x] = from[threadIdx.x]; }

TEST(floats_copied_as_bytes_under_a_tape) {
  const Buffer<float> x(n, 2), y(n);
  cuvee::Tape tape;
  tape.record([&] {
    copy_bytes<<<1, n * sizeof(float)>>>(reinterpret_cast<char*>(y.data()),
                                         reinterpret_cast<char*>(x.data()));
    square<<<1, n>>>(y);
  });
  check_refused([&] { tape.backward(y.data()); }, {at(bytes_line), "pieces"});
}

__global__ void scaled_square(float* y, const float* x, float scale) { *y = scale * *x * *x; }

TEST(the_host_writing_managed_memory_under_a_tape) {
  float *x = nullptr, *y = nullptr;
  CHECK_OK(cudaMallocManaged(&x, sizeof *x));
  CHECK_OK(cudaMallocManaged(&y, sizeof *y));
  const auto step = [&](float* to, float* from) {
    scaled_square<<<1, 1>>>(to, from, 2);
    CHECK_OK(cudaDeviceSynchronize());
  };
  cuvee::Tape tape;
  const auto between = [&] {
    step(x, x);
    *y = *x + 1;
    step(y, y);
  };
  check_refused([&] { tape.record(between); }, {"managed"});
  tape.record([&] { step(y, x); });
  *x = 5;
  check_refused([&] { tape.backward(y); }, {"managed"});

  // Writing before the first step, and reading at any time, are harmless.
  cuvee::Tape allowed;
  allowed.record([&] {
    *x = 3;
    step(y, x);
    CHECK_EQ(*y, 18);
    step(y, y);
  });
  *y = 0;
  allowed.backward(y);
  float slope = 0;
  CHECK_OK(cudaMemcpy(&slope, allowed.grad(x), sizeof slope, cudaMemcpyDefault));
  CHECK_EQ(slope, 32 * 27);
  CHECK_OK(cudaFree(x));
  CHECK_OK(cudaFree(y));
}

struct Scaled {
  float* values;
  float scale;
};

__global__ void scale_by(Scaled in, float2 more) { *in.values *= in.scale * more.x; }

TEST(twins_that_could_lose_the_derivative_of_a_field) {
  const Buffer<float> x(1, 2), d_x(1, 1);
  const float2 more = {2, 3};
  const auto paired = wrt(Scaled{x, 3}, Scaled{d_x, 1});
  check_refused([&] { cuvee::tangent(scale_by, {1, 1}, paired, more); }, {"parameter 1"});
  check_refused([&] { cuvee::backward(scale_by, {1, 1}, paired, wrt(more, more)); },
                {"parameter 2", "device address"});
}

TEST(an_exception_ends_the_recording) {
  const Buffer<float> x(n, 3);
  cuvee::Tape abandoned, tape;
  check_refused([&] { abandoned.record([] { throw cuvee::Error("the user's own"); }); },
                {"the user's own"});
  tape.record([&] { square<<<1, n>>>(x); });
  tape.backward(x.data());
  float slope = 0;
  CHECK_OK(cudaMemcpy(&slope, tape.grad(x.data()), sizeof slope, cudaMemcpyDefault));
  CHECK_EQ(slope, 6);
}
