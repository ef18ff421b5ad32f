// Lazy element-wise expressions. Each is a tree for the kernel, and a list of the arrays in it.
#pragma once

#include <cuvee/array/evaluate.hpp>

namespace cuvee {

template <class T>
class Array;

/// Is computed when it is assigned, reduced or read, from what its arrays hold at that time.
template <class Node>
struct Expression {
  using Value = typename Node::Value;
  static constexpr int count = Node::operands + 1;

  const Shape& shape() const { return extents; }
  Index shape(int axis) const { return extents[detail::resolve_axis(axis, extents)]; }
  int rank() const { return extents.rank(); }
  Index size() const { return extents.count(); }

  Array<Value> eval() const { return *this; }
  std::vector<Value> to_vector() const { return eval().to_vector(); }
  Value item() const { return eval().item(); }

  /// Repeats elements until the shape is `wider`.
  void broadcast(const Shape& wider) {
    if (wider == extents) return;
    if (detail::broadcast_shapes(extents, wider) != wider)
      detail::reject("the shape ", extents, " cannot be broadcast to ", wider);
    const int added = wider.rank() - rank();
    for (detail::Operand& operand : operands) {
      Shape strides = wider;
      for (int axis = 0; axis < wider.rank(); ++axis)
        strides[axis] =
            axis < added || extents[axis - added] == 1 ? 0 : operand.strides[axis - added];
      operand.strides = strides;
    }
    extents = wider;
  }

  Node node;
  Shape extents;
  detail::Operand operands[count];  ///< The first is left free for the result.
};

namespace detail {

template <class T>
inline constexpr bool is_array_like = false;
template <class T>
inline constexpr bool is_array_like<Array<T>> = true;
template <class Node>
inline constexpr bool is_array_like<Expression<Node>> = true;

}  // namespace detail

/// An array or an expression.
template <class T>
concept ArrayLike = detail::is_array_like<T>;

namespace detail {

template <class T>
auto as_expression(const T& source) {
  if constexpr (!ArrayLike<T>) {
    return Expression<Constant<T>>{{source}, {}, {}};
  } else if constexpr (requires { source.node; }) {
    return source;
  } else {
    return source.expression();
  }
}

template <class T>
using ValueOf = typename decltype(as_expression(std::declval<T>()))::Value;

/// Each element's place in row-major order.
inline Expression<Position> positions(const Shape& shape) {
  validate(shape, 1);
  return {{}, shape, {{}, {.strides = row_major_strides(shape)}}};
}

template <class Function, class... Nodes>
auto apply(const Function& function, Expression<Nodes>... parts) {
  using Node = Apply<Function, std::make_integer_sequence<int, sizeof...(Nodes)>, Nodes...>;
  Expression<Node> whole = {{{parts.node}..., function}, {}, {}};
  ((whole.extents = broadcast_shapes(whole.extents, parts.extents)), ...);
  validate(whole.extents, 1);
  Operand* next = whole.operands + 1;
  ((parts.broadcast(whole.extents),
    next = std::move(parts.operands + 1, parts.operands + parts.count, next)),
   ...);
  return whole;
}

/// The bytes from an operand's lowest element to just past its highest.
struct Reach {
  Reach(const Operand& operand, const Shape& shape) {
    low = high = reinterpret_cast<Index>(operand.data) + operand.origin * operand.element_bytes;
    high += operand.element_bytes;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const Index distance = (shape[axis] - 1) * operand.strides[axis] * operand.element_bytes;
      (distance < 0 ? low : high) += distance;
    }
  }

  Index low, high;
};

/// Whether writing one element of `target` could change what another element reads of `source`.
inline bool interferes(const Operand& target, const Operand& source, const Shape& shape) {
  const Reach written(target, shape);
  const Reach read(source, shape);
  if (!source.data || read.high <= written.low || written.high <= read.low) return false;
  bool in_step = read.low == written.low && source.element_bytes == target.element_bytes;
  for (int axis = 0; axis < shape.rank(); ++axis)
    in_step &= shape[axis] == 1 || source.strides[axis] == target.strides[axis];
  return !in_step;
}

/// Whether a user's function has captured a pointer into `memory`, as it would in a view.
template <class Node>
bool captures(const Node&, const Reach&) {
  return false;
}

template <class Function, int... Place, class... Nodes>
bool captures(const Apply<Function, std::integer_sequence<int, Place...>, Nodes...>& node,
              const Reach& memory) {
  if constexpr (alignof(Function) >= alignof(void*)) {
    Index words[sizeof(Function) / sizeof(Index)];
    std::memcpy(words, static_cast<const void*>(&node.function), sizeof words);
    for (const Index word : words) {
      if (word >= memory.low && word <= memory.high) return true;
    }
  }
  return (captures(static_cast<const Slot<Place, Nodes>&>(node).held, memory) || ...);
}

}  // namespace detail

/// `function` of the corresponding elements of arrays, expressions and numbers, broadcast together.
template <class Function, class... Sources>
  requires(!ArrayLike<Function> && (ArrayLike<Sources> || ...))
auto map(const Function& function, const Sources&... sources) {
  return detail::apply(function, detail::as_expression(sources)...);
}

auto broadcast_to(const ArrayLike auto& source, const Shape& shape) {
  detail::validate(shape, 1);
  auto result = detail::as_expression(source);
  result.broadcast(shape);
  return result;
}

/// NumPy's `flip`.
auto reverse(const ArrayLike auto& source, const Axes& axes = Axes::all()) {
  auto result = detail::as_expression(source);
  for (const Index axis : axes.list(result.extents)) {
    for (detail::Operand& operand : result.operands) {
      operand.origin += (result.extents[axis] - 1) * operand.strides[axis];
      operand.strides[axis] *= -1;
    }
  }
  return result;
}

}  // namespace cuvee
