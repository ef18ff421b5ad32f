#pragma once

#include <functional>
#include <optional>

#include "interpreter/failure.hpp"

namespace cuvee {

/// Takes over the signals of crashes and of Ctrl-C. After Ctrl-C, `stop_other_work` is called on
/// another thread, again and again until `end_interruptible`.
void install_guard(std::function<void()> stop_other_work);

/// Ctrl-C is ignored outside these.
void begin_interruptible();
/// Returns whether there was one.
bool end_interruptible();

/// Runs the user's code on the main thread, and survives what it does. Only exceptions unwind.
std::optional<Failure> run_guarded(const std::function<void()>& body);

}  // namespace cuvee
