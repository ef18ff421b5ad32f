// Device code for a caller that is not C++, and so must be told the kernels' types.
#pragma once

#include <string>

#include "frontend/options.hpp"
#include "support/cache.hpp"

namespace cuvee::frontend {

struct DeviceUnit {
  Bytes bitcode;
  /// JSON with "kernels", "templates" and "variables". If the source has a host function
  /// `cuvee_choose` that starts with a launch, "chosen" is the kernel that it launches.
  std::string description;
  std::string diagnostics;
  bool failed = false;
};

/// Compiles the device side alone, or finds it in the cache. Its variables merge with those of the
/// same name in other units. A source that needs no CUDA header is far quicker without the prelude.
DeviceUnit compile_device_unit(const std::string& file, const std::string& source,
                               const Options& options, const Cache& cache, bool with_prelude);

}  // namespace cuvee::frontend
