// The tree of an expression, as kernels see it. `fetch` starts every load for `Width` neighbouring
// elements, and returns a function that computes any one of them, so that the loads overlap.
// `First` numbers a node's first operand among those of the loops.
#pragma once

#include <cuvee/array/loops.hpp>
#include <cuvee/array/types.hpp>

namespace cuvee::detail {

/// The most that a GPU thread moves with one instruction.
inline constexpr int pack_bytes = 16;

template <class T>
inline constexpr bool packs_evenly = pack_bytes % sizeof(T) == 0;

template <class T>
inline constexpr int pack_width = packs_evenly<T> ? pack_bytes / sizeof(T) : 1;

template <class T, int Count>
struct Batch {
  T at[Count];
};

template <class T, int Width>
__host__ __device__ auto choose_pack() {
  if constexpr (Width == 1) {
    return std::type_identity<T>();
  } else {
    using Integer = std::conditional_t<(Width * sizeof(T) < 4), unsigned char, unsigned>;
    using Word = std::conditional_t<std::is_floating_point_v<T>, T, Integer>;
    using Vector [[gnu::vector_size(Width * sizeof(T))]] = Word;
    return std::type_identity<Vector>();
  }
}

/// `Width` aligned elements as one value. A struct would be copied in pieces, through the stack.
template <class T, int Width>
using Pack = typename decltype(choose_pack<T, Width>())::type;

/// `make(0)`, `make(1)` and so on, which need have no default constructor.
template <int Count, class Make>
__device__ auto make_batch(const Make& make) {
  return [&]<int... Turn>(std::integer_sequence<int, Turn...>) {
    return Batch<decltype(make(0)), Count>{{make(Turn)...}};
  }(std::make_integer_sequence<int, Count>());
}

template <class T>
struct Load {
  using Value = T;
  static constexpr int operands = 1;
  static constexpr int width = pack_width<T>;

  template <int First, int Width, int N>
  __device__ auto fetch(const Offsets<N>& offsets, const Offsets<N>& steps) const {
    const T* first = data + offsets[First];
    if constexpr (Width == 1) {
      return [value = *first](int) { return value; };
    } else {
      const bool repeats = steps[First] == 0;
      const bool falls = steps[First] < 0;
      Pack<T, Width> pack = {};
      T only = {};
      if (repeats) only = *first;
      if (!repeats)
        pack = *reinterpret_cast<const Pack<T, Width>*>(first - (falls ? Width - 1 : 0));
      return [=](int place) {
        const auto elements = __builtin_bit_cast(Batch<T, Width>, pack);
        const T rising = elements.at[place];
        const T falling = elements.at[Width - 1 - place];
        return repeats ? T(only) : falls ? T(falling) : T(rising);
      };
    }
  }

  const T* data;
};

/// An operand with no memory, whose elements are their own offsets.
struct Position {
  using Value = Index;
  static constexpr int operands = 1;
  static constexpr int width = pack_bytes;

  template <int First, int Width, int N>
  __device__ auto fetch(const Offsets<N>& offsets, const Offsets<N>& steps) const {
    return
        [first = offsets[First], step = steps[First]](int place) { return first + place * step; };
  }
};

template <class T>
struct Constant {
  using Value = T;
  static constexpr int operands = 0;
  static constexpr int width = pack_bytes;

  template <int First, int Width, int N>
  __device__ auto fetch(const Offsets<N>&, const Offsets<N>&) const {
    return [copy = value](int) { return copy; };
  }

  T value;
};

template <int Place, class T>
struct Slot {
  T held;
};

template <class Function, class... Values>
__host__ __device__ auto call(const Function& function, Values... values) {
  return function(values...);
}

template <class Function, class Places, class... Nodes>
struct Apply;

template <class Function, int... Place, class... Nodes>
struct Apply<Function, std::integer_sequence<int, Place...>, Nodes...> : Slot<Place, Nodes>... {
  using Value = decltype(call(std::declval<Function>(), std::declval<typename Nodes::Value>()...));
  static constexpr int operands = (Nodes::operands + ...);
  static constexpr int width = std::min({Nodes::width...});

  template <int Child>
  static constexpr int operands_before = ((Place < Child ? Nodes::operands : 0) + ...);

  template <int First, int Width, int N>
  __device__ auto fetch(const Offsets<N>& offsets, const Offsets<N>& steps) const {
    return [this, ... parts = static_cast<const Slot<Place, Nodes>&>(*this)
                                  .held.template fetch<First + operands_before<Place>, Width>(
                                      offsets, steps)](int place) {
      return function(parts(place)...);
    };
  }

  Function function;
};

/// One element. Operand 0 of the loops is kept for the result.
template <class Node, int N>
__device__ auto value_at(const Node& node, const Offsets<N>& offsets) {
  return node.template fetch<1, 1>(offsets, offsets)(0);
}

}  // namespace cuvee::detail
