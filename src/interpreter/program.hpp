#pragma once

#include <future>
#include <span>

#include "frontend/unit.hpp"
#include "interpreter/device_opener.hpp"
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

  runtime::Runtime& runtime() { return *runtime_; }

 private:
  frontend::Options options_;
  Cache cache_;
  DeviceOpener opener_;
  std::optional<runtime::Runtime> runtime_;
  std::vector<frontend::Unit> units_;
};

}  // namespace cuvee
