#pragma once

#include <cuvee/array/expression.hpp>
#include <cuvee/array/view.hpp>

namespace cuvee {

/// Elements in device memory. A copy has its own, while slices, transposes and reshapes are views
/// that share them and keep them alive. Assigning to a view writes through it.
template <class T>
class Array {
  static_assert(std::is_trivially_copyable_v<T> || detail::Half<T>);

 public:
  using Value = T;

  Array() = default;

  /// Zeros.
  explicit Array(const Shape& shape) : Array(uninitialised(shape)) {
    if (data_) detail::check(cudaMemsetAsync(data_, 0, bytes(), detail::current_stream));
  }

  /// From the host, in row-major order.
  Array(const Shape& shape, const std::vector<T>& values) {
    detail::validate(shape, sizeof(T));
    if (Index(values.size()) != shape.count())
      detail::reject(values.size(), " values cannot fill an array of shape ", shape);
    if constexpr (std::is_same_v<T, bool>) {
      const std::vector<char> unpacked(values.begin(), values.end());
      adopt(from_host(reinterpret_cast<const bool*>(unpacked.data()), shape));
    } else {
      adopt(from_host(values.data(), shape));
    }
  }

  template <class Node>
  Array(const Expression<Node>& source) : Array(uninitialised(source.shape())) {
    write(source);
  }

  template <class Other>
  explicit Array(const Array<Other>& source) : Array(source.expression()) {}
  Array(const Array& source) : Array(source.expression()) {}
  Array(Array&& source) noexcept { adopt(std::move(source)); }

  static Array uninitialised(const Shape& shape) {
    Array array;
    array.owner_ = detail::allocate(shape, sizeof(T));
    array.data_ = static_cast<T*>(array.owner_.get());
    array.shape_ = shape;
    array.strides_ = detail::row_major_strides(shape);
    return array;
  }

  static Array from_host(const T* values, const Shape& shape) {
    Array array = uninitialised(shape);
    detail::copy_bytes(array.data_, values, array.bytes(), cudaMemcpyHostToDevice);
    return array;
  }

  /// A view of device memory that belongs to someone else. Strides are in elements.
  static Array wrap(T* data, const Shape& shape, const Shape& strides) {
    detail::validate(shape, sizeof(T));
    if (strides.rank() != shape.rank())
      detail::reject("the strides ", strides, " do not suit the shape ", shape);
    return Array().viewed(data, shape, strides);
  }

  static Array wrap(T* data, const Shape& shape) {
    return wrap(data, shape, detail::row_major_strides(shape));
  }

  /// An array that is no view takes on the shape of its new value.
  Array& operator=(const ArrayLike auto& source) {
    if (is_view_ || source.shape() == shape_) return assign(source);
    return adopt(Array(detail::as_expression(source)));
  }

  Array& operator=(const Array& source) {  // NOLINT(bugprone-unhandled-self-assignment)
    return *this = source.expression();
  }

  Array& operator=(Array&& source) {  // NOLINT(performance-noexcept-move-constructor)
    const bool is_watched = is_view_ || (owner_.use_count() > 1 && source.shape_ == shape_);
    if (this == &source || is_watched || (source.is_view_ && data_))
      return *this = source.expression();
    return adopt(std::move(source));
  }

  Array& operator=(const T& value) { return assign(value); }

  /// Writes an array, expression or number into these elements, broadcasting it.
  template <class Source>
  Array& assign(const Source& source) {
    auto value = detail::as_expression(source);
    value.broadcast(shape_);
    if (size() == 0) return *this;
    const detail::Operand target = operand();
    bool reads_target = false;
    for (const detail::Operand& read : value.operands)
      reads_target |= detail::interferes(target, read, shape_);
    if (reads_target || detail::captures(value.node, reach_of_owner())) {
      write(Array(value).expression());
    } else {
      write(std::move(value));
    }
    return *this;
  }

  const Shape& shape() const { return shape_; }
  Index shape(int axis) const { return shape_[detail::resolve_axis(axis, shape_)]; }
  const Shape& strides() const { return strides_; }
  int rank() const { return shape_.rank(); }
  Index size() const { return shape_.count(); }
  bool empty() const { return size() == 0; }
  bool is_view() const { return is_view_; }
  T* data() const { return data_; }
  View<T> view() const { return {data_, shape_, strides_, is_contiguous()}; }

