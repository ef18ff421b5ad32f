#pragma once

#include <future>
#include <span>

#include "frontend/unit.hpp"
#include "runtime/runtime.hpp"

namespace cuvee {

/// Source files, compiled for a device. Only one may exist in a process.
class Program {
 public:
  /// Opens the device, with `open`, while it compiles. Writes the compiler's diagnostics to
  /// standard error, and throws if any file has errors.
  Program(frontend::Options options, const std::function<std::unique_ptr<Device>()>& open);

  /// Links the host's code, runs `main` and exits with its status.
  [[noreturn]] void run(std::span<const std::string> arguments);

  /// What the device's compiler makes of a kernel, named as in the source.
  std::string show(const std::string& kernel,
                   const std::function<std::string(runtime::Kernel&)>& describe);

 private:
  frontend::Options options_;
  Cache cache_;
  std::unique_ptr<Device> device_;
  std::optional<runtime::Runtime> runtime_;
  std::vector<frontend::Unit> units_;
};

}  // namespace cuvee
