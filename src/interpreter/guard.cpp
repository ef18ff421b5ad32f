// Leaving a library by a jump could leave its locks held. So after Ctrl-C the main thread is
// signalled over and over, until it is caught in the user's own code. Only when that takes long is
// it taken out of a system call that blocks, and at last from wherever it is. Patience is counted
// in signals that arrived, since on a busy machine time passes without the thread running.
#include "interpreter/guard.hpp"

#include <cxxabi.h>
#include <semaphore.h>

#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <format>
#include <mutex>
#include <thread>

#include "device/cpu/faults.hpp"
#include "kernel/library.hpp"
#include "support/loader.hpp"
#include "support/uninterruptible.hpp"

namespace cuvee {
namespace {

using namespace std::chrono_literals;

constexpr int stop_signal = SIGUSR2;
constexpr auto between_signals = 500us;
constexpr int most_misses_while_blocked = 400;
constexpr int most_misses = 4000;

std::atomic<bool> interruptible = false;
std::atomic<bool> interrupted = false;
std::atomic<int> misses = 0;
std::atomic<int> misses_while_blocked = 0;  // In a row.
sem_t wake_watcher;
std::mutex stopping;  // So that no stop comes after its cell has ended.
pthread_t main_thread;
sigjmp_buf* volatile way_out = nullptr;
void* volatile crash_address = nullptr;

bool is_guarded() { return way_out && pthread_equal(pthread_self(), main_thread); }

void on_crash(int number, siginfo_t* info, void*) {
  crash_address = info->si_addr;
  if (is_guarded()) siglongjmp(*way_out, number);
  signal(number, SIG_DFL);
  raise(number);
}

/// `syscall` leaves its return address in rcx. One that a signal broke into is backed over, to be
/// restarted, or gives EINTR. The others, such as those of `malloc`, never block.
bool is_blocked(const greg_t* registers) {
  return registers[REG_RCX] == registers[REG_RIP] + 2 ||
         (registers[REG_RCX] == registers[REG_RIP] && registers[REG_RAX] == -EINTR);
}

void on_stop(int, siginfo_t*, void* context) {
  if (!is_guarded() || !interrupted || cpu::is_running_kernel() || Uninterruptible::depth > 0)
    return;
  const greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  misses_while_blocked = is_blocked(registers) ? misses_while_blocked + 1 : 0;
  if (is_loaded_code(reinterpret_cast<void*>(registers[REG_RIP])) ||
      misses_while_blocked > most_misses_while_blocked || ++misses > most_misses) {
    siglongjmp(*way_out, SIGINT);
  }
}

void on_interrupt(int, siginfo_t*, void*) {
  if (interruptible && !interrupted.exchange(true)) sem_post(&wake_watcher);
}

void handle(int number, void (*handler)(int, siginfo_t*, void*)) {
  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  // The signal that stops kernels must find the kernel's code under it, and not our handler.
  sigfillset(&action.sa_mask);
  sigaction(number, &action, nullptr);
}

[[noreturn]] void watch(const std::function<void()>& stop_other_work) {
  for (;;) {
    sem_wait(&wake_watcher);
    for (; interrupted; std::this_thread::sleep_for(between_signals)) {
      const std::scoped_lock lock(stopping);
      if (!interrupted) break;
      stop_other_work();
      if (way_out) pthread_kill(main_thread, stop_signal);
    }
  }
}

Failure describe_signal(int number) {
  if (number == SIGINT) return {"Interrupted", "interrupted"};
  if (number == SIGSEGV) {
    return {"Crash", std::format("segmentation fault at address {:#x}",
                                 reinterpret_cast<uintptr_t>(crash_address))};
  }
  return {"Crash", std::format("the cell was stopped by a signal: {}", strsignal(number))};
}

Failure describe_exception(const std::string& what) {
  const std::type_info* type = abi::__cxa_current_exception_type();
  const std::string name = kernel::display_name(std::string("_Z1f") + type->name());
  const std::string kind = name.substr(2, name.size() - 3);
  if (kind == "cuvee::Error") return {kind, what};
  return {kind,
          std::format("uncaught exception of type {}{}{}", kind, what.empty() ? "" : ": ", what)};
}

std::optional<Failure> catch_exceptions(const std::function<void()>& body) {
  try {
    body();
    return std::nullopt;
  } catch (const std::exception& error) {
    return describe_exception(error.what());
  } catch (const std::string& text) {
    return describe_exception(text);
  } catch (const char* text) {
    return describe_exception(text);
  } catch (int number) {
    return describe_exception(std::to_string(number));
  } catch (...) {
    return describe_exception("");
  }
}

}  // namespace

void install_guard(std::function<void()> stop_other_work) {
  constexpr size_t stack_bytes = size_t{128} << 10;
  main_thread = pthread_self();
  const stack_t stack = {.ss_sp = new char[stack_bytes], .ss_size = stack_bytes};
  sigaltstack(&stack, nullptr);
  sem_init(&wake_watcher, 0, 0);
  for (const int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP})
    handle(number, on_crash);
  handle(stop_signal, on_stop);
  handle(SIGINT, on_interrupt);
  std::thread(watch, std::move(stop_other_work)).detach();
}

void begin_interruptible() {
  misses = misses_while_blocked = 0;
  interrupted = false;
  interruptible = true;
}

bool end_interruptible() {
  const std::scoped_lock lock(stopping);
  interruptible = false;
  return interrupted.exchange(false);
}

std::optional<Failure> run_guarded(const std::function<void()>& body) {
  sigjmp_buf here;
  sigjmp_buf* const outer = way_out;
  const int depth = Uninterruptible::depth;
  if (const int number = sigsetjmp(here, 1)) {
    way_out = outer;
    Uninterruptible::depth = depth;
    return describe_signal(number);
  }
  way_out = &here;
  std::optional<Failure> failure = catch_exceptions(body);
  way_out = outer;
  return failure;
}

}  // namespace cuvee
