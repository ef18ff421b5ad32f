// CUDA's own maths functions, as far as nvcc offers them to host code too.
#pragma once

#define CUVEE_HOST_MIN_MAX(Result, A, B)                                                   \
  __host__ inline Result min(A a, B b) { return (Result)b < (Result)a || a != a ? b : a; } \
  __host__ inline Result max(A a, B b) { return (Result)b > (Result)a || a != a ? b : a; }
#define CUVEE_HOST_MIN_MAX_MIXED(Wide, Narrow) \
  CUVEE_HOST_MIN_MAX(Wide, Wide, Wide)         \
  CUVEE_HOST_MIN_MAX(Wide, Wide, Narrow)       \
  CUVEE_HOST_MIN_MAX(Wide, Narrow, Wide)       \
  CUVEE_HOST_MIN_MAX(Narrow, Narrow, Narrow)
CUVEE_HOST_MIN_MAX_MIXED(unsigned, int)
CUVEE_HOST_MIN_MAX_MIXED(unsigned long, long)
CUVEE_HOST_MIN_MAX_MIXED(unsigned long long, long long)
CUVEE_HOST_MIN_MAX_MIXED(double, float)
#undef CUVEE_HOST_MIN_MAX_MIXED
#undef CUVEE_HOST_MIN_MAX

__host__ inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
__host__ inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }
__host__ inline long long llmin(long long a, long long b) { return min(a, b); }
__host__ inline long long llmax(long long a, long long b) { return max(a, b); }
__host__ inline unsigned long long ullmin(unsigned long long a, unsigned long long b) {
  return min(a, b);
}
__host__ inline unsigned long long ullmax(unsigned long long a, unsigned long long b) {
  return max(a, b);
}
