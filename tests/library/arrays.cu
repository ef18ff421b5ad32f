// What NumPy cannot check for us: ownership, views in kernels, streams and errors.
#include <cuvee/array.hpp>

#include "errors.cuh"

using cuvee::Array;
using Floats = std::vector<float>;

static Array<float> counting(const cuvee::Shape& shape) {
  return cuvee::arange(float(shape.count())).reshape(shape).copy();
}

TEST(construction) {
  const size_t count = 3;
  const Array<float> a({3, 1}, Floats{1, 2, 3}), zeros({count});
  CHECK(a.shape() == cuvee::Shape{3, 1} && a.shape(-1) == 1 && a.size() == 3);
  CHECK(a.shape() == std::vector<int>{3, 1});
  CHECK(zeros.to_vector() == Floats(3, 0));
  CHECK((a > 1).to_vector() == std::vector{false, true, true});
  CHECK(cuvee::any(Array<bool>({2}, {false, true})).item());
}

TEST(copies_are_separate_and_views_are_not) {
  Array<float> a = counting({2, 2});
  const Array<float> copy = a;
  const Array<float> reversed = cuvee::reverse(a);
  Array<float> column = a.transpose()[1];
  column = column * 10;
  a[0] += 1;
  CHECK(a.to_vector() == Floats{1, 11, 2, 30});
  CHECK(copy.to_vector() == Floats{0, 1, 2, 3} && reversed.to_vector() == Floats{3, 2, 1, 0});
  a = Array<float>();
  CHECK(column.to_vector() == Floats{11, 30});
}

TEST(assignment_keeps_the_memory_or_takes_the_shape) {
  Array<float> a = counting({2, 3});
  const float* before = a.data();
  a = cuvee::reverse(a, {1}) + a;
  CHECK(a.data() == before && a.to_vector() == Floats{2, 2, 2, 8, 8, 8});
  a = a.transpose();
  CHECK(a.shape() == cuvee::Shape{3, 2} && a.to_vector() == Floats{2, 8, 2, 8, 2, 8});
  a = cuvee::sum(a, 0);
  CHECK(a.to_vector() == Floats{6, 24});
}

TEST(overlapping_slices_and_captured_views) {
  const int count = 100'000;
  Array<float> a = counting({count});
  a.slice(0, 1, count) = a.slice(0, 0, -1);
  CHECK_EACH(a.to_vector(), i == 0 ? 0 : i - 1);
  a = cuvee::generate({count}, [view = a.view()](cuvee::Index i) { return view(count - 1 - i); });
  CHECK_EACH(a.to_vector(), i == count - 1 ? 0 : count - 2 - i);
}

__global__ void add_across(cuvee::View<float> out, cuvee::View<const float> in) {
  const int row = threadIdx.y, column = threadIdx.x;
  out(row, column) += in[row * out.shape(-1) + column];
}

TEST(kernels_index_views) {
  const Array<float> out = counting({2, 3}), in = counting({3, 2});
  add_across<<<1, dim3(3, 2)>>>(out.view(), in.transpose().view());
  CHECK(out.to_vector() == Floats{0, 3, 6, 4, 7, 10});
}

TEST(any_plain_struct_can_be_moved) {
  Array<float3> a = cuvee::generate({5000}, [](cuvee::Index i) { return float3{float(i), 0, 1}; });
  cuvee::reverse_in_place(a);
  CHECK_EACH(cuvee::map([](float3 p) { return p.x + p.z; }, a).to_vector(), 5000 - i);
}

TEST(long_sums_stay_accurate) {
  const int count = 1 << 25;
  const auto tenths = cuvee::broadcast_to(cuvee::full({1}, 0.1F), {count});
  CHECK_EQ(cuvee::sum(tenths).item(), 0.1F * count);
  CHECK_EQ(cuvee::mean(tenths).item(), 0.1F);
  CHECK(std::abs(cuvee::cumsum(tenths)[-1].item() / (0.1F * count) - 1) < 1e-6);
}

TEST(random_numbers) {
  const Array<float> uniform = cuvee::random_uniform({1 << 18}, 1);
  const Array<float> normal = cuvee::random_normal({1 << 18}, 2);
  CHECK(cuvee::min(uniform).item() >= 0 && cuvee::max(uniform).item() < 1);
  CHECK(std::abs(cuvee::var(uniform).item() - 1 / 12.F) < 1e-3);
  CHECK(std::abs(cuvee::mean(normal).item()) < 0.01 &&
        std::abs(cuvee::var(normal).item() - 1) < 0.02);
  CHECK(cuvee::random_uniform({9}, 1).to_vector() == uniform.slice(0, 0, 9).to_vector());
  CHECK(cuvee::random_uniform({9}, 3).to_vector() != uniform.slice(0, 0, 9).to_vector());
  const std::vector<int> dice = cuvee::random_integers({600}, 1, 7).to_vector();
  CHECK(std::ranges::min(dice) == 1 && std::ranges::max(dice) == 6);
}

TEST(another_stream) {
  cudaStream_t stream = nullptr;
  CHECK_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  Array<float> a = counting({1 << 20});
  {
    const cuvee::UseStream scope(stream);
    a = cuvee::reverse(a) + a;
  }
  CHECK_OK(cudaStreamDestroy(stream));
  CHECK_EQ(cuvee::min(a).item(), (1 << 20) - 1);
}

TEST(errors_name_the_shapes_and_change_nothing) {
  Array<float> a = counting({2, 3});
  CHECK_FAILS("repeated in (1, -1), for an array of shape (2, 3)", reverse_in_place(a, {1, -1}));
  CHECK_FAILS("axis 2 is out of range for an array of shape (2, 3)", reverse_in_place(a, {0, 2}));
  CHECK_FAILS("(2, 3) and (3, 2)", a += a.transpose());
  CHECK_FAILS("(2, 3) cannot be broadcast to (3,)", a[0] = a);
  CHECK_FAILS("(2, 3) cannot be reshaped to (4, -1)", a.reshape({4, -1}));
  CHECK_FAILS("(2, 3) and (3,)", cuvee::concatenate({a, a[0]}));
  CHECK_FAILS("out of range", cuvee::take(a, cuvee::arange(4), 1));
  CHECK_FAILS("out of range", a[2]);
  CHECK_FAILS("step of 0", a.slice(0, 0, 1, 0));
  CHECK_FAILS("(2, 3) is not a single item", a.item());
  CHECK_FAILS("3 values", Array<float>({2}, Floats(3)));
  CHECK_FAILS("negative", Array<float>({-1}));
  CHECK_FAILS("8 axes", Array<float>({1, 1, 1, 1, 1, 1, 1, 1, 1}));
  CHECK_FAILS("too large", Array<float>({1L << 40, 1L << 40}));
  CHECK_FAILS("memory for an array of shape (1099511627776, 2, 3)",
              a = broadcast_to(a, {1L << 40, 2, 3}));
  CHECK_FAILS("no maximum over an empty axis of an array of shape (0, 3)",
              cuvee::max(a.slice(0, 0, 0)));
  CHECK_FAILS("300 does not fit", Array<uint8_t>({1}) + 300);
  CHECK_FAILS("cannot open", cuvee::load("missing.npy"));
  cuvee::save("floats.npy", a);
  CHECK_FAILS("f4, not i4", cuvee::load<int>("floats.npy"));
  std::ofstream("text.npy") << "not an array";
  CHECK_FAILS("not a .npy file", cuvee::load("text.npy"));
  CHECK(a.to_vector() == Floats{0, 1, 2, 3, 4, 5});
}
