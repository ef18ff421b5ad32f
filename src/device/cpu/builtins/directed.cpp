// Arithmetic on doubles that rounds up, down or towards zero. Changing the processor's mode takes a
// call for each lane. So these round to nearest, find the error exactly, and step once if need be.
#include "primitives.hpp"

namespace {

enum Rounding : Word { nearest, zero, down, up };

/// Where no error can underflow, and no step overflow.
bool is_ordinary(double x) { return __builtin_fabs(x) > 0x1p-900 && __builtin_fabs(x) < 0x1p900; }

/// `error` has the sign of the exact result less `rounded`.
double corrected(Word rounding, double rounded, double error) {
  const bool upwards = rounding == up || (rounding == zero && rounded < 0);
  const bool steps = upwards ? error > 0 : error < 0;
  const Wide step = upwards == (rounded > 0) ? 1 : -1;
  return bits_as<double>(bits_as<Wide>(rounded) + (steps ? step : 0));
}

}  // namespace

extern "C" {

double cuvee_directed_add(Word rounding, double a, double b) {
  const double sum = a + b;
  if (sum == 0) return rounding == down ? -(-a - b) : sum;
  const bool a_is_larger = __builtin_fabs(a) > __builtin_fabs(b);
  const double error = (a_is_larger ? b : a) - (sum - (a_is_larger ? a : b));
  return is_ordinary(sum) ? corrected(rounding, sum, error) : cuvee_rounded(rounding, 3, 1, a, b);
}

double cuvee_directed_mul(Word rounding, double a, double b) {
  const double product = a * b;
  if (a == 0 || b == 0) return product;
  return is_ordinary(product) ? corrected(rounding, product, __builtin_fma(a, b, -product))
                              : cuvee_rounded(rounding, 3, a, b, 0);
}

double cuvee_directed_div(Word rounding, double a, double b) {
  const double quotient = a / b;
  if (!is_ordinary(a) || !is_ordinary(quotient)) return cuvee_rounded(rounding, 2, a, b, 0);
  const double remainder = __builtin_fma(-quotient, b, a);
  return corrected(rounding, quotient, b > 0 ? remainder : -remainder);
}

double cuvee_directed_sqrt(Word rounding, double a) {
  const double root = __builtin_sqrt(a);
  return a > 0 && is_ordinary(a) ? corrected(rounding, root, __builtin_fma(-root, root, a))
                                 : cuvee_rounded(rounding, 1, a, 0, 0);
}

double cuvee_directed_fma(Word rounding, double a, double b, double c) {
  return cuvee_rounded(rounding, 3, a, b, c);
}
}
