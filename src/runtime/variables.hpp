#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "device/device.hpp"
#include "kernel/library.hpp"

namespace cuvee::runtime {

/// Where one device keeps a variable.
struct Storage {
  char* address = nullptr;
  size_t size = 0;
  /// Kernels' own copies of a __constant__ variable.
  std::vector<char*> copies;
  /// Whether it may change without our seeing, so that copies must be refreshed at every launch.
  std::atomic<bool> exposed = false;
};

/// Device variables, each allocated and initialised when it is first wanted.
class Variables {
 public:
  Variables(Device& device, kernel::Library& library) : device_(device), library_(library) {}

  /// On the calling thread's current GPU.
  Storage& storage(const std::string& symbol);

  /// The one that an address is in, or null.
  Storage* find(const void* address);

  void add_copy(Storage& storage, void* copy);
  std::vector<char*> copies_of(const Storage& storage);

  /// The host's code holds the addresses of __managed__ variables, so these can never move.
  bool has_managed();

  /// Forgets a variable that has left the library. Its memory may still be pointed to.
  void remove(const std::string& symbol);
  /// Forgets the current GPU's variables, whose memory is gone.
  void forget();
  /// Gives all variables their initial values again, where they are.
  void reinitialise();

 private:
  void initialise(const Storage& storage, kernel::Variable variable);

  Device& device_;
  kernel::Library& library_;
  std::recursive_mutex mutex_;
  /// By GPU and symbol. Managed ones are shared between GPUs, under the number -1.
  std::map<std::pair<int, std::string>, Storage> storage_;
  std::vector<decltype(storage_)::node_type> removed_;
};

/// Lets us allocate and load while the program captures a stream, which would otherwise forbid it.
class OutsideCapture {
 public:
  explicit OutsideCapture(Device& device) : device_(device) { exchange(); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture() { exchange(); }

 private:
  void exchange() { CUVEE_RUNTIME_FUNCTION(device_, cudaThreadExchangeStreamCaptureMode)(&mode_); }

  Device& device_;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

bool is_capturing(Device& device, cudaStream_t stream);

}  // namespace cuvee::runtime
