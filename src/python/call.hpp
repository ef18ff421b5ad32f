#pragma once

#include <map>
#include <optional>

#include "python/arguments.hpp"

namespace cuvee::python {

/// Writes one property of one leaf into the kernel's parameters, or checks it.
struct Step {
  enum Operation : uint8_t {
    address,  // `operand` is the alignment that it must have.
    extent,   // `operand` is the axis, as for `stride`.
    stride,
    count,
    expect_extent,  // `operand` is the axis, and `offset` the extent.
    integer,
    natural,
    real,
    imaginary,
    brain_float,
    constant,  // `operand` is the value.
    bytes,     // Those of an array on the host.
  };

  Operation operation;
  size_t leaf;
  size_t parameter;
  size_t offset;
  size_t size;
  int64_t operand;
  std::string subject;  ///< For messages.
};

/// How arguments with one key reach one kernel.
struct Plan {
  embedding::Program* program;
  embedding::Program::Function* function;
  std::vector<Step> steps;
  std::vector<size_t> arrays;   ///< The leaves whose memory the kernel gets.
  std::vector<size_t> written;  ///< Those of them that it may write.
  bool is_direct;               ///< Otherwise the package has work to do around each launch.
};

struct Configuration {
  LaunchShape shape;
  bool has_stream = false;
  /// Whoever names a stream takes charge of its order with the arrays' own, unless this is set.
  bool keeps_order = false;
};

/// Reads what stands between the brackets: grid, block, stream and shared bytes.
Configuration read_configuration(nb::handle items);

/// A launch that has all its arguments.
struct Call {
  /// For each leaf: its shadow's address, a scalar's tangent, or the address for its adjoint.
  using Twins = std::map<size_t, nb::object>;

  void run() const;
  /// `real_sizes` has, by leaf, the size of the floating numbers that fill an array, or of a
  /// texel's shadow.
  void differentiate(const Twins& twins, const std::map<size_t, unsigned>& real_sizes,
                     bool is_tangent) const;

  /// The explicit one, or else that of the first array that has one.
  cudaStream_t stream() const;
  int gpu() const;

  Configuration configuration;
  Arguments arguments;
  nb::object plan;
};

/// Raises cuvee.ArgumentError.
[[noreturn]] void reject(const std::string& message);

}  // namespace cuvee::python
