#include <llvm/Support/JSON.h>

#include <cstdio>

#include "embedding/devices.hpp"
#include "embedding/embedding.hpp"
#include "frontend/reflection.hpp"
#include "frontend/source.hpp"
#include "interpreter/host_linker.hpp"
#include "runtime/gradients/derivatives.hpp"
#include "support/error.hpp"

/// A function as programs get it, which knows their kernels and variables.
#define CUVEE_PROGRAMS(name) reinterpret_cast<decltype(&(name))>(state_.runtime.function(#name))

namespace cuvee::embedding {
namespace {

using detail::cuvee_differentiate;

constexpr size_t usual_shared_limit = size_t{48} << 10;

const Cache& cache() {
  static const Cache& shared = *new Cache;
  return shared;
}

runtime::Kernel& kernel_of(const Program::Function& function) {
  return *static_cast<runtime::Kernel*>(function.kernel);
}

/// Sorts spans, joins those that overlap, and drops the empty ones.
std::span<Span> merge(std::span<Span> spans) {
  std::ranges::sort(spans);
  size_t count = 0;
  for (const Span span : spans) {
    if (span.start == span.end) continue;
    if (count > 0 && span.start < spans[count - 1].end) {
      spans[count - 1].end = std::max(spans[count - 1].end, span.end);
    } else {
      spans[count++] = span;
    }
  }
  return spans.first(count);
}

}  // namespace

std::string resource_path(const std::string& name) { return resource(name); }

struct Program::State {
  State(bool on_gpu, const std::vector<std::string>& flags)
      : device(embedding::device(on_gpu)),
        on_gpu(on_gpu),
        options(frontend::parse_options(flags)),
        runtime(device, cache()) {
    if (!options.files.empty()) fail("'{}' is not a flag", options.files[0]);
    if (options.architecture == 0) options.architecture = device.architecture();
    runtime.is_interactive = true;
    runtime.context.allocations.has_end_pointers = false;
  }

  /// The runtime learns from its allocations what may overlap, so the caller's arrays pose as
  /// those.
  void describe_memory(std::span<Span> memory) {
    memory = merge(memory);
    if (std::ranges::equal(memory, described)) return;
    for (const Span& span : described) runtime.context.allocations.remove(span.start);
    described.assign(memory.begin(), memory.end());
    for (const Span& span : described)
      runtime.context.allocations.add(span.start, span.end - span.start);
  }

  /// Threads that use the CPU device do not wait for each other.
  cudaStream_t own_stream(cudaStream_t stream) const {
    return on_gpu ? stream : cudaStreamPerThread;
  }

  /// A fault on the CPU ends only the call that met it.
  void finish(cudaStream_t stream, const std::string& symbol) const {
    if (on_gpu) return;
    const cudaError_t status = wait(stream);
    std::fflush(stdout);
    if (status == cudaSuccess) return;
    device.recover();
    fail("the kernel '{}' failed: {}", kernel::display_name(symbol), describe(status));
  }

