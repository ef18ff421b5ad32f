#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "frontend/options.hpp"

namespace cuvee::frontend {

/// The ways in which a file is parsed: a .cu file twice, others once.
enum class Side : uint8_t { c, cxx, cuda_host, cuda_device };

inline bool is_cuda(Side side) { return side == Side::cuda_host || side == Side::cuda_device; }

/// Clang's -cc1 arguments, without the user's macros and include folders.
std::vector<std::string> language_arguments(Side side, const Options& options);

/// The arguments for the user's include folders.
std::vector<std::string> search_arguments(const Options& options);

/// Where a CUDA toolkit would be, for its libraries such as cuBLAS. It need not exist.
std::string toolkit_folder();

}  // namespace cuvee::frontend
