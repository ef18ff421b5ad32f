// Fences, clocks, address spaces and failure.
#include "primitives.hpp"

namespace {

constexpr Word status_assert = 710;          // cudaErrorAssert
constexpr Word status_launch_failure = 719;  // cudaErrorLaunchFailure
constexpr Wide shared_window = 256 << 10;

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

void nvvm_trap() { cuvee_trap(status_launch_failure); }

void __assertfail(const char* message, const char* file, Word line, const char* function, Wide) {
  cuvee_report_assertion(message, file, line, function, __nvvm_read_ptx_sreg_tid_x(),
                         __nvvm_read_ptx_sreg_tid_y(), __nvvm_read_ptx_sreg_tid_z());
  cuvee_trap(status_assert);
}
}
