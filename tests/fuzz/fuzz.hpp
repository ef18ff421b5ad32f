// Each harness defines `fuzz`. Refusing an input is right; crashing or hanging on one is not.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cuvee/error.hpp>
#include <string>

void fuzz(const std::string& input);

inline void expect(bool holds) {
  if (!holds) std::abort();
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, size_t size) {
  try {
    fuzz({bytes, bytes + size});
  } catch (const cuvee::Error& error) {
    expect(*error.what() != '\0');
  }
  return 0;
}
