#pragma once

namespace cuvee::kernel {

/// NVPTX's address spaces, which device IR uses on both devices.
inline constexpr unsigned generic_space = 0;
inline constexpr unsigned global_space = 1;
inline constexpr unsigned shared_space = 3;
inline constexpr unsigned constant_space = 4;

}  // namespace cuvee::kernel
