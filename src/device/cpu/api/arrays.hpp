#pragma once

#include <memory>

#include "device/texture_layout.hpp"

namespace cuvee::cpu {

/// A CUDA array, a mipmapped one, or one of its levels.
struct Array {
  textures::Layout layout;
  std::shared_ptr<char> texels;

  /// As linear memory, with at least one row.
  cudaPitchedPtr memory() const;
};

/// These throw unless the handle is that of a live array.
Array array_at(cudaArray_const_t handle);
Array array_at(cudaMipmappedArray_const_t handle);

void free_all_arrays();

}  // namespace cuvee::cpu
