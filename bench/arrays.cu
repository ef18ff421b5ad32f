// Times array operations. Each line is a name, the milliseconds, and the least bytes moved.
#include <cuda_fp16.h>

#include <cuvee/array.hpp>
#include <iostream>

#include "common/timing.h"

using cuvee::Array;
using cuvee::Shape;

namespace {

template <class T>
size_t bytes_of(const Array<T>& array) {
  return array.size() * sizeof(T);
}

/// `operation` takes one of several arrays in turn, so that no cache holds a small one.
template <class T>
void time(const std::string& name, const std::string& type, const Shape& shape, double passes,
          auto operation) {
  std::vector<Array<T>> inputs;
  do {
    inputs.emplace_back(cuvee::astype<T>(cuvee::random_integers(shape, 0, 256, inputs.size())));
  } while (inputs.size() < 8 && bytes_of(inputs[0]) < 200e6);
  size_t turn = 0;
  const double milliseconds = bench::median_milliseconds(
      [&] { operation(inputs[turn++ % inputs.size()]); }, cudaDeviceSynchronize);
  std::cout << name << ", " << type << ' ' << shape << '\t' << milliseconds << '\t'
            << passes * bytes_of(inputs[0]) << '\n';
}

template <class T>
void time_reversals(const std::string& type, const Shape& shape) {
  for (const std::vector<int>& axes : {std::vector{2}, {0}, {0, 1}, {0, 1, 2}}) {
    const std::string name = (std::ostringstream() << Shape(axes)).str();
    time<T>("reverse " + name, type, shape, 2, [&](Array<T>& a) { reverse(a, axes).eval(); });
    time<T>("reverse in place " + name, type, shape, 2,
            [&](Array<T>& a) { reverse_in_place(a, axes); });
  }
}

}  // namespace

int main(int count, char** arguments) {
  // A GPU gets eight times the elements.
  const int scale = count > 1 && arguments[1] == std::string("large") ? 2 : 1;
  const Shape cube = {256 * scale, 256 * scale, 256 * scale};
  const Shape image = {4096, 4096, 3};
  const auto time_cube = [&](const std::string& name, double passes, auto operation) {
    time<float>(name, "float32", cube, passes, operation);
  };
  time<float>("copy", "float32", {2 * cube.count()}, 2, [](Array<float>& a) { a.copy(); });
  time_reversals<float>("float32", cube);
  time_reversals<uint8_t>("uint8", image);
  if (scale > 1) time_reversals<uint8_t>("uint8", {16384, 16384, 3});
  time_reversals<__half>("float16", {scale > 1 ? 255 : 31, 257, 4099});
  if (scale > 1) time_reversals<float>("float32", {3, 3, 3});
  for (const std::vector<int>& order : {std::vector{2, 1, 0}, {0, 2, 1}, {1, 0, 2}}) {
    time_cube((std::ostringstream() << "permute " << Shape(order)).str(), 2,
              [&](Array<float>& a) { permute(a, order); });
  }
  time<uint8_t>("permute (2, 0, 1)", "uint8", image, 2,
                [](Array<uint8_t>& a) { permute(a, {2, 0, 1}); });
  const Array<float> b = cuvee::random_normal(cube, 1), c = cuvee::random_normal(cube, 2);
  time_cube("a*b+sin(c)", 4, [&](Array<float>& a) { (a * b + sin(c)).eval(); });
  time_cube("sum", 1, [](Array<float>& a) { sum(a); });
  for (int axis = 0; axis < 3; ++axis) {
    time_cube("sum " + std::to_string(axis), 1, [&](Array<float>& a) { sum(a, axis); });
    time_cube("cumsum " + std::to_string(axis), 2, [&](Array<float>& a) { cumsum(a, axis); });
  }
  return cudaDeviceSynchronize();
}
