#include <algorithm>
#include <chrono>
#include <format>
#include <vector>

#include "cuvee/detail/value_writer.hpp"
#include "interpreter/session.hpp"

namespace cuvee::detail {
namespace {

std::string in_units(double seconds) {
  for (const auto& [unit, size] : {std::pair("s", 1.0), {"ms", 1e-3}, {"us", 1e-6}}) {
    if (seconds >= size * 0.9995) return std::format("{:.3g} {}", seconds / size, unit);
  }
  return std::format("{:.3g} ns", seconds * 1e9);
}

}  // namespace

void time_statement(void (*statement)()) {
  constexpr double least_run_seconds = 0.02;
  const auto seconds_for = [&](size_t loops) {
    const auto start = std::chrono::steady_clock::now();
    for (size_t loop = 0; loop < loops; ++loop) statement();
    Session::wait_for_device();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  seconds_for(1);  // This compiles its kernels.
  size_t loops = 1;
  double seconds = 0;
  while ((seconds = seconds_for(loops)) < least_run_seconds)
    loops *= seconds < least_run_seconds / 10 ? 10 : 2;
  std::vector<double> runs(seconds > 1 ? 3 : 7);
  for (double& run : runs) run = seconds_for(loops) / double(loops);
  std::ranges::sort(runs);
  std::puts(std::format("{} per loop (median of {} runs of {} loop{}, from {} to {})",
                        in_units(runs[runs.size() / 2]), runs.size(), loops, loops == 1 ? "" : "s",
                        in_units(runs.front()), in_units(runs.back()))
                .c_str());
}

}  // namespace cuvee::detail
