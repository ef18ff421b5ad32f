// Fits coloured Gaussians to a picture. The kernels are ordinary CUDA, and `cuvee::backward`
// supplies their gradients. Writes gaussians_target.png and gaussians_fitted.png.
//
//   ./dev run examples/fit_gaussians.cu

#include <cstdio>
#include <cuvee/display.hpp>
#include <cuvee/grad.hpp>
#include <random>

#include "optimise.cuh"

using cuvee::wrt;

constexpr int side = 128;
constexpr int pixel_count = side * side;
constexpr int gaussians_across = 12;
constexpr int gaussian_count = gaussians_across * gaussians_across;
constexpr int iterations = 200;

struct Gaussian {
  float2 centre;
  float2 first_axis, second_axis;  // a longer axis makes the Gaussian narrower along it
  float3 colour;
};

// The centre of the i-th of `count` equal cells that cover [-1, 1].
__host__ __device__ float cell_centre(int i, int count) { return (i + 0.5f) * 2 / count - 1; }

// A sun over two ranges of hills.
__global__ void paint_target(float3* picture) {
  const float x = cell_centre(threadIdx.x, side), y = cell_centre(blockIdx.x, side);
  float3 colour = {0.75f + 0.35f * y, 0.45f + 0.1f * y, 0.45f - 0.3f * y};
  const auto cover = [&](float depth, float3 paint) {
    const float share = __saturatef(0.5f + 20 * depth);
    colour = {colour.x + share * (paint.x - colour.x), colour.y + share * (paint.y - colour.y),
              colour.z + share * (paint.z - colour.z)};
  };
  cover(0.3f - hypotf(x - 0.3f, y + 0.3f), {1.0f, 0.9f, 0.5f});
  cover(y - 0.15f - 0.15f * sinf(4 * x), {0.3f, 0.25f, 0.45f});
  cover(y - 0.55f - 0.15f * cosf(3 * x + 1), {0.05f, 0.25f, 0.2f});
  picture[blockIdx.x * side + threadIdx.x] = colour;
}

__global__ void render(const Gaussian* gaussians, int count, float3* picture) {
  const float x = cell_centre(threadIdx.x, side), y = cell_centre(blockIdx.x, side);
  float3 sum = {};
  for (int i = 0; i < count; ++i) {
    const Gaussian gaussian = gaussians[i];
    const float dx = x - gaussian.centre.x, dy = y - gaussian.centre.y;
    const float u = dx * gaussian.first_axis.x + dy * gaussian.first_axis.y;
    const float v = dx * gaussian.second_axis.x + dy * gaussian.second_axis.y;
    const float weight = expf(-gaussian_count * (u * u + v * v));
    sum.x += weight * gaussian.colour.x;
    sum.y += weight * gaussian.colour.y;
    sum.z += weight * gaussian.colour.z;
  }
  picture[blockIdx.x * side + threadIdx.x] = sum;
}

__global__ void add_squared_error(const float3* picture, const float3* target, float* loss) {
  const int i = blockIdx.x * side + threadIdx.x;
  const float red = picture[i].x - target[i].x, green = picture[i].y - target[i].y;
  const float blue = picture[i].z - target[i].z;
  atomicAdd(loss, (red * red + green * green + blue * blue) / (3 * pixel_count));
}

int main() {
  const auto gaussians = zeros<Gaussian>(gaussian_count);
  const auto d_gaussians = zeros<Gaussian>(gaussian_count);
  const auto picture = zeros<float3>(pixel_count), d_picture = zeros<float3>(pixel_count);
  const auto target = zeros<float3>(pixel_count);
  const auto loss = zeros<float>(1), d_loss = zeros<float>(1);

  std::mt19937 generator(1);
  std::uniform_real_distribution<float> dim(0, 0.3f);
  for (int i = 0; i < gaussian_count; ++i) {
    gaussians[i] = {.centre = {cell_centre(i % gaussians_across, gaussians_across),
                               cell_centre(i / gaussians_across, gaussians_across)},
                    .first_axis = {0.5f, 0},
                    .second_axis = {0, 0.5f},
                    .colour = {dim(generator), dim(generator), dim(generator)}};
  }
  d_loss[0] = 1;  // it stays 1, because the kernel only adds to the loss
  paint_target<<<side, side>>>(target.get());

  Adam adam(gaussians.get(), gaussian_count);
  for (int iteration = 0;; ++iteration) {
    check(cudaMemset(loss.get(), 0, sizeof(float)));
    render<<<side, side>>>(gaussians.get(), gaussian_count, picture.get());
    add_squared_error<<<side, side>>>(picture.get(), target.get(), loss.get());
    finish();
    if (iteration % 50 == 0) std::printf("iteration %3d: loss %.3e\n", iteration, loss[0]);
    if (iteration == iterations) break;

    // The same launches, last first. The first adds to d_picture and the second consumes it.
    check(cudaMemset(d_gaussians.get(), 0, gaussian_count * sizeof(Gaussian)));
    cuvee::backward(add_squared_error, {side, side}, wrt(picture.get(), d_picture.get()),
                    target.get(), wrt(loss.get(), d_loss.get()));
    cuvee::backward(render, {side, side}, wrt(gaussians.get(), d_gaussians.get()), gaussian_count,
                    wrt(picture.get(), d_picture.get()));
    adam.step(d_gaussians.get(), 0.02f * (iterations - iteration) / iterations);
  }

  cuvee::image(target.get(), side, side).save("gaussians_target.png");
  cuvee::image(picture.get(), side, side).save("gaussians_fitted.png");
  std::printf("wrote gaussians_target.png and gaussians_fitted.png\n");
}
