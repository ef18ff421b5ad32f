#pragma once

#include <cuvee/raster/glyphs.hpp>
#include <tuple>

namespace cuvee::raster {

struct PathStyle {
  double width = 0;  ///< Of an antialiased line, in pixels. 0 is a plain line.
  /// Whether the first vertex is the last of an earlier chunk, which has already counted it.
  bool continues = false;
};

/// A grid of pixels over a rectangle of data, with row 0 at the low end of y. Each call is one pass
/// over its columns, and adds to what the aggregates already hold.
class Canvas {
 public:
  Canvas(int width, int height, const Axis& x, const Axis& y) : across_(x, width), up_(y, height) {}

  int width() const { return across_.pixels; }
  int height() const { return up_.pixels; }
  const Ruler& x() const { return across_; }
  const Ruler& y() const { return up_; }

  template <ArrayLike X, ArrayLike Y>
  void points(const X& xs, const Y& ys, const auto&... aggregates) const {
    if (xs.shape() != ys.shape())
      detail::reject("the coordinates have the shapes ", xs.shape(), " and ", ys.shape());
    const auto x = detail::in_memory(xs).contiguous();
    const auto y = detail::in_memory(ys).contiguous();
    const detail::Points<detail::ValueOf<X>, detail::ValueOf<Y>> glyph = {across_, up_, x.data(),
                                                                          y.data()};
    run(glyph, rows_of(x.size()), light_points, x.size(), aggregates...);
  }

  /// Coordinates of shape (vertices) are one line, with a column's value for each vertex. If either
  /// has the shape (lines, vertices), a column has a value for each line.
  template <ArrayLike X, ArrayLike Y>
  void lines(const X& xs, const Y& ys, const PathStyle& style, const auto&... aggregates) const {
    if (!(style.width >= 0 && style.width < 1e6))
      detail::reject("a line cannot be ", style.width, " wide");
    const Shape shape = detail::broadcast_shapes(xs.shape(), ys.shape());
    const auto x = detail::in_memory(xs);
    const auto y = detail::in_memory(ys);
    const detail::Lines plain = {path(shape, style), vertices(x, shape), vertices(y, shape)};
    if (style.width == 0) return run_path(plain, shape, aggregates...);
    run_path(detail::SmoothLines{plain.path, plain.xs, plain.ys, style.width}, shape,
             aggregates...);
  }

  /// Fills between each line and zero.
  void areas(const ArrayLike auto& xs, const ArrayLike auto& ys, const PathStyle& style,
             const auto&... aggregates) const {
    const Shape shape = detail::broadcast_shapes(xs.shape(), ys.shape());
    const auto x = detail::in_memory(xs);
    const auto y = detail::in_memory(ys);
    run_path(detail::Areas{area_path(shape, style), vertices(x, shape), vertices(y, shape),
                           detail::Zero()},
             shape, aggregates...);
  }

  /// Fills from each line up to another, whose own pixels are left for the next area of a stack.
  void areas_between(const ArrayLike auto& xs, const ArrayLike auto& ys,
                     const ArrayLike auto& bases, const PathStyle& style,
                     const auto&... aggregates) const {
    const Shape shape =
        detail::broadcast_shapes(detail::broadcast_shapes(xs.shape(), ys.shape()), bases.shape());
    const auto x = detail::in_memory(xs);
    const auto y = detail::in_memory(ys);
    const auto base = detail::in_memory(bases);
    run_path(detail::Areas{area_path(shape, style), vertices(x, shape), vertices(y, shape),
                           vertices(base, shape)},
             shape, aggregates...);
  }

  /// Calls `glyph(i, rest...)` on the device for each row, perhaps more than once, with a share of
  /// the aggregates each time. It should call `append(i, x, y, rest...)` for each of its pixels.
  void draw(const auto& glyph, Index rows, const auto&... aggregates) const {
    if (rows < 0) detail::reject("cannot draw ", rows, " rows");
    const auto by_row = [glyph] __device__(const detail::Item& item, const auto&... rest) {
      glyph(item[0], rest...);
    };
    run(by_row, rows_of(rows), light_segments, rows, aggregates...);
  }

 private:
  static constexpr Index light_points = 1 << 19;
  static constexpr Index light_segments = 1 << 11;

  static detail::Loops<2> rows_of(Index count) {
    detail::Loops<2> items;
    items.wrap({count, {{1, 1}}});
    return items;
  }

  detail::Path path(const Shape& shape, const PathStyle& style) const {
    if (shape.rank() != 1 && shape.rank() != 2)
      detail::reject("coordinates of shape ", shape,
                     " are neither (vertices) nor (lines, vertices)");
    return {across_, up_, shape[shape.rank() - 1], style.continues};
  }

  detail::Path area_path(const Shape& shape, const PathStyle& style) const {
    if (style.width != 0) detail::reject("an area has no line width");
    return path(shape, style);
  }

  template <class T>
  static detail::Vertices<T> vertices(const Array<T>& coordinates, const Shape& shape) {
    const Shape strides = broadcast_to(coordinates, shape).operands[1].strides;
    return {coordinates.data(), shape.rank() == 2 ? strides[0] : 0, strides[shape.rank() - 1]};
  }

  void run_path(const auto& glyph, const Shape& shape, const auto&... aggregates) const {
    detail::Loops<2> items;
    items.wrap({detail::most<Index>(glyph.path.vertices - 1, 0), {{shape.rank() == 1, 1}}});
    if (shape.rank() == 2) items.wrap({shape[0], {{1, 0}}});
    run(glyph, items, light_segments, shape[0], aggregates...);
  }

  void run(const auto& glyph, const detail::Loops<2>& items, Index light_items, Index rows,
           const auto&... aggregates) const {
    std::apply(
        [&](const auto&... feeds) {
          detail::draw_pass(glyph, items, light_items, rows, width(), height(), feeds...);
        },
        std::tuple_cat(detail::feeds_of(aggregates)...));
  }

  Ruler across_, up_;
};

}  // namespace cuvee::raster
