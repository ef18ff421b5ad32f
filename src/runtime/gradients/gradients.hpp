#pragma once

#include <llvm/ADT/StringMap.h>

#include <list>

#include "runtime/gradients/tape.hpp"

namespace cuvee::runtime {

/// A program's derivatives: what launches them, and its tapes.
class Gradients {
 public:
  explicit Gradients(Context& context) : launcher(context), context_(context) {}

  Tape& add_tape(size_t budget);
  void remove_tape(Tape& tape);

  /// Tells every tape of something that the program is about to do. A tape that fails remembers
  /// why.
  template <class Event>
  void tell(Event event) {
    if (tape_count_.load(std::memory_order_relaxed) != 0) tell_all(event);
  }

  /// Tells them that it has been done, and passes on its result.
  cudaError_t done(cudaError_t status) {
    tell([](Tape& tape) { tape.issued(); });
    return status;
  }

  /// Wraps a function that changes device memory unseen, so that a tape can tell that it was
  /// called. Other functions come back as they are.
  void* watch(const std::string& name, void* function);

  Launcher launcher;

 private:
  void tell_all(llvm::function_ref<void(Tape&)> event);

  Context& context_;
  std::list<Tape> tapes_;
  std::atomic<size_t> tape_count_ = 0;
  llvm::StringMap<void*> watched_;
  std::atomic<const char*> last_watched_call_ = nullptr;
};

/// Adds the functions that <cuvee/grad.hpp> calls.
void add_gradient_functions(llvm::StringMap<void*>& functions);

}  // namespace cuvee::runtime
