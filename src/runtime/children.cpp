#include "runtime/children.hpp"

#include <cuvee/detail/child_launches.hpp>

#include "kernel/function_pointers.hpp"
#include "runtime/runtime.hpp"
#include "support/error.hpp"

namespace cuvee::runtime {
namespace {

using detail::ChildLaunch;
using detail::ChildLaunches;

class Children {
 public:
  Children(Context& context, cudaStream_t stream)
      : context_(context),
        device_(context.device),
        stream_(stream),
        queue_(context.variables.storage(detail::child_launches_symbol).address) {}

  /// A child's own children come before its next sibling.
  void run_all() {
    take_launches();
    while (!pending_.empty()) {
      std::vector<ChildLaunch> next = std::move(pending_.back());
      pending_.pop_back();
      run(next[0], reinterpret_cast<char*>(next.data() + 1));
    }
  }

 private:
  void read(void* target, size_t offset, size_t size) {
    CUVEE_CALL(device_, cudaMemcpyAsync, target, queue_ + offset, size, cudaMemcpyDeviceToHost,
               stream_);
    CUVEE_CALL(device_, cudaStreamSynchronize, stream_);
  }

  void take_launches() {
    unsigned long long used = 0;
    read(&used, offsetof(ChildLaunches, used), sizeof used);
    if (used == 0) return;
    CUVEE_CALL(device_, cudaMemsetAsync, queue_, 0, sizeof used, stream_);
    require(used <= sizeof(ChildLaunches::records), cudaErrorLaunchPendingCountExceeded);
    std::vector<ChildLaunch> records(used / sizeof(ChildLaunch));
    read(records.data(), offsetof(ChildLaunches, records), used);
    std::vector<std::vector<ChildLaunch>> launches;
    for (auto record = records.begin(); record < records.end();) {
      const auto end = record + record->bytes / sizeof(ChildLaunch);
      if (record->kind != ChildLaunch::abandoned) launches.emplace_back(record, end);
      record = end;
    }
    std::ranges::stable_sort(launches, {}, [](const auto& launch) { return launch[0].is_tail; });
    pending_.insert(pending_.end(), launches.rbegin(), launches.rend());
  }

  Kernel& kernel_numbered(uint64_t number) {
    if (symbols_.empty()) {
      for (const std::string& symbol : context_.library.kernels())
        symbols_[kernel::function_number(symbol)] = symbol;
    }
    require(symbols_.contains(number), cudaErrorInvalidDeviceFunction);
    return Runtime::current().kernel(symbols_[number]);
  }

  void run(const ChildLaunch& launch, char* packed) {
    if (launch.kind != ChildLaunch::kernel) {
      const auto [target, source, size] = *reinterpret_cast<detail::ChildCopy*>(packed);
      return launch.kind == ChildLaunch::fill
                 ? CUVEE_CALL(device_, cudaMemsetAsync, target, int(source), size, stream_)
                 : CUVEE_CALL(device_, cudaMemcpyAsync, target, std::bit_cast<void*>(source), size,
                              cudaMemcpyDefault, stream_);
    }
    Kernel& kernel = kernel_numbered(launch.function);
    llvm::SmallVector<void*> arguments;
    for (const kernel::Parameter& parameter : kernel.prepared().signature.parameters)
      arguments.push_back(packed + parameter.offset);
    const dim3 grid(launch.grid[0], launch.grid[1], launch.grid[2]);
    const dim3 block(launch.block[0], launch.block[1], launch.block[2]);
    CUVEE_CALL(device_, cudaLaunchKernel, kernel.for_launch(grid, block, arguments.data(), stream_),
               grid, block, arguments.data(), launch.shared_bytes, stream_);
    if (kernel.has_children()) take_launches();
  }

  Context& context_;
  Device& device_;
  cudaStream_t stream_;
  char* queue_;
  std::vector<std::vector<ChildLaunch>> pending_;  // The next is last.
  std::map<uint64_t, std::string> symbols_;
};

}  // namespace

cudaError_t with_children(Context& context, const void* function, cudaStream_t stream,
                          llvm::function_ref<cudaError_t()> launch) {
  Kernel* kernel = context.may_have_children ? Runtime::current().find_kernel(function) : nullptr;
  if (!kernel || !kernel->has_children()) return launch();
  if (is_capturing(context.device, stream)) refuse_children_in_graph(*kernel);
  Runtime::current().gradients.tell(
      [](Tape& tape) { tape.called("a kernel that launches kernels"); });
  static std::mutex one_queue;
  const std::scoped_lock lock(one_queue);
  const cudaError_t status = launch();
  if (status == cudaSuccess) Children(context, stream).run_all();
  return status;
}

void refuse_children_in_graph(Kernel& kernel) {
  if (!kernel.has_children()) return;
  fail("the kernel '{}' launches kernels, and so cannot be part of a graph",
       kernel::display_name(kernel.symbol()));
}

}  // namespace cuvee::runtime
