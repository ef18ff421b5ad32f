#include "runtime/gradients/derivatives.hpp"

#include "autodiff/differentiate.hpp"
#include "autodiff/footprint.hpp"
#include "autodiff/prepare.hpp"
#include "autodiff/textures.hpp"
#include "support/activity.hpp"
#include "support/error.hpp"

namespace cuvee::runtime {
namespace {

constexpr size_t most_exact_variants = 2;

}  // namespace

Derivatives::Derivatives(Context& context, std::string symbol, const Kernel& original)
    : context_(context), symbol_(std::move(symbol)), original_(original) {
  const OwnedModule linked = original.link();
  bitcode_ = context.cache.load_or_build(cache_key("differentiable", write_bitcode(*linked)), [&] {
    const Activity activity("differentiating " + kernel::display_name(symbol_));
    autodiff::prepare(*linked);
    return write_bitcode(*linked);
  });
  canonical_ = read_bitcode(bitcode_.view());
  signature_ = kernel::find_signature(*canonical_);
  interface_ = autodiff::find_interface(*canonical_);
  footprints_ =
      std::make_unique<autodiff::Footprints>(kernel::kernel_of(*canonical_), interface_.roots);
}

Derivatives::~Derivatives() = default;

Derivatives::Generated& Derivatives::generate(const autodiff::Request& request) {
  const std::string key = request.bytes();
  if (const auto known = generated_.find(key); known != generated_.end()) return known->second;
  const Bytes record =
      context_.cache.load_or_build(cache_key("derivative", bitcode_.view(), key), [&] {
        const Activity activity("differentiating " + kernel::display_name(symbol_));
        const OwnedModule module = read_bitcode(bitcode_.view());
        try {
          const autodiff::Derivative derivative = autodiff::differentiate(*module, request);
          RecordWriter writer(derivative.report, write_bitcode(*derivative.module),
                              derivative.measuring ? write_bitcode(*derivative.measuring) : "");
          derivative.plan.write(writer);
          return writer.bytes();
        } catch (const Error& error) {
          fail("cannot differentiate the kernel '{}': {}", kernel::display_name(symbol_),
               error.what());
        }
      });
  RecordReader reader(record.view());
  Generated generated = {.report = std::string(reader.text())};
  for (std::unique_ptr<Kernel>* kernel : {&generated.kernel, &generated.measuring}) {
    const std::string_view bitcode = reader.text();
    if (!bitcode.empty())
      *kernel = std::make_unique<Kernel>(context_, symbol_, record.part(bitcode));
  }
  generated.plan = autodiff::Plan::read(reader);
  return generated_[key] = std::move(generated);
}

Derivatives::Generated& Derivatives::for_launch(autodiff::Request request) {
  if (generated_.contains(request.bytes()) || exact_[request.mode]++ < most_exact_variants)
    return generate(request);
  request.facts.fixed = 0;
  request.facts.values = {};
  request.grid = {0, request.grid[1] == 1, request.grid[2] == 1};
  return generate(request);
}

Derivatives::Generated& Derivatives::typical(std::array<uint32_t, 3> block) {
  autodiff::Request request = {
      .for_gpu = 1, .paired = interface_.floating, .facts = {.block = block}};
  request.grid = {0, !interface_.uses_axis[1], !interface_.uses_axis[2]};
  for (const auto& [index, root] : llvm::enumerate(interface_.roots)) {
    request.roots.push_back(
        {.has_shadow = root.real != autodiff::Real::none || root.copy_group != 0,
         .overlap = uint32_t(index),
         .is_aligned = 1});
  }
  return generate(request);
}

const autodiff::Plan* Derivatives::typical_plan(dim3 block) {
  const auto [entry, is_new] = typical_plans_.try_emplace({block.x, block.y, block.z});
  try {
    if (is_new && block.x * block.y * block.z - 1 < signature_.most_threads)
      entry->second = &typical(entry->first).plan;
  } catch (const Error&) {
    return nullptr;  // It matters only if the loss turns out to depend on this kernel.
  }
  return entry->second;
}

Kernel& Derivatives::with_exposed_texels(const std::vector<autodiff::TextureUse>& uses) {
  std::unique_ptr<Kernel>& kernel = exposed_[uses];
  if (!kernel) {
    const OwnedModule module = original_.link();
    autodiff::expose_texels(*module, signature_.handles, uses);
    kernel = std::make_unique<Kernel>(context_, symbol_, *module);
  }
  return *kernel;
}

std::array<uint32_t, 3> Derivatives::typical_block() const {
  const uint32_t threads = std::min(signature_.most_threads, 256U);
  const uint32_t rows = interface_.uses_axis[1] ? std::max(threads / 32, 1U) : 1;
  return {threads / rows, rows, 1};
}

Derivatives& Derivatives::with_typical_textures() {
  if (signature_.handles.empty()) return *this;
  const OwnedModule module = original_.link();
  return with_exposed_texels(autodiff::typical_uses(*module, signature_.handles)).derivatives();
}

std::string Derivatives::explain() {
  Derivatives& shown = with_typical_textures();
  const auto block = shown.typical_block();
  return std::format(
      "The gradient of {}\non a GPU, in blocks of {} x {}, with a shadow for every floating "
      "argument and none overlapping:\n{}{}",
      kernel::display_name(symbol_), block[0], block[1], shown.typical(block).report,
      signature_.handles.empty()
          ? ""
          : "Textures are taken to be of floats, clamped, with linear filtering.\n");
}

std::string Derivatives::assembly() {
  Derivatives& shown = with_typical_textures();
  const auto block = shown.typical_block();
  return shown.typical(block).kernel->compile({.block = block}, Stage::assembly);
}

}  // namespace cuvee::runtime
