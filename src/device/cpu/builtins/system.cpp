// Fences, clocks, address spaces, asynchronous copies and failure.
#include "primitives.hpp"

namespace {

constexpr Word status_assert = 710;          // cudaErrorAssert
constexpr Word status_launch_failure = 719;  // cudaErrorLaunchFailure
constexpr Wide shared_window = 256 << 10;

using SharedPointer = __attribute__((address_space(3))) char*;
using GlobalPointer = const __attribute__((address_space(1))) char*;

void copy(SharedPointer target, GlobalPointer source, Word size, Word present) {
  for (Word index = 0; index < size; ++index)
    ((char*)target)[index] = index < present ? source[index] : char{};
}

}  // namespace

extern "C" {

// A block runs on one thread, so only the compiler could reorder what it sees.
void nvvm_membar_cta() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }
void nvvm_membar_gl() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void nvvm_membar_sys() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

// The device reports a clock rate of 1 GHz.
Word nvvm_read_ptx_sreg_clock() { return Word(cuvee_nanoseconds()); }
Wide nvvm_read_ptx_sreg_clock64() { return cuvee_nanoseconds(); }
Wide nvvm_read_ptx_sreg_globaltimer() { return cuvee_nanoseconds(); }
// It may sleep for anything up to twice the time asked, and so for no time.
void nvvm_nanosleep(Word) {}

bool nvvm_isspacep_shared(const char* address) {
  return bits_as<Wide>(address) - bits_as<Wide>(cuvee_shared_memory()) < shared_window;
}
bool nvvm_isspacep_global(const char* address) { return !nvvm_isspacep_shared(address); }
// Here these are ordinary memory, with none of the restrictions that code tests for.
bool nvvm_isspacep_local(const char*) { return false; }
bool nvvm_isspacep_const(const char*) { return false; }

void nvvm_cp_async_ca_shared_global_4_s(SharedPointer target, GlobalPointer source, Word present) {
  copy(target, source, 4, present);
}
void nvvm_cp_async_ca_shared_global_8_s(SharedPointer target, GlobalPointer source, Word present) {
  copy(target, source, 8, present);
}
void nvvm_cp_async_ca_shared_global_16_s(SharedPointer target, GlobalPointer source, Word present) {
  copy(target, source, 16, present);
}

void nvvm_trap() { cuvee_trap(status_launch_failure); }

void __assertfail(const char* message, const char* file, Word line, const char* function, Wide) {
  cuvee_report_assertion(message, file, line, function, __nvvm_read_ptx_sreg_tid_x(),
                         __nvvm_read_ptx_sreg_tid_y(), __nvvm_read_ptx_sreg_tid_z());
  cuvee_trap(status_assert);
}
}
