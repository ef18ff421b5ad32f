// What textures and surfaces share. A function named cpu_a_b replaces the operation cuvee_a_b, and
// takes first the mode that the kernel has been specialised for, or zero.
#pragma once

#include "kernel/textures/description.hpp"
#include "primitives.hpp"

namespace cuvee::textures {

inline const Description& description_at(Handle handle) {
  return *bits_as<const Description*>(handle);
}

[[gnu::always_inline]] inline Mode mode_of(const Description& description, Word known) {
  constexpr Word status_invalid_handle = 400;  // cudaErrorInvalidResourceHandle
  const auto mode = bits_as<Mode>(known != 0 ? known : bits_as<Word>(description.mode));
  if (!mode.alive) cuvee_trap(status_invalid_handle);
  return mode;
}

}  // namespace cuvee::textures
