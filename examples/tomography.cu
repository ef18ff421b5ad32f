// Recovers a volume of glowing smoke from pictures of it, by gradient descent through tex3D.
#include <cstdio>
#include <cuvee/array.hpp>
#include <cuvee/grad.hpp>
#include <cuvee/texture.hpp>

constexpr int size = 24;    // Voxels along each axis.
constexpr int pixels = 32;  // Along each side of a view.
constexpr int views = 24;
constexpr int steps = 40;

using Volume = cuvee::Texture<float, 3>;

// A block of the grid's z axis for each view, which looks at the centre from around the equator.
// NOLINTNEXTLINE(performance-unnecessary-value-param): kernels take their arguments by value.
__global__ void render(Volume volume, float* pictures) {
  const int column = threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  const float angle = blockIdx.z * (3.14159265F / views);
  const float across = (column + 0.5F) / pixels - 0.5F;
  float light = 0;
  float transmittance = 1;
  for (int step = 0; step < steps; ++step) {
    const float along = (step + 0.5F) / steps - 0.5F;
    const float density =
        volume(0.5F + across * cosf(angle) - along * sinf(angle), (row + 0.5F) / pixels,
               0.5F + across * sinf(angle) + along * cosf(angle));
    const float passed = expf(-density / steps);
    light += transmittance * (1 - passed);
    transmittance *= passed;
  }
  pictures[(blockIdx.z * pixels + row) * pixels + column] = light;
}

// A ring with a ball inside it.
std::vector<float> make_smoke() {
  std::vector<float> voxels;
  for (int index = 0; index < size * size * size; ++index) {
    const auto coordinate = [](int place) { return (float(place % size) + 0.5F) / size - 0.5F; };
    const float x = coordinate(index);
    const float y = coordinate(index / size);
    const float z = coordinate(index / size / size);
    const float ring = std::hypot(std::hypot(x, y) - 0.28F, z);
    const float ball = std::hypot(x, y, z - 0.15F);
    voxels.push_back(3 * std::exp(-150 * ring * ring) + 4 * std::exp(-100 * ball * ball));
  }
  return voxels;
}

int main() {
  const dim3 grid(1, pixels / 8, views);
  const dim3 block(pixels, 8);
  const cuvee::Array<float> truth({size, size, size}, make_smoke());
  Volume volume(truth, {.address = cudaAddressModeBorder, .normalised = true});
  cuvee::Array<float> observed({views, pixels, pixels});
  render<<<grid, block>>>(volume, observed.data());

  cuvee::Array<float> guess(truth.shape()), gradient(truth.shape()), velocity(truth.shape());
  cuvee::Array<float> pictures(observed.shape()), residual(observed.shape());
  for (int round = 0; round <= 60; ++round) {
    volume.update(guess);
    render<<<grid, block>>>(volume, pictures.data());
    residual = pictures - observed;
    if (round % 20 == 0) {
      const float error =
          cuvee::sum((guess - truth) * (guess - truth)).item() / cuvee::sum(truth * truth).item();
      std::printf("round %2d: the volume is off by %.1f%%\n", round, 100 * std::sqrt(error));
    }
    gradient = 0;
    cuvee::backward(render, {grid, block}, cuvee::wrt(volume, gradient.data()),
                    cuvee::wrt(pictures.data(), residual.data()));
    velocity = 0.8F * velocity - gradient;
    guess = cuvee::maximum(guess + velocity, 0.F);
  }
}
