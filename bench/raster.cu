// Times the rasteriser on a canvas of 900x600. Each line is a name and the milliseconds, which
// include clearing the aggregates.
#include <cuvee/raster.hpp>
#include <iostream>

#include "common/timing.h"

using cuvee::Array;
using cuvee::Index;
namespace raster = cuvee::raster;

int main(int count, char** arguments) {
  const Index points = count > 1 ? std::stol(arguments[1]) : 100'000'000;
  const raster::Canvas canvas(900, 600, {-1, 1}, {-1, 1});
  raster::Count counts(canvas);
  raster::Sum sums(canvas);
  const auto time = [&](const std::string& name, auto draw) {
    const auto clear_and_draw = [&] {
      counts.clear();
      sums.clear();
      draw();
    };
    std::cout << name << '\t' << bench::median_milliseconds(clear_and_draw, cudaDeviceSynchronize)
              << '\n';
  };

  const Array<float> values = cuvee::random_uniform({points}, 1);
  const auto time_points = [&](const std::string& name, const Array<float>& xy) {
    time("points, " + name + ", count and sum",
         [&] { canvas.points(xy[0], xy[1], counts, sums.of(values)); });
    time("points, " + name + ", count", [&] { canvas.points(xy[0], xy[1], counts); });
  };
  time_points("uniform", cuvee::random_uniform({2, points}, 2) * 2 - 1);
  time_points("clustered", cuvee::random_normal({2, points}, 3) * 0.1);
  time_points("tightly clustered", cuvee::random_normal({2, points}, 4) * 0.01);

  const Array<float> xs = cuvee::linspace(-0.999, 0.999, 10'000);
  Array<float> walks = cumsum(cuvee::random_normal({points / 100'000, xs.size()}, 5), 1);
  walks *= 0.999 / max(abs(walks));
  time("lines, random walks", [&] { canvas.lines(xs, walks, {}, counts); });
  time("lines, random walks, antialiased", [&] { canvas.lines(xs, walks, {.width = 1}, counts); });
  const Array<float> jumps = cuvee::random_uniform({2, points / 200}, 6) * 2 - 1;
  time("lines, long segments", [&] { canvas.lines(jumps[0], jumps[1], {}, counts); });
  return cudaDeviceSynchronize();
}
