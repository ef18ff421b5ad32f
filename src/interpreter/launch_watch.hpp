#pragma once

#include <llvm/ADT/MapVector.h>

#include "interpreter/guard.hpp"
#include "runtime/runtime.hpp"

namespace cuvee {

/// Notes a cell's launches, so as to tell of those that fail even if the cell never asks.
class LaunchWatch {
 public:
  explicit LaunchWatch(runtime::Runtime& runtime);

  /// Waits for the device. Returns what has gone wrong there since the last call.
  std::optional<Failure> settle();
  /// For when `settle` was interrupted.
  Failure give_up();

  /// What cells are to call for `cudaStreamBeginCapture`.
  void* begin_capture();

 private:
  bool is_capturing();
  std::string suspects() const;

  runtime::Runtime& runtime_;
  std::mutex mutex_;
  llvm::MapVector<const runtime::Kernel*, std::string> launched_;  // With why one was refused.
  std::vector<cudaStream_t> captured_;
  std::string loss_;
};

}  // namespace cuvee
