#pragma once

#include "autodiff/request.hpp"
#include "autodiff/texture_use.hpp"
#include "runtime/kernel.hpp"

namespace cuvee::autodiff {
class Footprints;
}  // namespace cuvee::autodiff

namespace cuvee::runtime {

/// The derivatives that have been generated of one kernel.
class Derivatives {
 public:
  struct Generated {
    autodiff::Plan plan;
    std::string report;
    std::unique_ptr<Kernel> kernel;
    std::unique_ptr<Kernel> measuring;  ///< May be null.
  };

  Derivatives(Context& context, std::string symbol, const Kernel& original);
  Derivatives(const Derivatives&) = delete;
  Derivatives& operator=(const Derivatives&) = delete;
  ~Derivatives();

  const kernel::Signature& signature() const { return signature_; }
  const autodiff::Interface& interface() const { return interface_; }

  autodiff::Footprints& footprints() { return *footprints_; }

  /// The first few launches get code for their very integers and grid; later ones, general code.
  Generated& for_launch(autodiff::Request request);
  /// That of `typical`, or null if there can be none.
  const autodiff::Plan* typical_plan(dim3 block);
  /// The same kernel on plain memory, with a use for each of the signature's handles.
  Kernel& with_exposed_texels(const std::vector<autodiff::TextureUse>& uses);
  /// What `cuvee show gradient` prints.
  std::string explain();
  /// The assembly of that same gradient.
  std::string assembly();

 private:
  /// The backward pass if all floating memory and scalars had shadows, and nothing overlapped.
  Generated& typical(std::array<uint32_t, 3> block);
  std::array<uint32_t, 3> typical_block() const;
  Derivatives& with_typical_textures();
  Generated& generate(const autodiff::Request& request);

  Context& context_;
  const std::string symbol_;
  const Kernel& original_;
  Bytes bitcode_;
  OwnedModule canonical_;
  kernel::Signature signature_;
  autodiff::Interface interface_;
  std::unique_ptr<autodiff::Footprints> footprints_;
  std::map<std::string, Generated> generated_;
  std::map<autodiff::Mode, size_t> exact_;
  std::map<std::array<uint32_t, 3>, const autodiff::Plan*> typical_plans_;
  std::map<std::vector<autodiff::TextureUse>, std::unique_ptr<Kernel>> exposed_;
};

}  // namespace cuvee::runtime
