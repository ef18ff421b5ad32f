// swapcontext would make a system call at every switch, and fibers switch at every barrier.
#include "device/cpu/context.hpp"

#include <algorithm>

namespace cuvee::cpu {
namespace {

constexpr size_t saved_registers = 6;

[[gnu::naked, gnu::noinline]] void switch_stacks(void** /*save*/, void* /*resume*/) {
  asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
      "mov %rsp, (%rdi); mov %rsi, %rsp\n"
      "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
      "ret");
}

}  // namespace

void Context::prepare(const Mapping& stack, size_t offset, void (*function)()) {
  void** top = reinterpret_cast<void**>(stack.data() + stack.size() - offset);
  *--top =
      nullptr;  // The function's return address, which leaves the stack aligned as a call does.
  *--top = reinterpret_cast<void*>(function);
  top -= saved_registers;
  std::fill_n(top, saved_registers, nullptr);
  stack_pointer_ = static_cast<void*>(top);
}

void Context::switch_to(const Context& other) {
  switch_stacks(&stack_pointer_, other.stack_pointer_);
}

}  // namespace cuvee::cpu
