// Gradients of whole sequences of launches, copies and memsets.
#include <cmath>
#include <cuvee/grad.hpp>

#include "check.cuh"

using Doubles = std::vector<double>;

constexpr int n = 96;
constexpr size_t bytes = n * sizeof(double);
static const Doubles start = random_values<double>(n, 9, 1), other = random_values<double>(n, 9, 2);

__global__ void multiply(double* out, const double* a, const double* b) {
  out[global_index()] = a[global_index()] * b[global_index()];
}

__global__ void add_to(double* x, const double* y) { x[global_index()] += 2 * y[global_index()]; }
__global__ void add_up(double* loss, const double* x) { atomicAdd(loss, x[global_index()]); }

static Doubles gradient(cuvee::Tape& tape, double* values, int count = n) {
  Doubles result(count);
  CHECK_OK(cudaMemcpy(result.data(), tape.grad(values), count * sizeof(double), cudaMemcpyDefault));
  return result;
}

/// Two inputs, room to work in, and a loss.
struct Problem {
  Buffer<double> x{start}, y{other}, work{Doubles(n)}, loss{Doubles(1)};
  cuvee::Tape tape;

  /// Records the steps, then differentiates the sum of `result`.
  template <typename Steps>
  void differentiate(const double* result, Steps steps) {
    tape.record([&] {
      steps();
      add_up<<<1, n>>>(loss, result);
    });
    const Doubles after[] = {x.read(), y.read(), work.read(), loss.read()};
    tape.backward(loss.data());
    CHECK(x.read() == after[0] && y.read() == after[1]);
    CHECK(work.read() == after[2] && loss.read() == after[3]);
  }
};

TEST(chain_of_launches) {
  Problem p;
  p.differentiate(p.work, [&] {
    multiply<<<3, 32>>>(p.work, p.x, p.y);
    add_to<<<1, n>>>(p.work, p.x);
  });
  CHECK_EACH(gradient(p.tape, p.x), other[i] + 2);
  CHECK_EACH(gradient(p.tape, p.y), start[i]);
  CHECK_EACH(gradient(p.tape, p.y + 10, 5), start[i + 10]);
  CHECK_EACH(p.work, start[i] * (other[i] + 2));
  // Nothing that the gradient needs was overwritten.
  CHECK_EQ(p.tape.saved_bytes(), 0u);
}

TEST(backward_twice_gives_the_same) {
  Problem p;
  p.differentiate(p.x, [&] { multiply<<<1, n>>>(p.x, p.x, p.x); });
  CHECK(p.tape.saved_bytes() >= bytes && p.tape.saved_bytes() < 2 * bytes);
  p.tape.backward(p.loss.data());
  CHECK_EACH(gradient(p.tape, p.x), 2 * start[i]);
}

TEST(copies_on_the_device) {
  Problem p;
  p.differentiate(p.work, [&] {
    CHECK_OK(cudaMemcpy(p.work, p.x, bytes, cudaMemcpyDeviceToDevice));
    CHECK_OK(cudaMemcpy(p.work + 8, p.y + 1, 4 * sizeof(double), cudaMemcpyDefault));
    multiply<<<1, n>>>(p.work, p.work, p.work);
  });
  CHECK_EACH(gradient(p.tape, p.x), i >= 8 && i < 12 ? 0 : 2 * start[i]);
  CHECK_EACH(gradient(p.tape, p.y), i >= 1 && i < 5 ? 2 * other[i] : 0);
}

TEST(inputs_overwritten_after_use) {
  Problem p;
  const Doubles fives(n, 5);
  p.differentiate(p.work, [&] {
    multiply<<<1, n>>>(p.work, p.x, p.y);
    CHECK_OK(cudaMemset(p.x, 0, bytes));
    CHECK_OK(cudaMemcpy(p.y, fives.data(), bytes, cudaMemcpyHostToDevice));
    multiply<<<1, n>>>(p.work, p.work, p.y);
    add_to<<<1, n>>>(p.work, p.x);
  });
  CHECK_EACH(gradient(p.tape, p.x), 5 * other[i]);
  CHECK_EACH(p.x, 0);
}

TEST(memset_cuts_the_gradient) {
  Problem p;
  p.differentiate(p.work, [&] {
    multiply<<<1, n>>>(p.work, p.x, p.x);
    CHECK_OK(cudaMemset(p.work + 16, 0, 8 * sizeof(double)));
    CHECK_OK(cudaMemset(p.loss, 0, sizeof(double)));
  });
  CHECK_EACH(gradient(p.tape, p.x), i >= 16 && i < 24 ? 0 : 2 * start[i]);
}

