// wmma, and PTX's mma and ldmatrix. Small whole numbers make every product exact.
#include <cuda_bf16.h>
#include <mma.h>

#include "check.cuh"

namespace wmma = nvcuda::wmma;

constexpr int pitch = 64;

template <typename T>
std::vector<T> matrix(uint32_t seed) {
  return tabulate<T>(pitch * pitch, [=](int i) { return float(int(scramble(i + seed) % 7) - 3); });
}

template <int m, int n, int k, typename Factor, typename Left, typename Right, typename In,
          typename Sum>
__global__ void multiply(const In* left, const In* right, Sum* sums, wmma::layout_t layout) {
  wmma::fragment<wmma::matrix_a, m, n, k, Factor, Left> a;
  wmma::fragment<wmma::matrix_b, m, n, k, Factor, Right> b;
  wmma::fragment<wmma::accumulator, m, n, k, Sum> c;
  Sum* own = sums + threadIdx.x / 32 * 32 * pitch;
  wmma::load_matrix_sync(a, left, pitch);
  wmma::load_matrix_sync(b, right, pitch);
  wmma::load_matrix_sync(c, own, pitch, layout);
  for (Sum& element : c.x) element = element + element;
  wmma::mma_sync(c, a, b, c);
  wmma::store_matrix_sync(own, c, pitch, layout);
}

template <int m, int n, int k, typename In, typename Sum, typename Left, typename Right,
          typename Factor = In>
void check_product(wmma::layout_t layout) {
  const std::vector<In> left = matrix<In>(1), right = matrix<In>(5000);
  const std::vector<Sum> before = matrix<Sum>(10000);
  Buffer<In> a(left), b(right);
  Buffer<Sum> sums(before);
  multiply<m, n, k, Factor, Left, Right><<<1, 64>>>(a.data(), b.data(), sums.data(), layout);
  const auto place = [](bool by_rows, int row, int column) {
    return by_rows ? row * pitch + column : column * pitch + row;
  };
  const std::vector<Sum> after = sums.read();
  CHECK_EACH(std::vector<float>(after.begin(), after.end()), [&] {
    int row = i / pitch % 32, column = i % pitch;
    if (layout == wmma::mem_col_major) std::swap(row, column);
    if (row >= m || column >= n) return float(before[i]);
    return 2 * float(before[i]) + sum_over(0, k, [&](int step) {
             return float(left[place(std::is_same_v<Left, wmma::row_major>, row, step)]) *
                    float(right[place(std::is_same_v<Right, wmma::row_major>, step, column)]);
           });
  }());
}

using Rows = wmma::row_major;
using Columns = wmma::col_major;

TEST(halves) {
  check_product<16, 16, 16, half, float, Rows, Columns>(wmma::mem_row_major);
  check_product<32, 8, 16, half, float, Columns, Rows>(wmma::mem_col_major);
  check_product<8, 32, 16, half, half, Rows, Rows>(wmma::mem_col_major);
}

TEST(other_types) {
  check_product<16, 16, 16, nv_bfloat16, float, Rows, Rows>(wmma::mem_row_major);
  check_product<16, 16, 8, float, float, Rows, Columns, wmma::precision::tf32>(wmma::mem_row_major);
  check_product<32, 8, 16, signed char, int, Columns, Columns>(wmma::mem_row_major);
  check_product<8, 8, 4, double, double, Rows, Columns>(wmma::mem_row_major);
}

__global__ void multiply_in_ptx(const half* left, const half* right, float* sums) {
  __shared__ alignas(16) half tiles[2][16][16];
  const int lane = threadIdx.x;
  for (int i = lane; i < 256; i += 32) {
    tiles[0][i / 16][i % 16] = left[i / 16 * pitch + i % 16];
    tiles[1][i / 16][i % 16] = right[i / 16 * pitch + i % 16];
  }
  __syncthreads();
  unsigned a[4], b[2];
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
               : "r"(unsigned(__cvta_generic_to_shared(&tiles[0][lane % 16][lane / 16 * 8]))));
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
               : "=r"(b[0]), "=r"(b[1])
               : "r"(unsigned(__cvta_generic_to_shared(&tiles[1][lane % 16][0]))));
  float c[4] = {};
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  for (int i = 0; i < 4; ++i) sums[(lane / 4 + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2] = c[i];
}

TEST(ptx_has_the_documented_layout) {
  const std::vector<half> left = matrix<half>(1), right = matrix<half>(5000);
  Buffer<half> a(left), b(right);
  Buffer<float> sums(128);
  multiply_in_ptx<<<1, 32>>>(a, b, sums);
  CHECK_EACH(sums, sum_over(0, 16, [&](int step) {
               return float(left[i / 8 * pitch + step]) * float(right[step * pitch + i % 8]);
             }));
}
