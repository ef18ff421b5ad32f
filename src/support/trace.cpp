#include "support/trace.hpp"

#include <cstdio>
#include <format>

#include "support/settings.hpp"

namespace cuvee {

using Clock = std::chrono::steady_clock;

Trace::Trace(std::string_view step, std::string_view subject) {
  static const bool enabled = !setting("CUVEE_TRACE").empty();
  if (!enabled) return;
  label_ = std::format("{} {}", step, subject);
  start_ = Clock::now();
}

Trace::~Trace() {
  if (label_.empty()) return;
  using Milliseconds = std::chrono::duration<double, std::milli>;
  static const Clock::time_point origin = start_;
  std::fprintf(stderr, "cuvee: at %7.1f for %7.1f ms: %s\n", Milliseconds(start_ - origin).count(),
               Milliseconds(Clock::now() - start_).count(), label_.c_str());
}

}  // namespace cuvee
