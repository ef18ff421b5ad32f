#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>

#include "device/device.hpp"
#include "kernel/library.hpp"
#include "runtime/allocations.hpp"
#include "runtime/variables.hpp"

namespace cuvee::runtime {

class Derivatives;

/// What all of a program's kernels share.
struct Context {
  Context(Device& device, const Cache& cache) : device(device), cache(cache) {}

  /// The allocation or variable that an address is in.
  Extent extent_of(const void* address);

  Device& device;
  const Cache& cache;
  kernel::Library library;
  Allocations allocations;
  Variables variables{device, library};
  std::atomic<bool> may_have_children = false;  ///< Whether any kernel so far can launch others.
};

/// One kernel of the library, with the variants that have been compiled of it.
class Kernel {
 public:
  Kernel(Context& context, std::string symbol);
  /// One that is not in the library, from prepared bitcode.
  Kernel(Context& context, std::string symbol, Bytes bitcode);
  /// One that is not in the library, from a module like those that it links.
  Kernel(Context& context, std::string symbol, const llvm::Module& linked);
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel();

  const std::string& symbol() const { return symbol_; }

  /// The device's handle for a launch that is about to be made in `stream`.
  const void* for_launch(dim3 grid, dim3 block, void** arguments, cudaStream_t stream);
  /// The same, for code that assumes just these facts.
  const void* for_facts(const kernel::Facts& facts, cudaStream_t stream);
  /// The device's handle for code that assumes nothing.
  const void* general();

  /// A handle that is good for asking about the kernel, which the CPU device need not compile for.
  const void* for_query();
  /// Applies to all variants, also later ones.
  void set_attribute(cudaFuncAttribute attribute, int value);
  /// Whether it can launch other kernels.
  bool has_children();
  bool owns(const void* handle);
  /// Drops what was loaded on the current GPU, which has been reset.
  void unload();

  /// Links and optimises the kernel, unless that has been done since what it reaches last changed.
  const kernel::Prepared& prepared();
  std::string compile(const kernel::Facts& facts, Stage stage);

  /// The kernel and all that it reaches, as the front end made them.
  OwnedModule link() const;

  Derivatives& derivatives();
  /// What its gradient recomputes, saves and does atomically, by source line.
  std::string explain_gradient();

 private:
  struct Variant {
    kernel::Facts facts;
    const void* handle;
    std::vector<std::pair<Storage*, void*>> copies;
    bool copies_are_current = false;
    bool launched = false;  // The general one, loaded for a query, must not displace better ones.
  };

  struct OnGpu {
    std::deque<Variant> variants;
    std::map<cudaFuncAttribute, int> attributes;
  };

  bool is_checked();
  const kernel::Prepared& prepared_for(const kernel::Facts& facts);
  Variant& find_or_load(const kernel::Facts& facts, OnGpu& gpu);
  void refresh_copies(Variant& variant, cudaStream_t stream);

  Context& context_;
  const std::string symbol_;
  std::string linked_;  // Empty if it is in the library.
  std::recursive_mutex mutex_;
  std::optional<kernel::Prepared> prepared_;
  std::optional<kernel::Prepared> checked_;
  Digest prepared_key_;
  std::optional<uint64_t> linked_generation_;  // Of the library, if it came from there.
  std::map<int, OnGpu> gpus_;
  std::unique_ptr<Derivatives> derivatives_;
  uint64_t derived_generation_ = 0;
  std::vector<std::unique_ptr<Derivatives>> old_derivatives_;  // A tape may still use them.
};

}  // namespace cuvee::runtime