TEST(reading_a_result_on_the_host) {
  Problem p;
  p.differentiate(p.work, [&] {
    multiply<<<1, n>>>(p.work, p.x, p.y);
    CHECK_EACH(p.work, start[i] * other[i]);
  });
  CHECK_EACH(gradient(p.tape, p.x), other[i]);
}

TEST(streams_and_events) {
  Problem p;
  cudaStream_t first, second;
  cudaEvent_t ready;
  CHECK_OK(cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking));
  CHECK_OK(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
  CHECK_OK(cudaEventCreate(&ready));
  p.differentiate(p.work, [&] {
    multiply<<<1, n, 0, first>>>(p.x, p.x, p.x);
    CHECK_OK(cudaEventRecord(ready, first));
    CHECK_OK(cudaMemcpyAsync(p.work, p.y, bytes, cudaMemcpyDeviceToDevice, second));
    CHECK_OK(cudaStreamWaitEvent(second, ready));
    multiply<<<1, n, 0, second>>>(p.work, p.work, p.x);
    CHECK_OK(cudaMemsetAsync(p.x, 0, bytes, second));
    CHECK_OK(cudaStreamSynchronize(second));
    CHECK_OK(cudaStreamDestroy(first));
    CHECK_OK(cudaStreamDestroy(second));
  });
  CHECK_OK(cudaEventDestroy(ready));
  CHECK_EACH(gradient(p.tape, p.x), 2 * start[i] * other[i]);
  CHECK_EACH(gradient(p.tape, p.y), start[i] * start[i]);
}

TEST(temporaries_freed_while_recording) {
  Problem p;
  p.differentiate(p.x, [&] {
    for (int round = 0; round < 2; ++round) {
      double* temporary;
      CHECK_OK(cudaMalloc(&temporary, bytes));
      multiply<<<1, n>>>(temporary, p.x, p.y);
      multiply<<<1, n>>>(p.x, temporary, temporary);
      CHECK_OK(cudaFree(temporary));
    }
  });
  CHECK_EACH(gradient(p.tape, p.x), 4 * std::pow(start[i], 3) * std::pow(other[i], 6));
}

__global__ void pick(double* out, const double* in, const int* where) {
  out[threadIdx.x] = in[where[threadIdx.x]] * threadIdx.x;
}

__global__ void reverse_indices(int* where) { where[threadIdx.x] = n - 1 - where[threadIdx.x]; }

TEST(indices_overwritten_after_use) {
  Problem p;
  const Buffer<int> where(tabulate<int>(n, [](int i) { return i; }));
  p.differentiate(p.y, [&] {
    pick<<<1, n>>>(p.work, p.x, where);
    reverse_indices<<<1, n>>>(where);
    pick<<<1, n>>>(p.y, p.work, where);
  });
  CHECK_EACH(gradient(p.tape, p.x), i * (n - 1 - i));
  CHECK_EACH(gradient(p.tape, p.y), 0);
  CHECK_EACH(where, n - 1 - i);
}

__global__ void negate_by_bits(double* out, const double* in) {
  out[threadIdx.x] = __longlong_as_double(__double_as_longlong(in[threadIdx.x]) ^ 1ull << 63);
}

TEST(memory_that_is_only_touched_as_integers) {
  Problem p;
  p.differentiate(p.work, [&] {
    negate_by_bits<<<1, n>>>(p.work, p.x);
    multiply<<<1, n>>>(p.work, p.work, p.y);
  });
  CHECK_EACH(gradient(p.tape, p.x), -other[i]);
}

__constant__ double gain;
__device__ double staged[n];

__global__ void stage(const double* x) { staged[threadIdx.x] = gain * x[threadIdx.x]; }
__global__ void unstage(double* out) { out[threadIdx.x] = gain * staged[threadIdx.x]; }

TEST(device_variables) {
  Problem p;
  const double gains[] = {3, 5};
  p.differentiate(p.work, [&] {
    CHECK_OK(cudaMemcpyToSymbol(gain, &gains[0], sizeof(double)));
    stage<<<1, n>>>(p.x);
    CHECK_OK(cudaMemcpyToSymbol(gain, &gains[1], sizeof(double)));
    unstage<<<1, n>>>(p.work);
  });
  CHECK_EACH(gradient(p.tape, p.x), 15);
}

__global__ void relax(double* x, const double* rate) {
  x[global_index()] += rate[global_index()] / 500 * sin(x[global_index()]);
}

