// Integer instructions that LLVM has no counterpart of.
#include "primitives.hpp"

extern "C" {

int nvvm_mulhi_i(int a, int b) { return int(static_cast<long long>(a) * b >> 32); }
Word nvvm_mulhi_ui(Word a, Word b) { return Word(Wide{a} * b >> 32); }

Wide nvvm_mulhi_ull(Wide a, Wide b) {
  const Wide low = Wide{Word(a)} * Word(b);
  const Wide middle = (a >> 32) * Word(b) + (low >> 32);
  const Wide other_middle = Word(a) * (b >> 32) + Word(middle);
  return (a >> 32) * (b >> 32) + (middle >> 32) + (other_middle >> 32);
}

Wide nvvm_mulhi_ll(long long a, long long b) {
  return nvvm_mulhi_ull(a, b) - (a < 0 ? b : 0) - (b < 0 ? a : 0);
}

Word nvvm_sad_i(int a, int b, Word sum) { return sum + (a < b ? Word(b) - a : Word(a) - b); }
Word nvvm_sad_ui(Word a, Word b, Word sum) { return sum + (a < b ? b - a : a - b); }

Word nvvm_prmt(Word low, Word high, Word selectors) {
  Word result = 0;
#pragma unroll
  for (int byte = 0; byte < 4; ++byte) {
    const Word selector = selectors >> 4 * byte;
    const Word chosen = (selector & 4 ? high : low) >> 8 * (selector & 3) & 255;
    result |= (selector & 8 ? (chosen >> 7) * 255 : chosen) << 8 * byte;
  }
  return result;
}

/// The position of the `offset`-th set bit, counting from `start` up or, if negative, down.
Word nvvm_fns(Word mask, Word start, int offset) {
  if (offset == 0) return start < 32 && (mask >> start & 1) ? start : ~0U;
  const int step = offset > 0 ? 1 : -1;
  for (Word position = start; position < 32; position += step) {
    if (mask >> position & 1) offset -= step;
    if (offset == 0) return position;
  }
  return ~0U;
}

Word nvvm_d2i_lo(double x) { return Word(bits_as<Wide>(x)); }
Word nvvm_d2i_hi(double x) { return Word(bits_as<Wide>(x) >> 32); }
double nvvm_lohi_i2d(Word low, Word high) { return bits_as<double>(low | Wide{high} << 32); }
}
