// The program that the latency benchmark edits to time Thrust: a sort and a reduction.
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sort.h>

#include <cstdio>
#include <vector>

int main() {
  std::vector<float> values(1 << 20);
  values[7] = values[70] = 12345.0f;
  values[700] = 1;
  thrust::device_vector<float> sorted(values.begin(), values.end());
  thrust::sort(sorted.begin(), sorted.end());
  std::printf("%.0f\n", thrust::reduce(sorted.end() - 3, sorted.end()));
}