  bool is_contiguous() const {
    Index expected = 1;
    for (int axis = rank() - 1; axis >= 0; expected *= shape_[axis--]) {
      if (shape_[axis] != 1 && strides_[axis] != expected) return empty();
    }
    return true;
  }

  Array copy() const { return *this; }

  /// A view if the elements are already in row-major order, and otherwise a copy.
  Array contiguous() const { return is_contiguous() ? viewed(data_, shape_, strides_) : copy(); }

  void to_host(T* values) const {
    detail::copy_bytes(values, contiguous().data_, bytes(), cudaMemcpyDeviceToHost);
  }

  std::vector<T> to_vector() const {
    std::vector<std::conditional_t<std::is_same_v<T, bool>, char, T>> values(size());
    to_host(reinterpret_cast<T*>(values.data()));
    if constexpr (std::is_same_v<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// The only element.
  T item() const {
    if (size() != 1) detail::reject("an array of shape ", shape_, " is not a single item");
    T value;
    detail::copy_bytes(&value, data_, sizeof(T), cudaMemcpyDeviceToHost);
    return value;
  }

  Array slice(int axis, const Slice& range) const {
    axis = detail::resolve_axis(axis, shape_);
    const Index extent = shape_[axis];
    const Index step = range.step;
    if (step == 0) detail::reject("a slice of an array of shape ", shape_, " has a step of 0");
    const Index low = step > 0 ? 0 : -1;
    const Index high = extent + low;
    const auto resolve = [&](const std::optional<Index>& end, Index omitted) {
      return end ? std::clamp(*end < 0 ? *end + extent : *end, low, high) : omitted;
    };
    const Index start = resolve(range.start, step > 0 ? low : high);
    const Index distance = resolve(range.stop, step > 0 ? high : low) - start;
    const Index count = (step > 0 ? distance <= 0 : distance >= 0)
                            ? 0
                            : (distance - (step > 0 ? 1 : -1)) / step + 1;
    Array result = viewed(count > 0 ? data_ + start * strides_[axis] : data_, shape_, strides_);
    result.shape_[axis] = count;
    if (count > 1) result.strides_[axis] *= step;
    return result;
  }

  Array slice(int axis, Index start, Index stop, Index step = 1) const {
    return slice(axis, {start, stop, step});
  }

  /// One index of an axis, which is dropped.
  Array select(int axis, Index index) const {
    axis = detail::resolve_axis(axis, shape_);
    if (index < -shape_[axis] || index >= shape_[axis])
      detail::reject("index ", index, " is out of range for axis ", axis, " of shape ", shape_);
    return viewed(data_ + (index < 0 ? index + shape_[axis] : index) * strides_[axis],
                  shape_.without(axis), strides_.without(axis));
  }

  Array operator[](Index index) const { return select(0, index); }
  Array operator[](const Slice& range) const { return slice(0, range); }

  /// An index or a `Slice` for each of the first axes.
  template <class... Choices>
  Array operator()(const Choices&... choices) const {
    Array result = viewed(data_, shape_, strides_);
    int axis = 0;
    const auto choose = [&]<class Choice>(const Choice& choice) {
      if constexpr (std::is_same_v<Choice, Slice>) {
        result.adopt(result.slice(axis++, choice));
      } else {
        result.adopt(result.select(axis, choice));
      }
    };
    (choose(choices), ...);
    return result;
  }

  /// Axis i of the result is axis `order[i]` of this array.
  Array transpose(const Axes& order) const {
    const Shape axes = order.list(shape_);
    if (axes.rank() != rank()) detail::reject(axes, " is not an order of the axes of ", shape_);
    Array result = viewed(data_, shape_, strides_);
    for (int axis = 0; axis < rank(); ++axis) {
      result.shape_[axis] = shape_[axes[axis]];
      result.strides_[axis] = strides_[axes[axis]];
    }
    return result;
  }

  Array transpose() const {
    Shape order;
    for (int axis = rank() - 1; axis >= 0; --axis) order.push_back(axis);
    return transpose(std::vector<Index>(order));
  }

  Array swap_axes(int first, int second) const {
    first = detail::resolve_axis(first, shape_);
    second = detail::resolve_axis(second, shape_);
    Array result = viewed(data_, shape_, strides_);
    std::swap(result.shape_[first], result.shape_[second]);
    std::swap(result.strides_[first], result.strides_[second]);
    return result;
  }

  /// A view where the strides allow one, and otherwise a copy. One extent may be -1.
  Array reshape(const Shape& wanted) const {
    const Shape shape = complete(wanted);
    if (empty()) return viewed(data_, shape, detail::row_major_strides(shape));
    auto runs = detail::loops_over(shape_, {operand()});
    detail::Loop<1> run = {1, {{1}}};
    Shape strides = shape;
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      if (run.extent == 1 && runs.rank > 0) run = runs.take(0);
      if (run.extent % shape[axis] != 0) return copy().reshape(shape);
      strides[axis] = run.steps[0];
      run = {run.extent / shape[axis], {{run.steps[0] * shape[axis]}}};
    }
    return viewed(data_, shape, strides);
  }

  Array flatten() const { return reshape({size()}); }

  Expression<detail::Load<T>> expression() const { return {{data_}, shape_, {{}, operand()}}; }

 private:
  size_t bytes() const { return size() * sizeof(T); }
  detail::Operand operand() const { return {owner_, data_, sizeof(T), strides_}; }

  /// A view that a function has captured may start before this one, though not before their owner.
  detail::Reach reach_of_owner() const {
    detail::Reach reach(operand(), shape_);
    if (owner_) reach.low = reinterpret_cast<Index>(owner_.get());
    if (is_view_) reach.high = INT64_MAX;
    return reach;
  }

  Array viewed(T* data, const Shape& shape, const Shape& strides) const {
    Array result;
    result.owner_ = owner_;
    result.data_ = data;
    result.shape_ = shape;
    result.strides_ = strides;
    result.is_view_ = true;
    return result;
  }

  Array& adopt(Array&& source) noexcept {
    owner_ = std::move(source.owner_);
    data_ = std::exchange(source.data_, nullptr);
    shape_ = std::exchange(source.shape_, {0});
    strides_ = std::exchange(source.strides_, {1});
    is_view_ = std::exchange(source.is_view_, false);
    return *this;
  }

  template <class Node>
  void write(Expression<Node> source) {
    source.operands[0] = operand();
    detail::evaluate(data_, source.node, shape_, source.operands);
  }

  Shape complete(const Shape& wanted) const {
    Shape shape = wanted;
    const int open = int(std::find(wanted.begin(), wanted.end(), -1) - wanted.begin());
    if (open < shape.rank()) shape[open] = 1;
    detail::validate(shape, sizeof(T));
    if (open < shape.rank()) shape[open] = shape.count() > 0 ? size() / shape.count() : -1;
    if (shape.count() != size() || (open < shape.rank() && shape[open] < 0))
      detail::reject("an array of shape ", shape_, " cannot be reshaped to ", wanted);
    return shape;
  }

  std::shared_ptr<void> owner_;
  T* data_ = nullptr;
  Shape shape_ = {0};
  Shape strides_ = {1};
  bool is_view_ = false;
};

template <class Node>
Array(Expression<Node>) -> Array<typename Node::Value>;

namespace detail {

/// An array's own elements, or else an expression's values.
template <ArrayLike Source>
Array<ValueOf<Source>> in_memory(const Source& source) {
  if constexpr (requires { source.node; }) {
    return source;
  } else {
    return source();
  }
}

}  // namespace detail

/// Swaps each pair of elements once, with no second buffer.
template <class T>
void reverse_in_place(const Array<T>& array, const Axes& axes = Axes::all()) {
  auto image = reverse(array, axes);
  image.operands[0].strides = array.strides();
  const auto loops = detail::loops_over(array.shape(), image.operands).in_order_of(0);
  if (array.empty()) return;
  if (detail::hardware().is_cpu) return detail::swap_halves(array.data(), loops);
  if (std::any_of(loops.at, loops.at + loops.rank, detail::is_reversed<2>))
    detail::swap_pairs(array.data(), array.data(), loops);
}

auto transpose(const ArrayLike auto& source) { return detail::in_memory(source).transpose(); }

auto transpose(const ArrayLike auto& source, const Axes& order) {
  return detail::in_memory(source).transpose(order);
}

auto reshape(const ArrayLike auto& source, const Shape& shape) {
  return detail::in_memory(source).reshape(shape);
}

/// A transposed copy, in row-major order.
auto permute(const ArrayLike auto& source, const Axes& order) {
  return transpose(source, order).copy();
}

}  // namespace cuvee
