// Recovers how well each cell of a plate conducts heat from a few snapshots of its temperature. A
// `cuvee::Tape` differentiates the whole simulation, whose 1,000 steps each overwrite the last.
// Writes diffusion_true.png and diffusion_recovered.png.
//
//   ./dev run examples/recover_diffusion.cu [-- TAPE_BUDGET_IN_BYTES]

#include <cstdint>
#include <cstdio>
#include <cuvee/display.hpp>
#include <cuvee/grad.hpp>
#include <random>
#include <string>

#include "optimise.cuh"

constexpr int side = 32;
constexpr int cell_count = side * side;
constexpr int time_steps = 1000;
constexpr int steps_per_snapshot = 50;
constexpr int iterations = 60;
constexpr float time_step = 0.008f;

// A thread exchanges heat within its own square of four cells, so the update can be in place. The
// squares shift by one cell on odd steps, and wrap around the edges. A cell's conductivity governs
// its exchanges to the right and downwards.
__global__ void diffuse(float* temperature, const float* conductivity, int shift) {
  const int left = 2 * threadIdx.x + shift, right = (left + 1) % side;
  const int top = 2 * threadIdx.y + shift, bottom = (top + 1) % side;
  const auto exchange = [&](int from, int to) {
    const float flow = time_step * conductivity[from] * (temperature[from] - temperature[to]);
    temperature[from] -= flow;
    temperature[to] += flow;
  };
  exchange(top * side + left, top * side + right);
  exchange(bottom * side + left, bottom * side + right);
  exchange(top * side + left, bottom * side + left);
  exchange(top * side + right, bottom * side + right);
}

__global__ void add_squared_error(const float* temperature, const float* snapshot, float* loss) {
  const int i = blockIdx.x * side + threadIdx.x;
  const float difference = temperature[i] - snapshot[i];
  atomicAdd(loss, difference * difference / cell_count);
}

void copy_cells(float* to, const float* from) {
  check(cudaMemcpy(to, from, cell_count * sizeof(float), cudaMemcpyDeviceToDevice));
}

// Calls `observe` with the number of each snapshot as its time comes.
template <class Observe>
void simulate(float* temperature, const float* initial, const float* conductivity,
              Observe observe) {
  copy_cells(temperature, initial);
  for (int step = 0; step < time_steps; ++step) {
    diffuse<<<1, dim3(side / 2, side / 2)>>>(temperature, conductivity, step % 2);
    if ((step + 1) % steps_per_snapshot == 0) observe(step / steps_per_snapshot);
  }
}

// A conducting ring around an insulating spot.
float true_conductivity(int cell) {
  const int row = cell / side, column = cell % side;
  const float radius = std::hypot(column - 0.45f * side, row - 0.55f * side) / side;
  const auto bump = [](float distance) { return std::exp(-distance * distance); };
  return 1 + bump((radius - 0.3f) / 0.07f) - 0.6f * bump(radius / 0.12f);
}

double relative_error(const float* estimate, const float* truth) {
  double difference = 0, norm = 0;
  for (int i = 0; i < cell_count; ++i) {
    difference += std::pow(estimate[i] - truth[i], 2);
    norm += std::pow(truth[i], 2);
  }
  return std::sqrt(difference / norm);
}

int main(int argc, char** argv) {
  const size_t budget = argc > 1 ? std::stoull(argv[1]) : SIZE_MAX;
  const auto truth = zeros<float>(cell_count), estimate = zeros<float>(cell_count);
  const auto initial = zeros<float>(cell_count), temperature = zeros<float>(cell_count);
  const auto snapshots = zeros<float>(time_steps / steps_per_snapshot * cell_count);
  const auto loss = zeros<float>(1);

  std::mt19937 generator(1);
  std::uniform_real_distribution<float> noise(-1, 1);
  for (int i = 0; i < cell_count; ++i) {
    truth[i] = true_conductivity(i);
    estimate[i] = 1;
    initial[i] = noise(generator);
  }
  simulate(temperature.get(), initial.get(), truth.get(),
           [&](int snapshot) { copy_cells(&snapshots[snapshot * cell_count], temperature.get()); });

  Adam adam(estimate.get(), cell_count);
  for (int iteration = 0;; ++iteration) {
    // Under a budget, the tape keeps checkpoints and recomputes the steps between them.
    cuvee::Tape tape(budget);
    tape.record([&] {
      check(cudaMemset(loss.get(), 0, sizeof(float)));
      simulate(temperature.get(), initial.get(), estimate.get(), [&](int snapshot) {
        add_squared_error<<<side, side>>>(temperature.get(), &snapshots[snapshot * cell_count],
                                          loss.get());
      });
    });
    finish();
    if (iteration % 10 == 0) {
      std::printf("iteration %2d: loss %.3e, conductivity off by %.2f%%\n", iteration, loss[0],
                  100 * relative_error(estimate.get(), truth.get()));
    }
    if (iteration == iterations) break;

    tape.backward(loss.get());
    adam.step(tape.grad(estimate.get()), 0.2f * (iterations - iteration) / iterations);
  }

  const cuvee::Shading shading = {.map = cuvee::ColourMap::magma, .low = 0, .high = 2};
  cuvee::image(truth.get(), side, side, shading).save("diffusion_true.png");
  cuvee::image(estimate.get(), side, side, shading).save("diffusion_recovered.png");
  std::printf("wrote diffusion_true.png and diffusion_recovered.png\n");
}
