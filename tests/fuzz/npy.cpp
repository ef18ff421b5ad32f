#include <cuvee/array/npy_header.hpp>

#include "fuzz.hpp"

void fuzz(const std::string& input) {
  std::istringstream file(input);
  const cuvee::detail::NpyHeader header(file, "input");
  cuvee::detail::validate(header.shape, sizeof(double));
  expect(file.good() && header.shape.count() >= 0);
}
