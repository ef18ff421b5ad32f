// What <cuvee/grad.hpp> and the runtime have in common.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace cuvee {

/// What stands between <<< and >>>.
struct LaunchShape {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;
};

/// Three estimates of <w, J v> for random w and v, which agree if the derivatives are right.
struct GradientCheck {
  double backward = 0;
  double tangent = 0;
  double finite_difference = 0;
  double error = 0;  ///< Their disagreement, relative to the size of the terms summed.
};

namespace detail {

struct GradientArgument {
  const void* value = nullptr;
  const void* twin = nullptr;  ///< Null for a constant.
  std::size_t twin_size = 0;
  unsigned real_size = 0;       ///< Of the elements, if they are floats or doubles.
  const void* probe = nullptr;  ///< If they are structs, a kernel that takes one.
  bool sums_fields = false;     ///< The twin is the address for the adjoint of a struct.
};

// Each returns null, or the text of an error.
extern "C" {
const char* cuvee_differentiate(const void* kernel, const LaunchShape* shape,
                                const GradientArgument* arguments, bool is_tangent);
const char* cuvee_check_gradient(const void* kernel, const LaunchShape* shape,
                                 const GradientArgument* arguments, GradientCheck* result);
const char* cuvee_tape_create(std::size_t budget, void** tape);
const char* cuvee_tape_destroy(void* tape);
const char* cuvee_tape_record(void* tape, bool on);
const char* cuvee_tape_any_recording(bool* found);
const char* cuvee_tape_allow_reading(void* tape, bool on);
const char* cuvee_tape_backward(void* tape, const void* loss, std::size_t size);
const char* cuvee_tape_gradient(void* tape, const void* address, void** gradient);
const char* cuvee_tape_saved_bytes(void* tape, std::size_t* bytes);
}

}  // namespace detail
}  // namespace cuvee