TEST(a_budget_limits_what_is_saved_and_changes_no_answer) {
  const int steps = 100;
  Doubles by_start(n, 1), by_rate(n), end = start;
  for (int i = 0; i < n; ++i) {
    for (int step = 0; step < steps; ++step) {
      const double slope = 1 + other[i] / 500 * std::cos(end[i]);
      by_start[i] *= slope;
      by_rate[i] = by_rate[i] * slope + std::sin(end[i]) / 500;
      end[i] += other[i] / 500 * std::sin(end[i]);
    }
  }
  const auto near = [](const Doubles& actual, const Doubles& expected) {
    return sum_over(0, n, [&](int i) { return std::abs(actual[i] - expected[i]); }) < 1e-9;
  };
  for (const size_t states : {1000, 30, 8}) {
    check::context = "room for " + std::to_string(states) + " states";
    const Buffer<double> x(start), rate(other), loss(1);
    cuvee::Tape tape(states * bytes);
    tape.record([&] {
      for (int step = 0; step < steps; ++step) relax<<<3, 32>>>(x, rate);
      add_up<<<1, n>>>(loss, x);
    });
    CHECK(tape.saved_bytes() <= states * bytes);
    tape.backward(loss.data());
    CHECK(near(gradient(tape, x), by_start));
    CHECK(near(gradient(tape, rate), by_rate));
    CHECK(near(x.read(), end));
  }
}

__global__ void mix(double* out, const double* a, const double* b) {
  out[threadIdx.x] = sin(a[threadIdx.x]) * cos(b[threadIdx.x]) + a[threadIdx.x] / 2;
}

/// Seeded launches, copies and memsets on the halves of three arrays, then a sum of all six.
static void run_random_steps(uint32_t seed, double* const* arrays, double* loss) {
  const auto next = [&](int limit) { return (seed = scramble(seed)) % limit; };
  const auto half = [&](int which) { return arrays[which / 2] + which % 2 * n / 2; };
  for (int step = 0; step < 40; ++step) {
    double *const out = half(next(6)), *const a = half(next(6)), *const b = half(next(6));
    const int kind = next(12);
    if (kind == 0) {
      CHECK_OK(cudaMemset(out, 0, bytes / 4));
    } else if (kind < 3 && out != a) {
      CHECK_OK(cudaMemcpy(out, a, bytes / 2, cudaMemcpyDefault));
    } else if (kind < 5) {
      add_to<<<1, n / 2>>>(out, a);
    } else {
      mix<<<1, n / 2>>>(out, a, b);
    }
  }
  for (int which = 0; which < 3; ++which) add_up<<<1, n>>>(loss, arrays[which]);
}

TEST(random_sequences_against_finite_differences) {
  const auto moved = [](int which, double step) {
    return tabulate<double>(n, [=](int i) { return start[(i + which) % n] / 9 + step * other[i]; });
  };
  for (uint32_t seed = 0; seed < 30; ++seed) {
    check::context = "seed " + std::to_string(seed);
    double derivative = 0, difference = 0;
    for (const double step : {-1e-8, 0.0, 1e-8}) {
      const Buffer<double> a(moved(0, step)), b(moved(1, step)), c(moved(2, step)), loss(1);
      double* const arrays[] = {a, b, c};
      if (step != 0) {
        run_random_steps(seed, arrays, loss);
        difference += loss.read()[0] / (2 * step);
        continue;
      }
      cuvee::Tape tape(seed % 3 * seed * bytes);
      tape.record([&] { run_random_steps(seed, arrays, loss); });
      tape.backward(loss.data());
      for (double* array : arrays) {
        const Doubles slopes = gradient(tape, array);
        derivative += sum_over(0, n, [&](int i) { return slopes[i] * other[i]; });
      }
    }
    CHECK(std::abs(derivative - difference) < 1e-4 * (10 + std::abs(difference)));
  }
}

/// Writes a row from another, which may be the same, in one of several ways.
template <int way>
__global__ void next_row(double* rows, int to, int from, int width) {
  const auto step = [&](int i) {
    rows[to * width + i] = sin(rows[from * width + i]) + 0.5 * rows[from * width + i];
  };
  if constexpr (way == 0) {
    if (global_index() < width) step(global_index());
  } else if constexpr (way == 1) {
    for (int i = global_index(); i < width; i += blockDim.x * gridDim.x) step(i);
  } else if (global_index() == 0) {
#pragma nounroll
    for (int i = 0; i != width; ++i) step(way == 2 ? i : width - 1 - i);
  }
}

