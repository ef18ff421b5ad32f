// Derivatives through branches and loops, against finite differences of the same code on the host.
#include <cmath>
#include <cuvee/grad.hpp>

#include "check.cuh"

using cuvee::wrt;
using Doubles = std::vector<double>;

constexpr int threads = 75, width = 6;

/// A function of one thread's `width` inputs, which lie between -1 and 1. `n` is `width` too.
using Function = double(const double* x, int id, int n);

template <Function function>
__global__ void for_each_thread(double* out, const double* in, int count, int n) {
  const int id = global_index();
  if (id >= count) return;
  out[id] = function(in + id * n, id, n);
}

static Doubles noise(int count, int seed) {
  return tabulate<double>(count, [=](int i) { return scramble(i + scramble(seed)) / 0x1p31 - 1; });
}

static void compare(const char* what, const Doubles& actual, const Doubles& expected) {
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::abs(actual[i] - expected[i]) <= 1e-6 * (1 + std::abs(expected[i]))) continue;
    check::context = std::string(what) + " " + check::describe(i);
    return CHECK_EQ(actual[i], expected[i]);
  }
}

template <Function function>
static void check_function() {
  const Doubles x = noise(threads * width, 1), weights = noise(threads, 2);
  const Doubles direction = noise(threads * width, 3);
  Doubles adjoints(x.size()), tangents(threads), values(threads);
  for (int i = 0; i < threads * width; ++i) {
    const int id = i / width;
    const auto moved = [&](double step) {
      Doubles own(x.begin() + id * width, x.begin() + (id + 1) * width);
      own[i % width] += step;
      return function(own.data(), id, width);
    };
    const double slope = (moved(1e-6) - moved(-1e-6)) / 2e-6;
    adjoints[i] = slope * weights[id];
    tangents[id] += slope * direction[i];
    values[id] = moved(0);
  }
  Buffer<double> out(threads), in(x), d_out(weights), d_in(x.size());
  Buffer<double> t_out(threads, 9), t_in(direction);
  cuvee::backward(for_each_thread<function>, {2, 48}, wrt(out.data(), d_out.data()),
                  wrt(in.data(), d_in.data()), threads, width);
  compare("adjoint", d_in.read(), adjoints);
  cuvee::tangent(for_each_thread<function>, {2, 48}, wrt(out.data(), t_out.data()),
                 wrt(in.data(), t_in.data()), threads, width);
  compare("tangent", t_out.read(), tangents);
  compare("value", out.read(), values);
}

#define FUNCTION(name)                   \
  __host__ __device__ Function name;     \
  TEST(name) { check_function<name>(); } \
  __host__ __device__ double name(const double* x, int id, int n)

FUNCTION(branches_and_early_returns) {
  if (x[0] > 0.6) return x[1] * x[2];
  double value = x[0];
  if (x[1] > 0 && (x[2] < 0.3 || id % 3 == 0)) {
    value *= x[3];
    if (value < -0.2) return value * value;
  } else if (x[4] > 0) {
    value = x[5] / (x[4] + 1);
  }
  return value * (id % 2 ? x[1] : value);
}

FUNCTION(switch_with_fall_through) {
  double value = x[0];
  for (int i = 1; i < n; ++i) {
    switch ((id + i) % 5) {
      case 0:
        value *= x[i];
        [[fallthrough]];
      case 1:
        value += x[i] * x[i];
        break;
      case 3:
        continue;
      default:
        value = value * value - x[i];
    }
    value *= 0.7;
  }
  return value;
}

FUNCTION(break_and_continue) {
  double product = 1, sum = 0;
  for (int i = 0; i < n; ++i) {
    if (x[i] < -0.5) continue;
    product *= 1 + x[i];
    if (product > 2) break;
    sum += product * x[i];
  }
  return sum * product;
}

FUNCTION(return_from_nested_loops) {
  double value = 0.3;
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < i; ++j) {
      value = value * x[j] + x[i];
      if (value > 1.1) return value * x[0];
      if (value < -0.8) break;
    }
    value *= 0.9;
  }
  return value;
}

FUNCTION(nested_loops_of_data_dependent_length) {
  double total = 0.1;
  int round = 0;
  do {
    double inner = 1.2 + x[round % n];
    while (inner < 5) inner = inner * (1.5 + 0.2 * x[1]) + 0.1 * total;
    total += 0.2 * inner;
  } while (total < 3 + 2 * x[2] && ++round < 20);
  return total;
}

FUNCTION(thousands_of_iterations_in_a_few_threads) {
  double position = x[0], speed = x[1];
  const int steps = id % 37 == 5 ? 3000 : id % 3;
  for (int step = 0; step < steps; ++step) {
    speed -= 0.001 * (2 + x[2]) * sin(position);
    position += 0.001 * speed;
  }
  return position * speed;
}

FUNCTION(variables_that_trade_places) {
  double a = x[0], b = x[1], c = x[2];
  for (int i = 0; i < id % 7; ++i) {
    const double first = a;
    a = b;
    b = c;
    c = first * x[3] + a;
  }
  return a * b + c;
}

FUNCTION(sum_that_is_read_as_it_grows) {
  double sum = 0, result = 0;
  for (int i = n - 1; i >= 0; i -= 1 + id % 2) {
    sum += x[i];
    result += sum * sum;
  }
  return result;
}

FUNCTION(running_maximum_and_softmax) {
  double largest = -INFINITY, sum = 0;
  int where = 0;
  for (int i = 0; i < n; ++i) {
    const double next = fmax(largest, x[i]);
    if (x[i] > largest) where = i;
    sum = sum * exp(largest - next) + exp(x[i] - next);
    largest = next;
  }
  return log(sum) + largest * x[(where + 1) % n];
}

FUNCTION(index_and_pointer_recurrences) {
  double value = 1;
  for (unsigned state = id + 1; state != 1; state = state % 2 ? 3 * state + 1 : state / 2) {
    value = 0.5 * value * x[state % n] + 1;
  }
  for (const double* at = x; at != x + n && *at < 0.7; ++at) value *= 1 + *at;
  return value;
}

FUNCTION(jump_into_a_loop) {
  double value = x[0];
  int i = 1;
  if (x[1] > 0) goto middle;
  for (; i < n; ++i) {
    value = value * x[i] + 0.5;
  middle:
    value = value * value - 0.3;
  }
  return value;
}

FUNCTION(sorting_a_local_array) {
  double sorted[width];
  for (int i = 0; i < n; ++i) {
    int j = i;
    for (; j > 0 && sorted[j - 1] > x[i]; --j) sorted[j] = sorted[j - 1];
    sorted[j] = x[i];
  }
  for (int i = 1; i < n; ++i) sorted[i] = sorted[i] * sorted[i - 1] + 1;
  return sorted[id % n];
}

FUNCTION(iterating_until_converged) {
  const double target = 3 + x[0] + x[1] * x[2];
  double root = target;
  while (true) {
    const double next = (root + target / root) / 2;
    if (fabs(next - root) < 1e-13) return next;
    root = next;
  }
}

__host__ __device__ __attribute__((noinline)) void update(double& state, const double* x, int n) {
  for (int i = 0; i < n; ++i) state = state * x[i] + 0.5;
}

FUNCTION(calls_with_references) {
  double left = x[0], right = x[1];
  for (int i = 0; i < 3; ++i) update(x[i] > 0 ? left : right, x + i, n - i);
  return left * right;
}
