#pragma once

#include <span>

#include "frontend/unit.hpp"
#include "runtime/runtime.hpp"
#include "support/loader.hpp"

namespace cuvee {

/// Whether a file on the command line is a library rather than a source.
bool is_library_file(llvm::StringRef file);

/// Links host code against the CUDA runtime, the libraries that the options name, and this process.
class HostLinker {
 public:
  HostLinker(const frontend::Options& options, runtime::Runtime& runtime);

  /// Links the units together, and registers their kernels.
  void add(std::span<const frontend::Unit> units);

  void* find(const std::string& symbol) { return loader_.find(symbol); }
  void run_initializers() { loader_.run_initializers(); }

 private:
  void add_library(const std::string& name, const std::vector<std::string>& folders);
  void add_library_file(const std::string& path);
  void* resolve(const std::string& symbol);

  runtime::Runtime& runtime_;
  Loader loader_;
  std::vector<void*> libraries_;
  bool skipped_gpu_library_ = false;
};

}  // namespace cuvee