template <int way>
static void check_rows() {
  constexpr int rows = 12, steps = 30, width = 50;
  const Doubles first = random_values<double>(rows * width, 5, way);
  const auto pick = [](int step, int salt) { return int(scramble(step * 2 + salt) % rows); };
  check::context = "way " + std::to_string(way);
  for (const size_t budget : {~size_t{0}, 6 * width * sizeof(double)}) {
    const Buffer<double> all(first), loss(1);
    Doubles values = first, slopes(first.size(), 1), expected(first.size());
    std::vector<int> origins = tabulate<int>(rows, [](int row) { return row; });
    cuvee::Tape tape(budget);
    tape.record([&] {
      for (int step = 0; step < steps; ++step) {
        const int to = pick(step, 0), from = pick(step, 1);
        next_row<way><<<2, way == 1 ? 8 : 32>>>(all, to, from, width);
        origins[to] = origins[from];
        for (int i = 0; i < width; ++i) {
          const double value = values[from * width + i];
          slopes[to * width + i] = slopes[from * width + i] * (std::cos(value) + 0.5);
          values[to * width + i] = std::sin(value) + 0.5 * value;
        }
      }
      add_up<<<rows, width>>>(loss, all);
    });
    CHECK(tape.saved_bytes() <= steps * width * sizeof(double));
    const Doubles after = all.read();
    tape.backward(loss.data());
    CHECK(all.read() == after);
    for (int at = 0; at < rows * width; ++at)
      expected[origins[at / width] * width + at % width] += slopes[at];
    const Doubles found = gradient(tape, all, rows * width);
    for (int at = 0; at < rows * width; ++at) CHECK(std::abs(found[at] - expected[at]) < 1e-9);
  }
}

TEST(only_the_rows_that_are_overwritten_are_saved) {
  check_rows<0>();
  check_rows<1>();
  check_rows<2>();
  check_rows<3>();
}

TEST(a_history_of_states_in_one_allocation_saves_nothing) {
  const Buffer<double> states(100 * n, 1);
  cuvee::Tape tape;
  tape.record([&] {
    for (int step = 1; step < 100; ++step) next_row<1><<<1, 32>>>(states, step, step - 1, n);
  });
  CHECK_EQ(tape.saved_bytes(), 0u);
}

__device__ const double* chosen_input;
__global__ void square_chosen(double* out) {
  out[threadIdx.x] = chosen_input[threadIdx.x] * chosen_input[threadIdx.x];
}

TEST(a_pointer_in_a_variable_that_changes) {
  Problem p;
  p.differentiate(p.y, [&] {
    for (const auto& [to, from] : {std::pair(p.work.data(), p.x.data()), {p.y, p.work}}) {
      CHECK_OK(cudaMemcpyToSymbol(chosen_input, &from, sizeof from));
      square_chosen<<<1, n>>>(to);
    }
  });
  CHECK_EACH(gradient(p.tape, p.x), 4 * std::pow(start[i], 3));
}

__global__ void clear_chosen(int4* words, const int* which) { words[*which + threadIdx.x] = {}; }

TEST(integers_that_overwrite_floating_values) {
  Problem p;
  const Buffer<int> which(1, 3);
  p.differentiate(p.x, [&] {
    clear_chosen<<<1, 2>>>(reinterpret_cast<int4*>(p.x.data()), which);
    CHECK_OK(cudaMemset(which, 0, which.bytes()));
  });
  CHECK_EACH(gradient(p.tape, p.x), i < 6 || i >= 10);
}

// The arrays are 3 slices of 4 rows of 8.
TEST(pitched_copies_and_fills) {
  constexpr size_t item = sizeof(double), pitch = 8 * item;
  Problem p;
  p.differentiate(p.work, [&] {
    CHECK_OK(cudaMemcpy2D(p.work + 1, pitch, p.x + 2, pitch, 5 * item, 12, cudaMemcpyDefault));
    CHECK_OK(cudaMemset2DAsync(p.work + 3, 2 * pitch, 0, item, 6));
    cudaMemcpy3DParms copy = {.srcPos = {0, 1, 1},
                              .srcPtr = {p.y.data(), pitch, pitch, 4},
                              .dstPos = {6 * item, 0, 0},
                              .dstPtr = {p.work.data(), pitch, pitch, 4},
                              .extent = {2 * item, 3, 2},
                              .kind = cudaMemcpyDefault};
    CHECK_OK(cudaMemcpy3D(&copy));
    multiply<<<1, n>>>(p.work, p.work, p.work);
    CHECK_OK(cudaMemset3D({p.work.data(), pitch, pitch, 4}, 0, {pitch, 1, 3}));
  });
  const auto is_kept = [](int place) { return place / 8 % 4 != 0; };
  CHECK_EACH(gradient(p.tape, p.x),
             i % 8 >= 2 && i % 8 < 7 && i % 16 != 4 && is_kept(i) ? 2 * start[i] : 0);
  CHECK_EACH(gradient(p.tape, p.y), i % 8 < 2 && i >= 32 && i / 8 % 4 >= 2 ? 2 * other[i] : 0);
}
