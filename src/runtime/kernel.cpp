#include "runtime/kernel.hpp"

#include <cuvee/detail/child_launches.hpp>

#include "kernel/prepare.hpp"
#include "runtime/gradients/derivatives.hpp"
#include "runtime/specialisation.hpp"
#include "support/activity.hpp"
#include "support/error.hpp"

namespace cuvee::runtime {

constexpr size_t most_static_shared_bytes = size_t{48} << 10;

static bool launches_kernels(const kernel::Signature& signature) {
  return llvm::is_contained(signature.variables, detail::child_launches_symbol);
}

Extent Context::extent_of(const void* address) {
  if (!address) return {};
  const Extent allocation = allocations.find(address);
  const Storage* variable = allocation.start ? nullptr : variables.find(address);
  return variable ? Extent{variable->address, variable->size} : allocation;
}

Kernel::Kernel(Context& context, std::string symbol)
    : context_(context), symbol_(std::move(symbol)) {}

Kernel::Kernel(Context& context, std::string symbol, Bytes bitcode)
    : Kernel(context, std::move(symbol)) {
  kernel::Signature signature = kernel::find_signature(*read_bitcode(bitcode.view()));
  prepared_.emplace(std::move(bitcode), std::move(signature));
}

Kernel::Kernel(Context& context, std::string symbol, const llvm::Module& linked)
    : context_(context), symbol_(std::move(symbol)), linked_(write_bitcode(linked)) {}

Kernel::~Kernel() = default;

OwnedModule Kernel::link() const {
  return linked_.empty() ? context_.library.link(symbol_) : read_bitcode(linked_);
}

Derivatives& Kernel::derivatives() {
  const std::scoped_lock lock(mutex_);
  const uint64_t generation = context_.library.generation();
  if (std::exchange(derived_generation_, generation) != generation && derivatives_) {
    old_derivatives_.push_back(std::exchange(derivatives_, nullptr));
  }
  if (!derivatives_) derivatives_ = std::make_unique<Derivatives>(context_, symbol_, *this);
  return *derivatives_;
}

std::string Kernel::explain_gradient() { return derivatives().explain(); }

const kernel::Prepared& Kernel::prepared() {
  const std::scoped_lock lock(mutex_);
  const uint64_t generation = context_.library.generation();
  if (prepared_ && linked_generation_.value_or(generation) == generation) return *prepared_;
  // Keyed on what the kernel reaches, so that editing the rest of the program leaves it valid.
  const OwnedModule module = link();
  const bool portable = !context_.device.is_gpu();
  const Digest key = cache_key("prepared", write_bitcode(*module), int{portable});
  linked_generation_ = generation;
  if (std::exchange(prepared_key_, key) == key && prepared_) return *prepared_;
  prepared_.reset();
  checked_.reset();
  for (auto& [number, gpu] : gpus_) gpu.variants.clear();
  Bytes bitcode = context_.cache.load_or_build(key, [&] {
    const Activity activity("compiling the kernel " + kernel::display_name(symbol_));
    kernel::prepare(*module, portable);
    return write_bitcode(*module);
  });
  kernel::Signature signature = kernel::find_signature(*read_bitcode(bitcode.view()));
  if (launches_kernels(signature)) context_.may_have_children = true;
  if (signature.static_shared_bytes > most_static_shared_bytes) {
    fail("the kernel '{}' has {} bytes of static shared memory, and the limit is {}",
         kernel::display_name(symbol_), signature.static_shared_bytes, most_static_shared_bytes);
  }
  return prepared_.emplace(std::move(bitcode), std::move(signature));
}

bool Kernel::is_checked() {
  // One that came as prepared bitcode is past the point where checks are added.
  return context_.device.is_checking() && (prepared(), linked_generation_.has_value());
}

const kernel::Prepared& Kernel::prepared_for(const kernel::Facts& facts) {
  const kernel::Prepared& plain = prepared();
  if (!facts.checked) return plain;
  if (checked_) return *checked_;
  Bytes bitcode = context_.cache.load_or_build(cache_key("checked", prepared_key_), [&] {
    const Activity activity("compiling the kernel " + kernel::display_name(symbol_));
    const OwnedModule module = link();
    context_.device.add_checks(*module);
    kernel::prepare(*module, true);
    return write_bitcode(*module);
  });
  kernel::Signature signature = kernel::find_signature(*read_bitcode(bitcode.view()));
  return checked_.emplace(std::move(bitcode), std::move(signature));
}

std::string Kernel::compile(const kernel::Facts& facts, Stage stage) {
  const Activity activity("compiling the kernel " + kernel::display_name(symbol_));
  const OwnedModule module = read_bitcode(prepared_for(facts).bitcode.view());
  kernel::specialise(*module, prepared_for(facts).signature, facts);
  try {
    return context_.device.compile(*module, facts, stage);
  } catch (const Error& error) {
    fail("cannot compile the kernel '{}': {}", kernel::display_name(symbol_), error.what());
  }
}

Kernel::Variant& Kernel::find_or_load(const kernel::Facts& facts, OnGpu& gpu) {
  const auto& [bitcode, signature] = prepared_for(facts);
  const auto known = std::ranges::find(gpu.variants, facts, &Variant::facts);
  if (known != gpu.variants.end()) return *known;
  Device& device = context_.device;
  const Digest key = cache_key("variant", bitcode.view(), facts, device.target());
  const Bytes code = facts.never_runs ? Bytes() : context_.cache.load_or_build(key, [&] {
    return compile(facts, Stage::loadable);
  });

  const OutsideCapture outside(device);
  std::vector<void*> addresses;
  addresses.reserve(signature.variables.size());
  for (const std::string& symbol : signature.variables)
    addresses.push_back(context_.variables.storage(symbol).address);
  const LoadedKernel loaded = device.load(code.view(), signature, addresses);
  for (const auto& [attribute, value] : gpu.attributes) {
    CUVEE_CALL(device, cudaFuncSetAttribute, loaded.handle, attribute, value);
  }
  Variant& variant = gpu.variants.emplace_back(facts, loaded.handle);
  for (const auto& [symbol, address] : loaded.copies) {
    Storage& storage = context_.variables.storage(symbol);
    context_.variables.add_copy(storage, address);
    variant.copies.emplace_back(&storage, address);
  }
  return variant;
}

/// Writes through the runtime reach the copies by themselves. This is for a new copy, and for
/// variables that the program can write directly.
void Kernel::refresh_copies(Variant& variant, cudaStream_t stream) {
  Device& device = context_.device;
  for (const auto& [storage, copy] : variant.copies) {
    if (variant.copies_are_current && !storage->exposed) continue;
    CUVEE_CALL(device, cudaMemcpyAsync, copy, storage->address, storage->size,
               cudaMemcpyDeviceToDevice, stream);
  }
  if (variant.copies.empty() || variant.copies_are_current || is_capturing(device, stream)) return;
  const OutsideCapture outside(device);
  CUVEE_CALL(device, cudaStreamSynchronize, stream);  // The next launch may be in another stream.
  variant.copies_are_current = true;
}

const void* Kernel::for_launch(dim3 grid, dim3 block, void** arguments, cudaStream_t stream) {
  const std::scoped_lock lock(mutex_);
  kernel::Facts facts = facts_of_launch(prepared().signature, block, arguments,
                                        context_.allocations, context_.device.is_gpu());
  facts.checked = is_checked();
  if (facts.checked) facts.isolated = facts.small_memory = 0;  // A faulty kernel would belie them.
  for (auto [place, mode] : llvm::zip(prepared_for(facts).signature.handles, facts.texture_modes))
    mode = context_.device.texture_mode(place.read(arguments));
  OnGpu& gpu = gpus_[context_.device.current()];
  const auto fitting = std::ranges::find_if(gpu.variants, [&](const Variant& variant) {
    return variant.facts.hold_for(facts) && variant.launched;
  });
  Variant* chosen = fitting == gpu.variants.end() ? nullptr : &*fitting;
  if (!chosen) {
    std::vector<kernel::Facts> earlier;
    for (const Variant& variant : gpu.variants) {
      if (variant.launched && variant.facts.checked == facts.checked)
        earlier.push_back(variant.facts);
    }
    chosen = &find_or_load(choose_variant(facts, grid, earlier), gpu);
    chosen->launched = facts.knows_block();
  }
  refresh_copies(*chosen, stream);
  return chosen->handle;
}

const void* Kernel::for_facts(const kernel::Facts& facts, cudaStream_t stream) {
  const std::scoped_lock lock(mutex_);
  Variant& variant = find_or_load(facts, gpus_[context_.device.current()]);
  refresh_copies(variant, stream);
  return variant.handle;
}

const void* Kernel::general() {
  const std::scoped_lock lock(mutex_);
  Variant& variant = find_or_load({.checked = is_checked()}, gpus_[context_.device.current()]);
  // It may be launched without us, from a graph.
  const OutsideCapture outside(context_.device);
  for (const auto& [storage, copy] : variant.copies) {
    if (!variant.copies_are_current || storage->exposed) {
      CUVEE_CALL(context_.device, cudaDeviceSynchronize);
      context_.device.upload(copy, storage->address, storage->size);
    }
  }
  variant.copies_are_current = true;
  return variant.handle;
}

const void* Kernel::for_query() {
  return context_.device.is_gpu() ? general() : for_facts({.never_runs = 1}, nullptr);
}

void Kernel::set_attribute(cudaFuncAttribute attribute, int value) {
  const std::scoped_lock lock(mutex_);
  OnGpu& gpu = gpus_[context_.device.current()];
  if (gpu.variants.empty()) for_query();  // The device judges the value.
  for (const Variant& variant : gpu.variants) {
    CUVEE_CALL(context_.device, cudaFuncSetAttribute, variant.handle, attribute, value);
  }
  gpu.attributes[attribute] = value;
}

bool Kernel::has_children() { return launches_kernels(prepared().signature); }

bool Kernel::owns(const void* handle) {
  const std::scoped_lock lock(mutex_);
  return llvm::any_of(gpus_[context_.device.current()].variants,
                      [&](const Variant& variant) { return variant.handle == handle; });
}

void Kernel::unload() {
  const std::scoped_lock lock(mutex_);
  gpus_.erase(context_.device.current());
  derivatives_.reset();
}

}  // namespace cuvee::runtime
