#pragma once

#include <string>

namespace cuvee::frontend {

/// Closes up launch brackets written as `<< <` and `>> >`, which nvcc accepts and some editors
/// insist on. Nothing else moves.
void join_launch_brackets(std::string& source);

}  // namespace cuvee::frontend
