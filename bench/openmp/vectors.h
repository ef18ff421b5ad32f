// The machine's widest vectors, for the loops that a compiler does not vectorise well by itself.
#pragma once

#include <cstring>

namespace bench::openmp {

#if defined(__AVX512F__)
constexpr int lanes = 16;
#elif defined(__AVX__)
constexpr int lanes = 8;
#else
constexpr int lanes = 4;
#endif

using FloatVector = float __attribute__((vector_size(lanes * sizeof(float))));
using IntVector = int __attribute__((vector_size(lanes * sizeof(int))));

inline FloatVector load(const float* from) {
  FloatVector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

inline IntVector load(const int* from) {
  IntVector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class T, class Vector>
void store(T* to, Vector vector) {
  std::memcpy(to, &vector, sizeof vector);
}

inline IntVector lane_numbers() {
  constexpr int numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(numbers);
}

inline bool any(IntVector mask) {
  int found = 0;
  for (int lane = 0; lane < lanes; ++lane) found |= mask[lane];
  return found != 0;
}

}  // namespace bench::openmp
