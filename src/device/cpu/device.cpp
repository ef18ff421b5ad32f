#include "device/cpu/device.hpp"

#include <dlfcn.h>

#include <deque>

#include "device/cpu/api/api.hpp"
#include "device/cpu/api/memory.hpp"
#include "device/cpu/api/scheduler.hpp"
#include "device/cpu/api/textures.hpp"
#include "device/cpu/check/instrument.hpp"
#include "device/cpu/check/regions.hpp"
#include "device/cpu/compiler.hpp"
#include "device/cpu/executor.hpp"
#include "device/cpu/services.hpp"
#include "device/cpu/workers.hpp"
#include "support/error.hpp"
#include "support/loader.hpp"
#include "support/trace.hpp"

namespace cuvee::cpu {
namespace {

class CpuDevice final : public Device {
 public:
  CpuDevice() {
    worker_count();  // Reports a bad CUVEE_THREADS before the program starts.
    add_device_functions(functions_);
    add_launch_functions(functions_);
    add_memory_functions(functions_);
    add_copy_functions(functions_);
    add_array_functions(functions_);
    add_texture_functions(functions_);
    add_stream_functions(functions_);
    add_capture_functions(functions_);
    add_graph_functions(functions_);
    add_graph_node_functions(functions_);
    add_graph_memory_functions(functions_);
  }

  bool is_gpu() const override { return false; }
  int architecture() const override {
    return device_properties().major * 10 + device_properties().minor;
  }
  std::string target() const override {
    return processor_.target.processor + processor_.target.features;
  }

  std::string description() override {
    return std::format("{}, {}-bit vectors, {} threads", processor_.target.processor,
                       processor_.vector_bits, worker_count());
  }

  uint32_t texture_mode(uint64_t handle) override { return cpu::texture_mode(handle); }
  void interrupt() override {
    sticky_error = cudaErrorLaunchFailure;
    interrupt_kernels();
  }

  bool recover() override {
    try {
      wait_for_device();
    } catch (const RuntimeFailure&) {
      sticky_error = last_error = cudaSuccess;
    }
    return true;
  }

  void set_checking(Checking checking) override {
    wait_for_device();
    watch_for_faults();
    if (checking == Checking::off) return check::stop_checking();
    if (check::checking.exchange(checking) == Checking::off) show_allocations_to_checker();
  }

  bool is_checking() const override { return check::is_checking(); }
  void add_checks(llvm::Module& module) const override { check::instrument(module); }

  std::string compile(llvm::Module& module, const kernel::Facts& facts,
                      Stage stage) const override {
    return cpu::compile(module, facts, processor_, stage);
  }

  LoadedKernel load(std::string_view code, const kernel::Signature& signature,
                    const std::vector<void*>& variables) override {
    const int dynamic_shared =
        int(device_properties().sharedMemPerBlock - signature.static_shared_bytes);
    std::unique_lock lock(mutex_);
    Kernel& kernel = kernels_.emplace_back(nullptr, Plan(), signature, std::max(dynamic_shared, 0));
    lock.unlock();
    if (code.empty()) return {.handle = &kernel};  // It is only to be asked about.
    const Trace trace("load", signature.symbol);
    Loader loader([&](llvm::StringRef name) {
      if (name.consume_front(variable_prefix)) {
        return variables[std::ranges::find(signature.variables, name.str()) -
                         signature.variables.begin()];
      }
      // Beyond our services, LLVM may call memcpy and the like.
      void* service = find_service(name);
      return service ? service : dlsym(RTLD_DEFAULT, name.str().c_str());
    });
    RecordReader reader(code);
    kernel.plan = reader.value<Plan>();
    loader.add_object(signature.symbol, reader.text());
    kernel.entry = reinterpret_cast<Entry>(loader.find(entry_name));
    if (const std::string_view checks = reader.text(); !checks.empty())
      kernel.checks.emplace(checks);
    return {.handle = &kernel};
  }

  void* runtime_function(const std::string& name) override {
    // These need no device, so NVIDIA's own will do.
    if (name == "cudaGetErrorString" || name == "cudaGetErrorName" ||
        name == "cudaCreateChannelDesc") {
      return nvidia_runtime_function(name);
    }
    return functions_.lookup(name);
  }

 private:
  const Processor processor_ = Processor::detect();
  Functions functions_;
  std::mutex mutex_;
  std::deque<Kernel> kernels_;
};

}  // namespace

std::unique_ptr<Device> open_device() { return std::make_unique<CpuDevice>(); }

}  // namespace cuvee::cpu
