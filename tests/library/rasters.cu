// What Datashader cannot check for us.
#include <cuvee/raster.hpp>

#include "errors.cuh"

using cuvee::Array;
using cuvee::Index;
using namespace cuvee::raster;
using Doubles = std::vector<double>;

/// A bar that rises from the bottom, and may go off the top.
struct Bars {
  template <class... Rest>
  __device__ void operator()(Index i, const Rest&... rest) const {
    for (int y = 0; y < heights(i); ++y) append(i, int(i), y, rest...);
  }

  cuvee::View<int> heights;
};

TEST(a_glyph_of_the_users_own) {
  const Canvas canvas(2, 2, {0, 1}, {0, 1});
  const Array<int> heights({2}, {1, 5});
  Count count(canvas);
  Sum sum(canvas);
  Max highest(canvas);
  canvas.draw(Bars{heights.view()}, 2, count, sum.of(heights * 10), highest.of(-heights));
  CHECK(count.result().to_vector() == Doubles{1, 1, 0, 1});
  CHECK_EACH(sum.result().to_vector(), Doubles{10, 50, NAN, 50}[i]);
  CHECK_EACH(highest.result().to_vector(), Doubles{-1, -5, NAN, -5}[i]);
  count.clear();
  CHECK(count.result().to_vector() == Doubles(4, 0));
}

TEST(a_sum_of_zero_is_not_an_empty_pixel) {
  const Canvas canvas(3, 1, {0, 3}, {0, 1});
  const Array<float> xs({3}, {0.5, 1.5, 1.5}), values({3}, {-0.F, 2, -2});
  Sum sum(canvas);
  canvas.points(xs, xs * 0, sum.of(values));
  CHECK_EACH(sum.result().to_vector(), i < 2 ? 0 : NAN);
}

TEST(wild_coordinates_and_labels_are_skipped) {
  const Canvas canvas(4, 4, {0, 4}, {0, 4});
  const Array<double> xs({5}, {INFINITY, 0.5, 1e300, -INFINITY, 2});
  CountByCategory kinds(canvas, 2);
  canvas.points(xs, xs, kinds.of(Array<int>({5}, {0, 1, 0, 0, -1})));
  CHECK_EQ(sum(kinds.result()).item(), 1);
  Count count(canvas);
  canvas.lines(xs, xs, {}, count);
  CHECK_EACH(count.result().to_vector(), i % 5 == 0);
}

TEST(axes_around_data) {
  const Array<float> values({5}, {NAN, -2, 7, INFINITY, 0.5});
  CHECK(Axis::around(values).low == -2 && Axis::around(values).high == 7);
  CHECK(Axis::around(values, Scale::log).low == 0.5);
  CHECK(Axis::around(Array<float>()).high == 1);
}

TEST(errors) {
  const Canvas canvas(4, 3, {0, 1}, {0, 1});
  const Array<float> two({2}), three({3});
  Count count(canvas);
  CHECK_FAILS("from 1 to 1", Canvas(4, 3, {1, 1}, {0, 1}));
  CHECK_FAILS("log axis", Canvas(4, 3, {0, 1}, {0, 1, Scale::log}));
  CHECK_FAILS("0 pixels", Canvas(0, 3, {0, 1}, {0, 1}));
  CHECK_FAILS("(2,) and (3,)", canvas.points(two, three, count));
  CHECK_FAILS("3 values does not fit 2 rows", canvas.points(two, two, count.of(three)));
  CHECK_FAILS("(3, 4) does not fit", Canvas(5, 5, {0, 1}, {0, 1}).points(two, two, count));
  CHECK_EQ(sum(count.result()).item(), 0);
}
