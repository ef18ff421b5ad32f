#pragma once

#include <cstdint>

namespace cuvee {

/// Whether a device looks for memory errors and races, and what the first one then does.
enum class Checking : uint8_t { off, ends_program, fails_kernel };

}  // namespace cuvee
