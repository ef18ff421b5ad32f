// What the gradient examples share: arrays that host and device both see, and the Adam optimiser.
#pragma once

#include <cmath>
#include <cuvee/error.hpp>
#include <memory>

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw cuvee::Error(cudaGetErrorString(status));
}

// Waits for the device, after which the host may read what kernels wrote.
inline void finish() {
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
}

struct Free {
  void operator()(void* pointer) const { cudaFree(pointer); }
};

template <class T>
using Managed = std::unique_ptr<T[], Free>;

template <class T>
Managed<T> zeros(int count) {
  T* data = nullptr;
  check(cudaMallocManaged(&data, count * sizeof(T)));
  check(cudaMemset(data, 0, count * sizeof(T)));
  finish();
  return Managed<T>(data);
}

__global__ void adam_step(float* values, const float* gradient, float2* moments, int count,
                          float rate, int step) {
  constexpr float mean_decay = 0.8f, square_decay = 0.9f;
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const float mean = mean_decay * moments[i].x + (1 - mean_decay) * gradient[i];
  const float square = square_decay * moments[i].y + (1 - square_decay) * gradient[i] * gradient[i];
  moments[i] = {mean, square};
  const float typical = sqrtf(square / (1 - powf(square_decay, step)));
  values[i] -= rate * mean / (1 - powf(mean_decay, step)) / (typical + 1e-12f);
}

// Minimises over `count` values of `T`, which is `float` or a struct of floats.
template <class T>
class Adam {
 public:
  Adam(T* values, int count)
      : values_(reinterpret_cast<float*>(values)),
        floats_(count * sizeof(T) / sizeof(*values_)),
        moments_(zeros<float2>(floats_)) {}

  void step(const T* gradient, float rate) {
    adam_step<<<(floats_ + 127) / 128, 128>>>(values_, reinterpret_cast<const float*>(gradient),
                                              moments_.get(), floats_, rate, ++steps_);
    finish();
  }

 private:
  float* values_;
  int floats_;
  Managed<float2> moments_;
  int steps_ = 0;
};
