// A short summary of a result, by which implementations are compared.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "inputs.h"

namespace bench {

// A result's Euclidean norm and its sums under four random choices of sign. The difference of two
// results' sums is about the norm of their difference, so rounding passes and a misplaced value
// does not. Sums of integers are exact, so a tolerance of zero demands equal results.
struct Digest {
  double norm = 0;
  std::array<double, 4> sums = {};
};

template <class T>
Digest digest_of(const std::vector<T>& values) {
  Digest digest;
  for (std::size_t i = 0; i < values.size(); ++i) {
    double value = values[i];
    digest.norm += value * value;
    std::uint64_t signs = scramble(i);
    for (double& sum : digest.sums) {
      sum += value * (static_cast<int>(signs & 2) - 1);
      signs >>= 1;
    }
  }
  digest.norm = std::sqrt(digest.norm);
  return digest;
}

}  // namespace bench