  Device& device;
  const bool on_gpu;
  frontend::Options options;
  runtime::Runtime runtime;
  decltype(&cudaLaunchKernel) launch = CUVEE_RUNTIME_FUNCTION(device, cudaLaunchKernel);
  decltype(&cudaStreamSynchronize) wait = CUVEE_RUNTIME_FUNCTION(device, cudaStreamSynchronize);
  decltype(&cuvee_differentiate) differentiate = nullptr;
  std::mutex mutex;
  std::vector<Span> described;
  std::map<std::string, Function> functions;
  std::optional<HostLinker> linker;
  std::vector<frontend::Unit> host_units;
  bool may_cooperate = false;
};

Program::Program(bool on_gpu, const std::vector<std::string>& flags)
    : state_(*new State(on_gpu, flags)) {}

bool Program::on_gpu() const { return state_.on_gpu; }

Program::Compiled Program::add(const std::string& file, const std::string& source,
                               bool with_prelude) {
  frontend::DeviceUnit unit = frontend::compile_device_unit(
      file, frontend::without_byte_order_mark(file, source), state_.options, cache(), with_prelude);
  // A file's name, or a message in it, may be in any encoding.
  if (!llvm::json::isUTF8(unit.diagnostics))
    unit.diagnostics = llvm::json::fixUTF8(unit.diagnostics);
  if (unit.failed) throw CompileFailure(unit.diagnostics);
  const std::scoped_lock lock(state_.mutex);
  state_.may_cooperate |= unit.bitcode.view().find("sync_grids") != std::string_view::npos;
  state_.runtime.context.library.add(Digest::of(source).hex(), unit.bitcode);
  return {std::move(unit.description), std::move(unit.diagnostics)};
}

void* Program::add_with_host(const std::string& file, const std::string& source,
                             const std::string& function) {
  const std::scoped_lock lock(state_.mutex);
  state_.runtime.make_current();
  const frontend::Unit& unit =
      state_.host_units.emplace_back(frontend::compile_unit(file, source, state_.options, cache()));
  if (unit.failed) throw CompileFailure(unit.diagnostics);
  state_.runtime.context.allocations.has_end_pointers = true;
  state_.runtime.context.library.add(unit.name, unit.device_bitcode);
  if (!state_.linker) state_.linker.emplace(state_.options, state_.runtime);
  state_.linker->add({&unit, 1});
  state_.linker->run_initializers();
  return state_.linker->find(function);
}

void Program::call_host(void* function, void* argument, std::span<Span> memory) {
  const std::scoped_lock lock(state_.mutex);
  state_.runtime.make_current();
  state_.describe_memory(memory);
  const char* message = reinterpret_cast<const char* (*)(void*)>(function)(argument);
  state_.describe_memory({});
  state_.finish(nullptr, state_.host_units.back().file);
  if (message) throw Error(message);
}

Program::Function& Program::function(const std::string& symbol) {
  const std::scoped_lock lock(state_.mutex);
  if (const auto known = state_.functions.find(symbol); known != state_.functions.end())
    return known->second;
  runtime::Kernel& kernel = state_.runtime.kernel(symbol);
  const kernel::Signature& signature = kernel.prepared().signature;
  state_.runtime.register_kernel(&kernel, symbol);
  Function function = {.packed_size = signature.packed_size,
                       .writes_elsewhere = signature.writes_elsewhere,
                       .kernel = &kernel,
                       .shared_limit = usual_shared_limit - signature.static_shared_bytes};
  for (const kernel::Parameter& parameter : signature.parameters)
    function.parameters.push_back({parameter.offset, parameter.size, parameter.written});
  if (state_.may_cooperate) {
    const OwnedModule linked = kernel.link();
    function.is_cooperative = llvm::any_of(
        *linked, [](const llvm::Function& each) { return each.getName().contains("sync_grids"); });
  }
  return state_.functions[symbol] = std::move(function);
}

std::vector<Program::Use> Program::uses(const Function& function) {
  const std::scoped_lock lock(state_.mutex);
  std::vector<Use> found;
  for (const autodiff::Root& root : kernel_of(function).derivatives().interface().roots) {
    if (root.variable.empty())
      found.push_back({root.parameter, root.offset, root.read, root.written});
  }
  return found;
}

std::string Program::show(const Function& function, const std::string& what) {
  const std::scoped_lock lock(state_.mutex);
  if (what == "gradient") return kernel_of(function).explain_gradient();
  if (what != "ir" && what != "asm") fail("cannot show '{}': choose ir, asm or gradient", what);
  return kernel_of(function).compile({.whole_rows = 1, .small_memory = 1},
                                     what == "ir" ? Stage::ir : Stage::assembly);
}

void Program::launch(Function& function, LaunchShape shape, void** arguments,
                     std::span<Span> memory) {
  runtime::Kernel& kernel = kernel_of(function);
  const auto [grid, block, shared, given] = shape;
  cudaStream_t stream = state_.own_stream(given);
  const void* handle = nullptr;
  {
    const std::scoped_lock lock(state_.mutex);
    state_.describe_memory(memory);
    if (shared > function.shared_limit) {
      try {
        kernel.set_attribute(cudaFuncAttributeMaxDynamicSharedMemorySize, int(shared));
      } catch (const RuntimeFailure&) {
        CUVEE_RUNTIME_FUNCTION(state_.device, cudaGetLastError)();
        fail("the device does not have {} bytes of shared memory for a block", shared);
      }
      function.shared_limit = shared;
    }
    handle = function.is_cooperative ? kernel.general()
                                     : kernel.for_launch(grid, block, arguments, stream);
  }
  const auto start = function.is_cooperative
                         ? CUVEE_RUNTIME_FUNCTION(state_.device, cudaLaunchCooperativeKernel)
                         : state_.launch;
  if (const cudaError_t status = start(handle, grid, block, arguments, shared, stream)) {
    CUVEE_RUNTIME_FUNCTION(state_.device, cudaGetLastError)();
    fail("cannot launch '{}' on a grid of ({}, {}, {}) with blocks of ({}, {}, {}): {}",
         kernel::display_name(kernel.symbol()), grid.x, grid.y, grid.z, block.x, block.y, block.z,
         describe(status));
  }
  state_.finish(stream, kernel.symbol());
}

void Program::differentiate(const Function& function, LaunchShape shape,
                            const detail::GradientArgument* arguments, std::span<Span> memory,
                            bool is_tangent) {
  const std::scoped_lock lock(state_.mutex);
  state_.runtime.make_current();
  state_.describe_memory(memory);
  shape.stream = state_.own_stream(shape.stream);
  if (!state_.differentiate) state_.differentiate = CUVEE_PROGRAMS(cuvee_differentiate);
  const char* message = state_.differentiate(function.kernel, &shape, arguments, is_tangent);
  state_.finish(shape.stream, kernel_of(function).symbol());
  if (message) throw Error(message);
}

void Program::copy_variable(const std::string& symbol, void* host, size_t size, bool to_device) {
  const std::scoped_lock lock(state_.mutex);
  state_.runtime.make_current();
  const void* variable = state_.runtime.register_variable(symbol);
  CUVEE_CALL(state_.device, cudaDeviceSynchronize);
  if (to_device) {
    check(CUVEE_PROGRAMS(cudaMemcpyToSymbol)(variable, host, size, 0, cudaMemcpyHostToDevice),
          "cudaMemcpyToSymbol");
    CUVEE_CALL(state_.device, cudaDeviceSynchronize);
  } else {
    check(CUVEE_PROGRAMS(cudaMemcpyFromSymbol)(host, variable, size, 0, cudaMemcpyDeviceToHost),
          "cudaMemcpyFromSymbol");
  }
}

}  // namespace cuvee::embedding
