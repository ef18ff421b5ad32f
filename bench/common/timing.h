// Wall-clock timing of work that may be asynchronous.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace bench {

// Milliseconds for `calls` calls and one wait for them to finish.
template <class Call, class Wait>
double batch_milliseconds(int calls, Call call, Wait wait) {
  auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) call();
  wait();
  auto stop = std::chrono::steady_clock::now();
  return std::chrono::duration<double, std::milli>(stop - start).count();
}

inline double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

// Median milliseconds a call, once warm. Slow work gets fewer samples.
template <class Call, class Wait>
double median_milliseconds(Call call, Wait wait) {
  // A JIT compiles on the first call, and may specialise on the next few.
  constexpr int compiling_calls = 3;
  constexpr double warm_up_milliseconds = 30;
  // A sample is long enough to hide the cost of waiting for a GPU.
  constexpr double sample_milliseconds = 5;
  constexpr double budget_milliseconds = 200;

  batch_milliseconds(compiling_calls, call, wait);
  double latest = 0;
  double spent = 0;
  while (spent < warm_up_milliseconds) {
    latest = batch_milliseconds(1, call, wait);
    spent += latest;
  }
  int calls = static_cast<int>(sample_milliseconds / latest) + 1;
  std::vector<double> times(std::clamp(static_cast<int>(budget_milliseconds / latest), 3, 15));
  for (double& time : times) time = batch_milliseconds(calls, call, wait) / calls;
  return median(times);
}

}  // namespace bench
