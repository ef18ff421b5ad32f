#pragma once

#include <span>

#include "frontend/host_code.hpp"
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
  /// The same for a static library's symbol, but null if there is none.
  void* find_in_archives(const std::string& symbol);
  void run_initializers() { loader_.run_initializers(); }

  /// By its path, or by its name as after -l.
  void add_library(const std::string& name);
  /// The address of a symbol that no object defines, or null.
  void* resolve(const std::string& symbol);
  void register_kernels(const std::string& unit, const frontend::KernelTableRow* table);
  runtime::Runtime& runtime() { return runtime_; }

 private:
  void add_library_file(const std::string& path);

  runtime::Runtime& runtime_;
  std::vector<std::string> folders_;
  Loader loader_;
  std::vector<void*> libraries_;
  bool has_archives_ = false;
};

}  // namespace cuvee
