// Python's operations, for the C++ that cuvee.cuda makes of a function. It needs no other header,
// so that such a kernel compiles in a few milliseconds.
#pragma once

#define CUVEE_DEVICE __attribute__((device))

extern "C" {
CUVEE_DEVICE float __nv_fmodf(float, float);
CUVEE_DEVICE double __nv_fmod(double, double);
CUVEE_DEVICE float __nv_floorf(float);
CUVEE_DEVICE double __nv_floor(double);
}

// Kernels are prepared with CUDA's scope for the atomics in functions that are named like these.
#define CUVEE_ATOMIC(name, built_in)                                 \
  template <class T>                                                 \
  static CUVEE_DEVICE T __pythonAtomic_##name(T* address, T value) { \
    return built_in(address, value, __ATOMIC_RELAXED);               \
  }
CUVEE_ATOMIC(add, __atomic_fetch_add)
CUVEE_ATOMIC(and_, __atomic_fetch_and)
CUVEE_ATOMIC(or_, __atomic_fetch_or)
CUVEE_ATOMIC(xor, __atomic_fetch_xor)
CUVEE_ATOMIC(nanmax, __atomic_fetch_max)
CUVEE_ATOMIC(nanmin, __atomic_fetch_min)

template <class T>
static CUVEE_DEVICE T __pythonAtomic_exch(T* address, T value) {
  __atomic_exchange(address, &value, &value, __ATOMIC_RELAXED);
  return value;
}

template <class T>
static CUVEE_DEVICE T __pythonAtomic_cas(T* address, T expected, T value) {
  __atomic_compare_exchange(address, &expected, &value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}

/// A NaN in memory stays.
#define CUVEE_EXTREME(name)                                             \
  template <class T>                                                    \
  static CUVEE_DEVICE T __pythonAtomic_##name(T* address, T value) {    \
    const T old = T(0.5) != 0 ? *address : 0;                           \
    return old != old ? old : __pythonAtomic_nan##name(address, value); \
  }
CUVEE_EXTREME(max)
CUVEE_EXTREME(min)

#define CUVEE_COUNTER(name, built_in, next)                                      \
  template <class T>                                                             \
  static CUVEE_DEVICE T __pythonAtomic_##name(T* address, T limit) {             \
    if constexpr (sizeof(T) == 4) return built_in(address, limit);               \
    for (T old = *address, seen;; old = seen) {                                  \
      if ((seen = __pythonAtomic_cas(address, old, T(next))) == old) return old; \
    }                                                                            \
  }
CUVEE_COUNTER(inc, __nvvm_atom_inc_gen_ui, old >= limit ? 0 : old + 1)
CUVEE_COUNTER(dec, __nvvm_atom_dec_gen_ui, old == 0 || old > limit ? limit : old - 1)

namespace py {

template <class T>
struct Complex {
  T real, imag;
};

template <int Size>
struct Record {
  char bytes[Size];
};

template <class T>
CUVEE_DEVICE T wrap(T index, T extent) {
  return index < 0 ? index + extent : index;
}

/// Division by zero gives zero, as in NumPy.
template <class T>
CUVEE_DEVICE T floor_divide(T a, T b) {
  if (b == 0) return 0;
  if constexpr (T(-1) > 0) return a / b;
  if (b == -1) return T(-static_cast<unsigned long>(a));
  return a / b - (a % b != 0 && (a ^ b) < 0);
}

template <class T>
CUVEE_DEVICE T modulo(T a, T b) {
  if (b == 0 || (T(-1) < 0 && b == T(-1))) return 0;
  const T rest = a % b;
  return T(-1) < 0 && rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
}

CUVEE_DEVICE inline float remainder(float a, float b) { return __nv_fmodf(a, b); }
CUVEE_DEVICE inline double remainder(double a, double b) { return __nv_fmod(a, b); }
CUVEE_DEVICE inline float floor(float a) { return __nv_floorf(a); }
CUVEE_DEVICE inline double floor(double a) { return __nv_floor(a); }

template <class T>
CUVEE_DEVICE T real_modulo(T a, T b) {
  const T rest = remainder(a, b);
  if (rest == 0) return b < 0 ? -T(0) : T(0);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

/// From the exact remainder, since the quotient may round up to a whole number.
template <class T>
CUVEE_DEVICE T real_floor_divide(T a, T b) {
  const T rest = remainder(a, b);
  const T quotient = (a - rest) / b - T(rest != 0 && (rest < 0) != (b < 0));
  return b == 0 || quotient == 0 ? floor(a / b) : floor(quotient + T(0.5));
}

template <class T>
CUVEE_DEVICE T power(T base, unsigned long exponent) {
  T result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if (exponent & 1) result *= base;
  }
  return result;
}

CUVEE_DEVICE inline long integer_power(long base, long exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  return long(power<unsigned long>(base, exponent));
}

/// An end of a slice, as `slice.indices` finds it.
template <class T>
CUVEE_DEVICE T slice_end(long given, T extent, bool backwards) {
  const long end = wrap<long>(given, extent);
  return end < 0 ? -T(backwards) : end >= extent ? extent - backwards : T(end);
}

template <class T>
CUVEE_DEVICE T slice_length(T start, T stop, T step) {
  if (step < 0) return stop < start ? (start - stop - 1) / -step + 1 : 0;
  return step > 0 && start < stop ? (stop - start - 1) / step + 1 : 0;
}

/// Moves any number through a warp in words of 32 bits.
template <class T, class Move>
CUVEE_DEVICE T shuffle(T value, Move move) {
  if constexpr (sizeof(T) == 8) {
    const auto bits = __builtin_bit_cast(unsigned long, value);
    const unsigned long low = unsigned(move(int(bits)));
    const unsigned long high = unsigned(move(int(bits >> 32)));
    return __builtin_bit_cast(T, high << 32 | low);
  } else {
    return T(move(int(value)));
  }
}

}  // namespace py
