#pragma once

#include "device/cpu/mapping.hpp"

namespace cuvee::cpu {

/// Suspended code: a stack with the callee-saved registers on top.
class Context {
 public:
  /// Makes the next switch to this context call `function`, which must never return.
  void prepare(const Mapping& stack, size_t offset, void (*function)());

  /// Suspends the caller into this context, and resumes `other`.
  void switch_to(const Context& other);

 private:
  void* stack_pointer_ = nullptr;
};

}  // namespace cuvee::cpu
