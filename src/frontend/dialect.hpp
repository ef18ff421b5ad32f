#pragma once

#include <string>

namespace cuvee::frontend {

/// Closes up launch brackets written as `<< <` and `>> >`, which nvcc accepts and some editors
/// insist on, and has tests of `__NVCC__` ask for CUDA. Nothing else moves.
void respell_for_clang(std::string& source);

}  // namespace cuvee::frontend
