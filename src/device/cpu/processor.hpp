#pragma once

#include "support/target.hpp"

namespace cuvee::cpu {

struct Processor {
  Target target;
  unsigned vector_bits = 128;

  /// This machine's, or the one that CUVEE_CPU names.
  static Processor detect();

  bool has_avx512() const { return vector_bits == 512; }
};

}  // namespace cuvee::cpu
