#pragma once

#include <functional>
#include <string>

#include "frontend/options.hpp"
#include "support/cache.hpp"

namespace cuvee::frontend {

/// One compiled source file.
struct Unit {
  std::string file;
  std::string name;  ///< Distinguishes its symbols from those of other files.
  Bytes host_object;
  Bytes device_bitcode;  ///< Not optimised. Empty unless the file is CUDA.
  std::string diagnostics;
  bool failed = false;
};

/// Compiles a .cu, .cpp or .c file, or finds it in the cache. `options.architecture` must be set.
Unit compile_unit(const std::string& file, const Options& options, const Cache& cache);
/// The same, for text that stands in for the file's contents.
Unit compile_unit(const std::string& file, const std::string& source, const Options& options,
                  const Cache& cache);

}  // namespace cuvee::frontend
