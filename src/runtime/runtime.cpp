#include "runtime/runtime.hpp"

#include <cstdio>
#include <cstdlib>

namespace cuvee::runtime {
namespace {

Runtime* the_runtime = nullptr;
thread_local Runtime* chosen_runtime = nullptr;

}  // namespace

Runtime::Runtime(Device& device, const Cache& cache) : context(device, cache) {
  the_runtime = this;
  add_intercepted_functions(intercepted_, device);
  add_gradient_functions(intercepted_);
}

Runtime& Runtime::current() { return chosen_runtime ? *chosen_runtime : *the_runtime; }

void Runtime::make_current() { chosen_runtime = this; }

Kernel& Runtime::kernel(const std::string& symbol) {
  const std::scoped_lock lock(mutex_);
  return kernels_.try_emplace(symbol, context, symbol).first->second;
}

void Runtime::register_kernel(const void* stub, const std::string& symbol) {
  Kernel& registered = kernel(symbol);
  const std::scoped_lock lock(mutex_);
  stubs_.try_emplace(stub, &registered);
}

void* Runtime::register_variable(const std::string& symbol) {
  const std::optional<kernel::Variable> variable = context.library.variable(symbol);
  if (!variable) return nullptr;
  const std::scoped_lock lock(mutex_);
  void*& address = variable_addresses_[symbol];
  if (!address) {
    // Unless it is managed the address is only a name, but programs do read through it by mistake.
    address = variable->managed ? context.variables.storage(symbol).address
                                : std::calloc(variable->size + 1, 1);
    variable_symbols_[address] = symbol;
  }
  return address;
}

Kernel* Runtime::find_kernel(const void* function) {
  std::shared_lock lock(mutex_);
  if (Kernel* named = stubs_.lookup(function)) {
    lock.unlock();
    return is_interactive ? &kernel(context.library.redirected(named->symbol())) : named;
  }
  for (auto& [symbol, kernel] : kernels_) {
    if (kernel.owns(function)) return &kernel;
  }
  return nullptr;
}

const void* Runtime::hosts_address_of(const void* handle) {
  const std::shared_lock lock(mutex_);
  for (const auto& [stub, kernel] : stubs_) {
    if (kernel->owns(handle)) return stub;
  }
  return handle;
}

Storage& Runtime::find_variable(const void* address) {
  const std::shared_lock lock(mutex_);
  const auto found = variable_symbols_.find(address);
  require(found != variable_symbols_.end(), cudaErrorInvalidSymbol);
  return context.variables.storage(context.library.redirected(found->second));
}

void* Runtime::function(const std::string& name) {
  // The forms for a default stream per thread get the ordinary one, which orders no less.
  llvm::StringRef plain = name;
  if (!plain.consume_back("_ptsz")) plain.consume_back("_ptds");
  void* intercepted = intercepted_.lookup(plain);
  return gradients.watch(name,
                         intercepted ? intercepted : context.device.runtime_function(plain.str()));
}

cudaError_t Runtime::reset_device() {
  gradients.tell([](Tape& tape) { tape.spoil("the device has been reset"); });
  gradients.launcher.reset();
  const std::shared_lock lock(mutex_);
  for (auto& [symbol, kernel] : kernels_) kernel.unload();
  const std::vector<Extent> allocations = context.allocations.all();
  context.allocations.clear();
  if (!context.variables.has_managed()) {
    context.variables.forget();
    return CUVEE_RUNTIME_FUNCTION(context.device, cudaDeviceReset)();
  }
  // A real reset would take the managed variables from under the host's code.
  CUVEE_CALL(context.device, cudaDeviceSynchronize);
  for (const Extent& allocation : allocations)
    CUVEE_CALL(context.device, cudaFree, allocation.start);
  context.variables.reinitialise();
  return cudaSuccess;
}

void Runtime::remove_last_unit() {
  const std::scoped_lock lock(mutex_);
  for (const std::string& symbol : context.library.remove_last_unit()) {
    variable_symbols_.erase(variable_addresses_.lookup(symbol));
    variable_addresses_.erase(symbol);
    context.variables.remove(symbol);
  }
}

void Runtime::mirror_variables() {
  constexpr size_t most_bytes = size_t{1} << 20;
  const std::shared_lock lock(mutex_);
  for (const auto& [symbol, address] : variable_addresses_) {
    if (context.library.redirected(symbol.str()) != symbol) continue;
    try {
      const Storage& storage = context.variables.storage(symbol.str());
      if (storage.address == address || storage.size > most_bytes) continue;
      CUVEE_CALL(context.device, cudaMemcpy, address, storage.address, storage.size,
                 cudaMemcpyDeviceToHost);
    } catch (const RuntimeFailure&) {
      return;  // The device is at fault, which is reported elsewhere.
    }
  }
}

void stop_program(std::string_view message) {
  if (the_runtime && the_runtime->is_interactive) throw Error(std::string(message));
  std::fflush(nullptr);
  std::fprintf(stderr, "cuvee: error: %.*s\n", int(message.size()), message.data());
  std::_Exit(EXIT_FAILURE);
}

}  // namespace cuvee::runtime
