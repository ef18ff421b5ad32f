// Surfaces, which are rows of bytes whatever their texels are. This is kernel code.
#pragma once

#include "kernel/textures/geometry.hpp"

#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)

namespace cuvee::textures {

class SurfaceAccess {
 public:
  SurfaceAccess(const Description& surface, Mode mode, Form form, char* texels, Cell place)
      : size_(int(form.size)) {
    const int row = surface.extent[0] * int(mode.channels * mode.channel_bytes);
    const int last = (row & -size_) - size_;
    const bool inside = Word(place[0]) < Word(last + size_) &&
                        Word(place[1]) < Word(surface.extent[1]) &&
                        Word(place[2]) < Word(surface.extent[2]);
    const auto boundary = Boundary(form.option);
    is_misaligned = (place[0] & (size_ - 1)) != 0;
    traps = is_misaligned || (boundary == Boundary::trap && !inside);
    is_dropped_ = boundary == Boundary::zero ? !inside : last < 0;
    if (boundary == Boundary::clamp) {
      // Negative layers count as large ones.
      const bool wraps = form.shape != Shape::volume && place[2] < 0;
      place = {clamp(place[0], 0, last), clamp(place[1], 0, surface.extent[1] - 1),
               clamp(wraps ? __INT_MAX__ : place[2], 0, surface.extent[2] - 1)};
    }
    const long long rows = place[1] + place[2] * surface.extent[1];
    address_ = texels + rows * row + place[0];
  }

  Channels read() const {
    Channels value = {};
    if (is_dropped_) return value;
    if (size_ == 1) value.x = bits_as<float>(Word{bits_as<unsigned char>(*address_)});
    if (size_ == 2) value.x = bits_as<float>(Word{*bits_as<const unsigned short*>(address_)});
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      if (index < size_ / 4) value[index] = bits_as<const float*>(address_)[index];
    }
    return value;
  }

  void write(Channels value) const {
    if (is_dropped_) return;
    if (size_ == 1) *address_ = char(bits_as<Word, float>(value.x));
    if (size_ == 2) *bits_as<short*>(address_) = short(bits_as<Word, float>(value.x));
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      if (index < size_ / 4) bits_as<float*>(address_)[index] = value[index];
    }
  }

  bool traps;
  bool is_misaligned;

 private:
  int size_;
  bool is_dropped_;
  char* address_;
};

}  // namespace cuvee::textures

#pragma clang attribute pop
