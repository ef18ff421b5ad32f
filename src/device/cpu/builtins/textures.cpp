// Textures and surfaces. A function named cpu_a_b replaces the operation cuvee_a_b, and takes first
// the mode that the kernel has been specialised for, or zero.
#include "kernel/textures/sampler.hpp"
#include "kernel/textures/surface.hpp"
#include "primitives.hpp"

namespace cuvee::textures {
namespace {

constexpr Word status_invalid_handle = 400;      // cudaErrorInvalidResourceHandle
constexpr Word status_illegal_address = 700;     // cudaErrorIllegalAddress
constexpr Word status_misaligned_address = 716;  // cudaErrorMisalignedAddress
constexpr Word status_not_supported = 801;       // cudaErrorNotSupported

[[gnu::always_inline]] Mode mode_of(const Description& description, Word known) {
  const auto mode = bits_as<Mode>(known != 0 ? known : bits_as<Word>(description.mode));
  if (!mode.alive) cuvee_trap(status_invalid_handle);
  return mode;
}

[[gnu::always_inline]] Sampler sampler_of(Word known_mode, Form form, Handle handle) {
  const Description& texture = *bits_as<const Description*>(handle);
  const Mode mode = mode_of(texture, known_mode);
  if (form.action == Action::with_gradients && mode.anisotropic) cuvee_trap(status_not_supported);
  return {texture, mode, form, texture.texels, texture.srgb};
}

[[gnu::always_inline]] SurfaceAccess access(Word known_mode, Form form, Handle handle, Cell place) {
  const Description& surface = *bits_as<const Description*>(handle);
  const SurfaceAccess access(surface, mode_of(surface, known_mode), form, surface.texels, place);
  if (access.traps)
    cuvee_trap(access.is_misaligned ? status_misaligned_address : status_illegal_address);
  return access;
}

}  // namespace

extern "C" {

Channels cpu_texture_lookup(Word mode, Word form, Handle texture, int layer, float x, float y,
                            float z, float level, float x_by_u, float y_by_u, float z_by_u,
                            float x_by_v, float y_by_v, float z_by_v) {
  return sampler_of(mode, Form::unpack(form), texture)
      .look_up({x, y, z}, layer, level, {x_by_u, y_by_u, z_by_u}, {x_by_v, y_by_v, z_by_v});
}

Channels cpu_texture_fetch(Word mode, Word form, Handle texture, int index) {
  return sampler_of(mode, Form::unpack(form), texture).fetch(index);
}

Channels cpu_surface_read(Word mode, Word form, Handle surface, int byte, int y, int slice) {
  return access(mode, Form::unpack(form), surface, {byte, y, slice}).read();
}

void cpu_surface_write(Word mode, Word form, Handle surface, int byte, int y, int slice,
                       Channels value) {
  access(mode, Form::unpack(form), surface, {byte, y, slice}).write(value);
}
}

}  // namespace cuvee::textures
