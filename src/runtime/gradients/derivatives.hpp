#pragma once

#include "autodiff/request.hpp"
#include "runtime/kernel.hpp"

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

  Derivatives(Context& context, std::string symbol);

  const kernel::Signature& signature() const { return signature_; }
  const autodiff::Interface& interface() const { return interface_; }

  /// The first few launches get code for their very integers and grid; later ones, general code.
  Generated& for_launch(autodiff::Request request);
  /// That of `typical`, or null if there can be none.
  const autodiff::Plan* typical_plan(dim3 block);
  /// What `cuvee show gradient` prints.
  std::string explain();
  /// The assembly of that same gradient.
  std::string assembly();

 private:
  /// The backward pass if all floating memory and scalars had shadows, and nothing overlapped.
  Generated& typical(std::array<uint32_t, 3> block);
  std::array<uint32_t, 3> typical_block() const;
  Generated& generate(const autodiff::Request& request);

  Context& context_;
  const std::string symbol_;
  Bytes bitcode_;
  kernel::Signature signature_;
  autodiff::Interface interface_;
  std::map<std::string, Generated> generated_;
  std::map<autodiff::Mode, size_t> exact_;
  std::map<std::array<uint32_t, 3>, const autodiff::Plan*> typical_plans_;
};

}  // namespace cuvee::runtime
