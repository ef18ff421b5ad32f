// NVIDIA's headers leave every texture and surface function to a handler in the compiler, to which
// they pass the function's name. This one replaces Clang's, whose layered, 3-D and cubemap surfaces
// are wrong. It comes before CUDA's own types, and is valid from C++11 on as an extension.
#pragma once

#pragma clang system_header

#include <cuvee/detail/texture_form.hpp>

#define __CLANG_CUDA_TEXTURE_INTRINSICS_H__
#define __nv_tex_surf_handler(name, ...)                                                           \
  ::cuvee::textures::handle<::cuvee::textures::family_of(name), ::cuvee::textures::shape_of(name), \
                            ::cuvee::textures::action_of(name)>(__VA_ARGS__)
#define CUVEE_INLINE __attribute__((device, always_inline)) inline

namespace cuvee::textures {

enum class Family : unsigned char { lookup, fetch, read, write };

constexpr bool starts_with(const char* text, const char* word) {
  return !*word || (*text == *word && starts_with(text + 1, word + 1));
}

constexpr bool contains(const char* text, const char* word) {
  return *text && (starts_with(text, word) || contains(text + 1, word));
}

constexpr Family family_of(const char* name) {
  return contains(name, "fetch")   ? Family::fetch
         : contains(name, "read")  ? Family::read
         : contains(name, "write") ? Family::write
                                   : Family::lookup;
}

constexpr Shape shape_of(const char* name, int last = int(Shape::cubes)) {
  return contains(name, shapes[last].cuda) ? Shape(last) : shape_of(name, last - 1);
}

constexpr Action action_of(const char* name) {
  return contains(name, "Lod")      ? Action::at_level
         : contains(name, "Grad")   ? Action::with_gradients
         : contains(name, "gather") ? Action::gather
                                    : Action::sample;
}

template <class Scalar, class = void>
struct ChannelOf {
  using Type = Scalar;
};

template <class Vector>
struct ChannelOf<Vector, decltype(void(Vector::x))> {
  using Type = decltype(Vector::x);
};

/// A function's arguments, sorted by type.
struct Arguments {
  CUVEE_INLINE void add(float value) { reals[real_count++] = value; }
  CUVEE_INLINE void add(int value) { wholes[whole_count++] = value; }
  CUVEE_INLINE void add(unsigned char* result) { resident = result; }

  template <class Gradient>
  CUVEE_INLINE void add(Gradient* gradient) {
    add(gradient->x);
    add(gradient->y);
    if constexpr (sizeof(Gradient) > 2 * sizeof(float)) add(gradient->z);
  }

  float reals[9] = {};
  int wholes[4] = {};
  int real_count = 0;
  int whole_count = 0;
  unsigned char* resident = nullptr;
};

template <Family family, unsigned form>
CUVEE_INLINE Channels perform(Handle handle, const Arguments& given, Channels value) {
  constexpr Shape shape = Form::unpack(form).shape;
  constexpr Action action = Form::unpack(form).action;
  constexpr int count = shapes[int(shape)].coordinates;
  constexpr bool layered = shapes[int(shape)].layered;
  const int* whole = given.wholes;
  const int y = count > 1 ? whole[1] : 0;
  const int slice = count > 2 || layered ? whole[count > 1 ? 2 : 1] : 0;
  if constexpr (family == Family::lookup) {
    // The point, and then its two gradients.
    float in[3][3] = {};
#pragma unroll
    for (int index = 0; index < count * (action == Action::with_gradients ? 3 : 1); ++index)
      in[index / count][index % count] = given.reals[index];
    return cuvee_texture_lookup(form, handle, layered ? whole[0] : 0, in[0][0], in[0][1], in[0][2],
                                action == Action::at_level ? given.reals[count] : 0, in[1][0],
                                in[1][1], in[1][2], in[2][0], in[2][1], in[2][2]);
  } else if constexpr (family == Family::fetch) {
    return cuvee_texture_fetch(form, handle, whole[0]);
  } else if constexpr (family == Family::read) {
    return cuvee_surface_read(form, handle, whole[0], y, slice);
  } else {
    cuvee_surface_write(form, handle, whole[0], y, slice, value);
    return value;
  }
}

/// The last integer argument of some functions is an option, which the form needs as a constant.
template <Family family, unsigned form, unsigned option>
CUVEE_INLINE Channels choose_option(Handle handle, const Arguments& given, Channels value) {
  if constexpr (option > 0) {
    if (given.wholes[given.whole_count - 1] != option)
      return choose_option<family, form, option - 1>(handle, given, value);
  }
  constexpr unsigned chosen = Form{Shape::line, Action::sample, 0, option}.pack();
  return perform<family, form | chosen>(handle, given, value);
}

template <Family family, Shape shape, Action action, class T, class... Rest>
CUVEE_INLINE void handle(T* texel, Handle handle, Rest... rest) {
  using Channel = typename ChannelOf<T>::Type;
  constexpr bool is_surface = family == Family::read || family == Family::write;
  constexpr bool integers = !__is_same(Channel, float);
  constexpr unsigned channels = sizeof(T) / sizeof(Channel);
  constexpr Form form = {shape, action, is_surface ? unsigned(sizeof(T)) : channels, 0, integers};
  constexpr unsigned last_option = is_surface ? 2 : action == Action::gather ? 3 : 0;
  Arguments given;
  (given.add(rest), ...);
  Channel* parts = reinterpret_cast<Channel*>(texel);
  Channels value = {};
  if constexpr (family == Family::write && integers) {
    __builtin_memcpy(&value, texel, sizeof(T));
  } else if constexpr (family == Family::write) {
#pragma unroll
    for (unsigned index = 0; index < channels; ++index) value[index] = parts[index];
  }
  value = choose_option<family, form.pack(), last_option>(handle, given, value);
  if constexpr (family == Family::read && integers) {
    __builtin_memcpy(texel, &value, sizeof(T));
  } else if constexpr (family != Family::write) {
#pragma unroll
    for (unsigned index = 0; index < channels; ++index) {
      const float part = value[index];
      using Word = decltype(+Channel());  // An int, unless the channel is as wide already.
      parts[index] = Channel(__builtin_bit_cast(Word, part));
    }
  }
  if constexpr ((__is_same(Rest, unsigned char*) || ...)) {
    constexpr Form asking = {shape, action, 1, 0, true, true};
    *given.resident =
        choose_option<family, asking.pack(), last_option>(handle, given, value).x != 0;
  }
}

}  // namespace cuvee::textures

#undef CUVEE_INLINE
