// The few operations that the CPU back end implements itself. The files in this folder build the
// rest on them. A function named nvvm_a_b replaces the intrinsic llvm.nvvm.a.b, and one named as in
// libdevice replaces that. See ../primitives.hpp for the other side.
#pragma once

using Word = unsigned;
using Wide = unsigned long long;

extern "C" {

// Between threads. `members` is CUDA's mask of the lanes that take part.
[[clang::convergent]] void cuvee_barrier();
[[clang::convergent]] void cuvee_counted_barrier(Word id, Word threads, Word waits);
[[clang::convergent]] void cuvee_sync_warp(Word members);
[[clang::convergent]] Word cuvee_active_mask();
[[clang::convergent]] Word cuvee_ballot(Word members, Word vote);
[[clang::convergent]] Word cuvee_shuffle(Word members, Word value, Word source_lane);

[[gnu::const]] char* cuvee_shared_memory();
[[gnu::const]] float cuvee_rsqrt(float value);
/// `value`, which is near 1, times two to the whole number `exponent`, which is within 200 of 0.
[[gnu::const]] float cuvee_scale(float value, float exponent);

// Services of the running process.
[[gnu::const]] float cuvee_exact_sinf(float value);
[[gnu::const]] float cuvee_exact_cosf(float value);
/// With one operand a square root, with two a quotient, with three a fused multiply-add.
[[gnu::const]] double cuvee_rounded(Word rounding, Word operands, double a, double b, double c);
void cuvee_report_assertion(const char* message, const char* file, Word line, const char* function,
                            Word x, Word y, Word z);
void cuvee_trap(Word status);
Wide cuvee_nanoseconds();
}

template <class To, class From>
To bits_as(From value) {
  return __builtin_bit_cast(To, value);
}
