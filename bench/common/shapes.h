// Launch shapes, and the constants that kernels and their launches must agree on.
#pragma once

namespace bench {

constexpr int block_size = 256;
constexpr int body_block_size = 128;
constexpr int striding_blocks = 1024;  // the grid of a grid-stride loop
constexpr int bin_count = 256;
constexpr int blur_radius = 2;
constexpr int matmul_tile = 16;
constexpr int transpose_tile = 32;
constexpr int transpose_rows = 8;

struct Extent {
  int x = 1, y = 1, z = 1;
};

struct Shape {
  Extent grid, block;
};

inline int blocks_for(int count, int block) { return (count + block - 1) / block; }

inline Shape whole_blocks(int blocks) { return {{blocks}, {block_size}}; }

inline Shape per_item(int count, int block = block_size) {
  return {{blocks_for(count, block)}, {block}};
}

inline Shape per_pixel(int side, int layers = 1) {
  return {{blocks_for(side, 32), blocks_for(side, 8), layers}, {32, 8}};
}

}  // namespace bench
