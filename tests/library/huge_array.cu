// Takes 9 GB of device memory.
#include <cuvee/array.hpp>

#include "../programs/check.cuh"

using cuvee::Index;

static __host__ __device__ uint8_t pattern(Index place) { return place % 251; }

TEST(reversal_past_32_bits) {
  for (const Index columns : {65536, 65537}) {
    const Index rows = 65539;
    cuvee::Array<uint8_t> a = cuvee::generate({rows, columns}, [](Index i) { return pattern(i); });
    cuvee::reverse_in_place(a);
    CHECK_EQ(a(0, 0).item(), pattern(a.size() - 1));
    a = cuvee::reverse(a, {1});
    const auto expected = cuvee::generate(a.shape(), [=](Index i) {
      return pattern((rows - 1 - i / columns) * columns + i % columns);
    });
    CHECK_EQ(cuvee::sum(a == expected).item(), rows * columns);
  }
}
