#pragma once

#include <future>

#include "device/device.hpp"
#include "frontend/options.hpp"

namespace cuvee {

/// Opens a device on another thread. A driver takes as long to start as a small file to compile, so
/// compiling can begin on a bet that the GPU is the same as last time.
class DeviceOpener {
 public:
  using Open = std::function<std::unique_ptr<Device>()>;

  DeviceOpener(const frontend::Options& options, const Cache& cache, Open open);

  /// Does nothing the second time.
  void start();
  /// What to compile for. It starts the device, and waits for it, only if there is no last time.
  int likely_architecture();
  /// The same, for certain.
  int architecture();
  Device& device();
  void wait_until_warm() { warming_.wait(); }

 private:
  const Cache& cache_;
  const Open open_;
  const Digest key_;
  const int requested_;
  int remembered_ = 0;
  std::shared_future<std::unique_ptr<Device>> device_;
  std::future<void> warming_;
};

}  // namespace cuvee
