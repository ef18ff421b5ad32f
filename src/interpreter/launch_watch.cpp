#include "interpreter/launch_watch.hpp"

#include <llvm/ADT/StringExtras.h>

#include <format>

#include "support/loader.hpp"

namespace cuvee {

constexpr const char* restart_advice =
    "%restart starts a new process with every definition, without running statements again";

LaunchWatch::LaunchWatch(runtime::Runtime& runtime) : runtime_(runtime) {
  runtime.on_launch = [this](const runtime::Kernel& kernel, dim3 grid, dim3 block,
                             cudaError_t status) {
    const std::scoped_lock lock(mutex_);
    std::string& refusal = launched_[&kernel];
    if (status == cudaSuccess || !refusal.empty()) return;
    refusal = std::format(
        "the launch of the kernel '{}' with grid ({}, {}, {}) and block ({}, {}, {}) failed: {}",
        kernel::display_name(kernel.symbol()), grid.x, grid.y, grid.z, block.x, block.y, block.z,
        describe(status));
  };
}

std::string LaunchWatch::suspects() const {
  std::vector<std::string> names;
  for (const auto& [kernel, refusal] : launched_)
    names.push_back(std::format("'{}'", kernel::display_name(kernel->symbol())));
  if (names.empty()) return "a kernel";
  return (names.size() == 1 ? "the kernel " : "one of the kernels ") + llvm::join(names, ", ");
}

/// Waiting would spoil a capture that goes on in the next cell.
bool LaunchWatch::is_capturing() {
  const auto ask = CUVEE_RUNTIME_FUNCTION(runtime_.context.device, cudaStreamIsCapturing);
  std::erase_if(captured_, [&](cudaStream_t stream) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    return ask(stream, &status) != cudaSuccess || status == cudaStreamCaptureStatusNone;
  });
  return !captured_.empty();
}

void* LaunchWatch::begin_capture() {
  static LaunchWatch* const watch = this;
  return address_of([](cudaStream_t stream, cudaStreamCaptureMode mode) {
    watch->captured_.push_back(stream);
    void* real = watch->runtime_.function("cudaStreamBeginCapture");
    return real ? reinterpret_cast<decltype(&cudaStreamBeginCapture)>(real)(stream, mode)
                : cudaErrorNotSupported;
  });
}

std::optional<Failure> LaunchWatch::settle() {
  Device& device = runtime_.context.device;
  cudaError_t status = cudaSuccess;
  if (loss_.empty() && !is_capturing())
    status = CUVEE_RUNTIME_FUNCTION(device, cudaDeviceSynchronize)();
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> problems;
  if (status != cudaSuccess) {
    problems.push_back(std::format("{} failed: {}", suspects(), describe(status)));
    if (!device.recover()) {
      loss_ = std::format("The GPU's context is lost for good, with all device memory. {}",
                          restart_advice);
      problems.push_back(loss_);
    }
  } else if (!loss_.empty()) {
    if (!launched_.empty())
      problems.push_back(std::format("{} did not run. {}", suspects(), loss_));
  } else {
    for (const auto& [kernel, refusal] : launched_) {
      if (!refusal.empty()) problems.push_back(refusal);
    }
  }
  launched_.clear();
  if (problems.empty()) return std::nullopt;
  return Failure{"KernelError", llvm::join(problems, "\n")};
}

Failure LaunchWatch::give_up() {
  const std::scoped_lock lock(mutex_);
  loss_ = std::format("The GPU is still running {}, which cannot be stopped. {}", suspects(),
                      restart_advice);
  launched_.clear();
  return {"Interrupted", "interrupted. " + loss_};
}

}  // namespace cuvee
