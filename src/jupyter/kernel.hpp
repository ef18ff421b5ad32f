#pragma once

#include <span>
#include <string>

namespace cuvee::jupyter {

/// Serves Jupyter until it says to stop. `flags` are those of `cuvee run`.
[[noreturn]] void run_kernel(const std::string& connection_file,
                             std::span<const std::string> flags);

}  // namespace cuvee::jupyter
