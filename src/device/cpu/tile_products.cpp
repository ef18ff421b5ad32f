#include <bit>
#include <utility>

#include "device/cpu/matrices.hpp"
#include "device/cpu/primitives.hpp"

namespace cuvee::cpu {
namespace {

template <class T>
using Register = T __attribute__((ext_vector_type(warp_size), aligned(64)));

/// Each lane has one row and two columns of the sums, and each factor's tile four terms of them.
template <Product product, int term, class T, size_t... lanes>
[[gnu::always_inline]] inline void add_term(Register<T>* sums, const Register<T>& left,
                                            const Register<T>& right,
                                            std::index_sequence<lanes...>) {
  const Register<T> row = __builtin_shufflevector(left, left, (lanes / 4 * 4 + term)...);
  const Register<T> columns[] = {
      __builtin_shufflevector(right, right, (lanes % 4 * 8 + term)...),
      __builtin_shufflevector(right, right, (lanes % 4 * 8 + 4 + term)...)};
  for (int half = 0; half < 2; ++half) {
    if constexpr (product == Product::and_counts) {
      sums[half] += __builtin_elementwise_popcount(row & columns[half]);
    } else if constexpr (product == Product::xor_counts) {
      sums[half] += __builtin_elementwise_popcount(row ^ columns[half]);
    } else {
      sums[half] += row * columns[half];
    }
  }
}

template <Product product, class T>
[[gnu::always_inline]] inline void multiply(char* scratch, uint32_t rows, uint32_t columns,
                                            uint32_t depth) {
  auto* all_sums = reinterpret_cast<Register<T>*>(scratch);
  const Register<T>* lefts = all_sums + 2 * rows * columns;
  const Register<T>* rights = lefts + rows * depth;
  constexpr auto lanes = std::make_index_sequence<warp_size>();
  for (uint32_t tile = 0; tile < rows * columns; ++tile) {
    Register<T> sums[] = {all_sums[2 * tile], all_sums[2 * tile + 1]};
    for (uint32_t step = 0; step < depth; ++step) {
      const Register<T>& left = lefts[step * rows + tile % rows];
      const Register<T>& right = rights[step * columns + tile / rows];
      add_term<product, 0, T>(sums, left, right, lanes);
      add_term<product, 1, T>(sums, left, right, lanes);
      add_term<product, 2, T>(sums, left, right, lanes);
      add_term<product, 3, T>(sums, left, right, lanes);
    }
    all_sums[2 * tile] = sums[0];
    all_sums[2 * tile + 1] = sums[1];
  }
}

__attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"))) void multiply_any(
    char* scratch, Product product, uint32_t rows, uint32_t columns, uint32_t depth) {
  switch (product) {
    case Product::floats:
      return multiply<Product::floats, float>(scratch, rows, columns, depth);
    case Product::doubles:
      return multiply<Product::doubles, double>(scratch, rows, columns, depth);
    case Product::integers:
      return multiply<Product::integers, uint32_t>(scratch, rows, columns, depth);
    case Product::and_counts:
      return multiply<Product::and_counts, uint32_t>(scratch, rows, columns, depth);
    case Product::xor_counts:
      return multiply<Product::xor_counts, uint32_t>(scratch, rows, columns, depth);
  }
}

}  // namespace

void multiply_tiles(char* scratch, Product product, uint32_t rows, uint32_t columns,
                    uint32_t depth) {
  multiply_any(scratch, product, rows, columns, depth);
}

}  // namespace cuvee::cpu
