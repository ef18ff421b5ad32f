#pragma once

#include <set>

#include "device/texture_layout.hpp"
#include "runtime/gradients/buffer.hpp"
#include "runtime/gradients/derivatives.hpp"

namespace cuvee::runtime {

/// A launch, with copies of its arguments.
struct Launch {
  Launch(Kernel& kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
         cudaStream_t stream);

  /// The address that the kernel gets for one of its roots.
  char* address_of(const autodiff::Root& root, Context& context) const;
  void run(Context& context) const;

  Kernel* kernel;
  dim3 grid;
  dim3 block;
  size_t shared;
  cudaStream_t stream;
  std::vector<std::string> arguments;
};

/// Where a launch's derivatives are.
struct Pairing {
  struct Shadow {
    char* address = nullptr;
    autodiff::Layout layout;
  };

  std::vector<std::string> twins;  ///< For each parameter; empty for a constant.
  std::vector<Shadow> shadows;     ///< For each root.
  /// Struct parameters whose floating fields are like scalars: the twin has their tangents, or is
  /// the address for their adjoints.
  std::set<size_t> by_fields;
  /// For pointers that the kernel finds in memory; see `autodiff::extra::table_rows`.
  const void* table = nullptr;
  size_t table_rows = 0;
};

/// Launches derivatives, and keeps the memory that they work in. Callers hold `mutex`.
class Launcher {
 public:
  explicit Launcher(Context& context) : context_(context) {}

  void run(const Launch& launch, const Pairing& pairing, autodiff::Mode mode);
  /// Adds `count` arrays of `size` bytes, `stride` apart, to `sum`, and zeroes them.
  void gather(autodiff::Real real, char* sum, char* parts, uint64_t size, uint64_t stride,
              uint64_t count, cudaStream_t stream);

  /// Copies out the floats of a 2-D or 3-D texture, on a GPU.
  void read_texels(uint64_t texture, const textures::Layout& layout, char* dense,
                   cudaStream_t stream);

  /// Forgets what was on a device that is being reset.
  void reset();

  std::recursive_mutex mutex;

 private:
  class Run;
  struct Workspace {
    std::unique_ptr<Buffer> scratch;
    std::unique_ptr<Buffer> copies;  // All zero between launches.
    cudaStream_t stream = nullptr;   // That used them last.
  };

  Context& context_;
  std::map<int, Workspace> workspaces_;
  std::map<autodiff::Real, std::unique_ptr<Kernel>> gatherers_;
  std::map<std::pair<unsigned, unsigned>, std::unique_ptr<Kernel>> texel_readers_;
};

template <class T>
T read_as(const std::string& bytes, size_t offset = 0) {
  T value;
  std::memcpy(static_cast<void*>(&value), bytes.data() + offset, sizeof value);
  return value;
}

}  // namespace cuvee::runtime
