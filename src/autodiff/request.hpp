// What the runtime asks of differentiation, and what it gets back.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kernel/variant.hpp"
#include "support/record.hpp"

namespace llvm {
class Module;
class Type;
class LLVMContext;
}  // namespace llvm

namespace cuvee::autodiff {

/// A floating type. `none` also stands for "not known".
enum class Real : uint32_t { none, half, bfloat, single, dual, mixed };

Real real_of(const llvm::Type* type);
llvm::Type* type_of(Real real, llvm::LLVMContext& context);
size_t size_of(Real real);
inline Real join(Real a, Real b) {
  return a == Real::none || a == b ? b : b == Real::none ? a : Real::mixed;
}

/// Where the floating values are in an array's elements.
struct Layout {
  struct Field {
    uint32_t offset;
    Real real;
  };

  uint32_t size = 0;  ///< 0 if the layout must be found from how the kernel uses the memory.
  std::vector<Field> fields;
  bool is_guess = false;  ///< If so, some of these fields may really be integers.
};

Layout layout_of(llvm::Type* type, const llvm::Module& module);

/// A way for a kernel to reach global memory: a pointer parameter, a pointer inside a struct
/// parameter, or a device variable.
struct Root {
  uint32_t parameter = 0;
  uint32_t offset = 0;
  std::string variable;
  bool read = false;
  bool written = false;
  Real real = Real::none;  ///< What the kernel itself shows the memory to hold.
  uint32_t copy_group =
      0;  ///< Roots that it copies between without looking have the same number, not 0.
};

struct Interface {
  std::vector<Root> roots;
  Root indirect;         ///< Stands for all that it reaches by pointers that it finds in memory.
  std::string floating;  ///< For each parameter, '1' if it is a floating scalar.
  bool takes_floats = false;  ///< Also inside structs.
  std::array<bool, 3> uses_axis{};
  std::vector<Layout> layouts;  ///< Of each parameter; empty but for structs.
};

enum class Mode : uint32_t { backward, tangent };

struct Request {
  struct RootUse {
    uint32_t has_shadow = 0;
    uint32_t overlap = 0;  ///< Roots that may overlap, or whose shadows may, have the same number.
    /// On the CPU: each worker may add to a copy of the shadow of its own, and so needs no lock.
    uint32_t may_privatise = 0;
    Layout layout;
    uint32_t is_aligned = 0;  ///< The shadow's address is a multiple of 16.
  };

  Mode mode = Mode::backward;
  uint32_t for_gpu = 0;
  /// Whether pointers found in memory are looked up in a table, rather than paired with a twin.
  uint32_t has_table = 0;
  std::vector<RootUse> roots;
  /// For each parameter, '1' if it was given with `wrt`, and '2' if it is a struct whose own
  /// floating fields have derivatives.
  std::string paired;
  kernel::Facts facts;
  std::array<uint32_t, 3> grid{};  ///< 0 for a size that is not fixed.

  std::string bytes() const;
};

/// The generated kernel takes the original's parameters, then one twin for each (a shadow's
/// address, a struct's twin, a scalar's tangent or the address for the adjoint of a scalar or of a
/// struct's fields), then an array of 64-bit words: these, then three for each root, then one for
/// each extent.
namespace extra {
enum : uint8_t {
  grid_x,
  grid_y,
  grid_z,
  first_block,   ///< With scratch memory, the grid is launched in one-dimensional pieces.
  shared_bytes,  ///< What the user asked for.
  scratch,
  scratch_words,  ///< For each thread.
  table,
  table_rows,  ///< Each is a start, an end, and the distance to the shadow.
  zero,
  count,
};
enum : uint8_t { root_shadow, root_copies, root_copy_stride, per_root };
}  // namespace extra

/// Scratch memory for one loop: some words for each iteration.
struct Extent {
  uint64_t words;
  uint64_t iterations;  ///< 0 if only a run of the measuring kernel can tell.
};

/// Shadows of shared memory start at the user's dynamic part, rounded up to this.
inline constexpr uint64_t shared_alignment = 128;

/// What it takes to launch a generated kernel.
struct Plan {
  struct RootPlan {
    uint32_t needed = 0;     ///< The derivative reads this memory's values.
    uint32_t rewritten = 0;  ///< It writes the memory too, which must be put back afterwards.
    Real privatised = Real::none;
  };

  std::vector<RootPlan> roots;  ///< With one more at the end, for memory reached indirectly.
  std::vector<Extent> extents;
  uint64_t more_shared_bytes = 0;  ///< To add to the dynamic shared memory.
  uint64_t doubles_shared = 0;     ///< 1 if that also needs a shadow.

  bool needs_measuring() const;
  void write(RecordWriter& writer) const;
  static Plan read(RecordReader& reader);
};

}  // namespace cuvee::autodiff
