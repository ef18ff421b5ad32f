// Surfaces, which are rows of bytes whatever their texels are.
#include "kernel/textures/geometry.hpp"
#include "texture.hpp"

using namespace cuvee::textures;

namespace {

constexpr Word status_illegal_address = 700;     // cudaErrorIllegalAddress
constexpr Word status_misaligned_address = 716;  // cudaErrorMisalignedAddress

/// Calls `access` with the address, unless the boundary mode drops it.
template <class Access>
[[gnu::always_inline]] void with_address(Word known_mode, Form form, Handle handle, Cell place,
                                         Access access) {
  const Description& surface = description_at(handle);
  const Mode mode = mode_of(surface, known_mode);
  const int size = int(form.size);
  const int row = surface.extent[0] * int(mode.channels * mode.channel_bytes);
  const int last = (row & -size) - size;
  const bool inside = Word(place[0]) < Word(last + size) &&
                      Word(place[1]) < Word(surface.extent[1]) &&
                      Word(place[2]) < Word(surface.extent[2]);
  const auto boundary = Boundary(form.option);
  const bool misaligned = place[0] & (size - 1);
  if (misaligned || (boundary == Boundary::trap && !inside))
    cuvee_trap(misaligned ? status_misaligned_address : status_illegal_address);
  if (boundary == Boundary::clamp) {
    // Negative layers count as large ones.
    const bool wraps = form.shape != Shape::volume && place[2] < 0;
    place = {clamp(place[0], 0, last), clamp(place[1], 0, surface.extent[1] - 1),
             clamp(wraps ? __INT_MAX__ : place[2], 0, surface.extent[2] - 1)};
  }
  if (boundary == Boundary::zero ? !inside : last < 0) return;
  const long long rows = place[1] + place[2] * surface.extent[1];
  access(surface.texels + rows * row + place[0]);
}

}  // namespace

extern "C" Channels cpu_surface_read(Word mode, Word packed, Handle surface, int byte, int y,
                                     int slice) {
  const Form form = Form::unpack(packed);
  Channels value = {};
  with_address(mode, form, surface, {byte, y, slice}, [&](const char* address) {
    if (form.size == 1) value.x = bits_as<float>(Word{bits_as<unsigned char>(*address)});
    if (form.size == 2) value.x = bits_as<float>(Word{*bits_as<const unsigned short*>(address)});
#pragma unroll
    for (Word index = 0; index < 4; ++index) {
      if (index < form.size / 4) value[index] = bits_as<const float*>(address)[index];
    }
  });
  return value;
}

extern "C" void cpu_surface_write(Word mode, Word packed, Handle surface, int byte, int y,
                                  int slice, Channels value) {
  const Form form = Form::unpack(packed);
  with_address(mode, form, surface, {byte, y, slice}, [&](char* address) {
    if (form.size == 1) *address = char(bits_as<Word, float>(value.x));
    if (form.size == 2) *bits_as<short*>(address) = short(bits_as<Word, float>(value.x));
#pragma unroll
    for (Word index = 0; index < 4; ++index) {
      if (index < form.size / 4) bits_as<float*>(address)[index] = value[index];
    }
  });
}
