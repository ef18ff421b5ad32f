#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace cuvee {

/// With CUVEE_TRACE set, prints to standard error when a step began and how long it took.
class Trace {
 public:
  explicit Trace(std::string_view step, std::string_view subject = {});
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

 private:
  std::string label_;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace cuvee
