// The all-pairs sum that the three n-body workloads share.
#pragma once

#include <cmath>
#include <vector>

namespace bench::openmp {

// Calls `finish(i, x, y, z)` with each body's acceleration. The strides are in floats.
template <class Finish>
void gravity(const float* position, int position_stride, const float* mass, int mass_stride, int n,
             Finish finish) {
  std::vector<float> x(n), y(n), z(n), m(n);
  for (int i = 0; i < n; ++i) {
    x[i] = position[i * position_stride];
    y[i] = position[i * position_stride + 1];
    z[i] = position[i * position_stride + 2];
    m[i] = mass[i * mass_stride];
  }
#pragma omp parallel for
  for (int i = 0; i < n; ++i) {
    float ax = 0, ay = 0, az = 0;
    // -ffast-math lets this sum be vectorised in registers.
    for (int j = 0; j < n; ++j) {
      float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
      float inverse = 1 / std::sqrt(dx * dx + dy * dy + dz * dz + 0.01f);
      float strength = m[j] * inverse * inverse * inverse;
      ax += dx * strength;
      ay += dy * strength;
      az += dz * strength;
    }
    finish(i, ax, ay, az);
  }
}

}  // namespace bench::openmp
