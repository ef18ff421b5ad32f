#include "device/cpu/faults.hpp"

#include <xmmintrin.h>

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>
#include <set>

#include "device/cpu/check/regions.hpp"
#include "device/cpu/context.hpp"
#include "device/device.hpp"
#include "support/loader.hpp"
#include "support/per_thread.hpp"

namespace cuvee::cpu {
namespace {

constexpr size_t kernel_stack_bytes = size_t{256} << 20;
constexpr size_t signal_stack_bytes = size_t{128} << 10;
constexpr unsigned default_float_mode = 0x1f80;

struct Guard {
  llvm::function_ref<void()> body;
  Context outside;
  Context inside;
  Fault fault;
};

thread_local Guard* active_guard = nullptr;
std::atomic<uint64_t> interruptions = 0;
std::array<struct sigaction, NSIG> previous_actions;

void on_signal(int number, siginfo_t* info, void* context) {
  constexpr greg_t was_write = 2;
  const greg_t cause = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_ERR];
  if (number == SIGSEGV &&
      check::handle_fault(info->si_addr, (cause & was_write) != 0, active_guard != nullptr))
    return;
  if (active_guard) {
    abandon(
        {number == SIGILL ? cudaErrorIllegalInstruction : cudaErrorIllegalAddress, info->si_addr});
  }
  // The host's own crash: whoever was there before gets it.
  const struct sigaction& previous = previous_actions[number];
  if (previous.sa_flags & SA_SIGINFO) return previous.sa_sigaction(number, info, context);
  sigaction(number, &previous, nullptr);
  raise(number);
}

struct KernelThreads {
  static KernelThreads& instance() {
    static KernelThreads& threads = *new KernelThreads;
    return threads;
  }

  std::mutex mutex;
  std::set<pthread_t> all;
};

void on_interrupt(int, siginfo_t*, void* context) {
  const greg_t next = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
  if (active_guard && is_loaded_code(reinterpret_cast<void*>(next)))
    abandon({cudaErrorLaunchFailure});
}

void install_handlers() {
  struct sigaction action{};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;  // The handler does not return.
  for (const int number : {SIGSEGV, SIGBUS, SIGILL})
    sigaction(number, &action, &previous_actions[number]);
}

/// The handler needs a stack of its own for when the kernel has used up its.
struct Stacks {
  Stacks() {
    const std::scoped_lock lock(KernelThreads::instance().mutex);
    KernelThreads::instance().all.insert(pthread_self());
    stack_t present{};
    sigaltstack(nullptr, &present);
    if (!(present.ss_flags & SS_DISABLE)) return;
    for_signals = Mapping(signal_stack_bytes, true);
    const stack_t ours = {.ss_sp = for_signals.data(), .ss_size = for_signals.size()};
    sigaltstack(&ours, nullptr);
  }
  Stacks(const Stacks&) = delete;
  Stacks& operator=(const Stacks&) = delete;
  ~Stacks() {
    const std::scoped_lock lock(KernelThreads::instance().mutex);
    KernelThreads::instance().all.erase(pthread_self());
    const stack_t none = {.ss_flags = SS_DISABLE};
    if (for_signals.size() != 0) sigaltstack(&none, nullptr);
  }

  Mapping for_kernels{kernel_stack_bytes, true};
  Mapping for_signals;
};

}  // namespace

void watch_for_faults() {
  static std::once_flag once;
  std::call_once(once, install_handlers);
}

std::span<char> kernel_stack() {
  const Mapping& stack = per_thread<Stacks>().for_kernels;
  return {stack.data(), stack.size()};
}

bool is_running_kernel() { return active_guard != nullptr; }

uint64_t interruption_count() { return interruptions; }

void interrupt_kernels() {
  ++interruptions;
  struct sigaction action{};
  action.sa_sigaction = on_interrupt;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART;
  sigaction(SIGURG, &action, nullptr);
  const std::scoped_lock lock(KernelThreads::instance().mutex);
  for (const pthread_t thread : KernelThreads::instance().all) pthread_kill(thread, SIGURG);
}

void abandon(Fault fault) {
  active_guard->fault = fault;
  active_guard->inside.switch_to(active_guard->outside);
  __builtin_unreachable();
}

Fault run_guarded(llvm::function_ref<void()> body) {
  watch_for_faults();
  Guard guard{.body = body};
  guard.inside.prepare(per_thread<Stacks>().for_kernels, 0, [] {
    Fault fault;
    try {
      active_guard->body();
    } catch (const RuntimeFailure& failure) {
      fault.status = failure.status;
    }
    abandon(fault);
  });
  const unsigned hosts_mode = _mm_getcsr();
  _mm_setcsr(default_float_mode);
  active_guard = &guard;
  guard.outside.switch_to(guard.inside);
  active_guard = nullptr;
  _mm_setcsr(hosts_mode);
  return guard.fault;
}

}  // namespace cuvee::cpu
