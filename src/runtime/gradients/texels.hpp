// Derivatives see textures and surfaces as plain memory. This makes the copies that they work on.
#pragma once

#include <list>

#include "autodiff/texture_use.hpp"
#include "device/texture_layout.hpp"
#include "runtime/gradients/launch.hpp"

namespace cuvee::runtime {

class Tape;

/// A copy between a CUDA array and linear memory.
struct ArrayCopy {
  bool to_array;
  cudaArray_const_t array;
  cudaPos position;
  cudaPitchedPtr memory;  ///< From the first byte that is copied.
  cudaExtent extent;
  bool counts_texels = false;  ///< Otherwise `position.x` and `extent.width` are in bytes.
  cudaStream_t stream = nullptr;
};

/// Dense copies of arrays, for one derivative or for the whole of a tape.
class Texels {
 public:
  Texels(Context& context, Launcher& launcher, Tape* tape = nullptr)
      : context_(context), launcher_(launcher), tape_(tape) {}
  Texels(const Texels&) = delete;
  Texels& operator=(const Texels&) = delete;
  ~Texels();

  /// Turns a launch that has handles into one that does the same to the copies. `twins` has one for
  /// each parameter, before and after, unless this is a tape's.
  void expose(Launch& launch, std::vector<std::string>& twins, autodiff::TextureValue value);
  /// After an exposed launch has run: gives the arrays what it wrote.
  void write_back();
  /// After the program's own launch or copy has been made: takes what that wrote.
  void refresh();

  /// Tells the tape of a copy that is about to be made.
  void record(ArrayCopy copy);
  /// Of an array that is about to be freed.
  void forget(cudaArray_const_t array);
  bool empty() const { return mirrors_.empty(); }

 private:
  struct Mirror {
    textures::Layout layout;
    char* memory;
  };
  struct Source : Mirror {
    cudaTextureDesc sampler;
  };

  char* allocate(size_t size, cudaStream_t stream);
  textures::Layout layout_of(cudaArray_const_t array) const;
  void transfer(cudaArray_const_t array, const Mirror& mirror, bool to_array,
                cudaStream_t stream) const;
  /// `texture` reads the array, unless it is 0.
  const Mirror& mirror_of(cudaArray_const_t array, cudaStream_t stream, uint64_t texture = 0);
  Mirror join_levels(cudaMipmappedArray_const_t mipmap, cudaStream_t stream);
  Mirror mirror_of(const cudaResourceDesc& resource, cudaStream_t stream, uint64_t texture);
  Source find(uint64_t handle, const kernel::HandlePlace& place, cudaStream_t stream);
  char* shadow_of(const std::string& twin, const kernel::HandlePlace& place, uint64_t handle,
                  size_t size) const;

  Context& context_;
  Launcher& launcher_;
  Tape* tape_;
  std::list<Buffer> buffers_;
  std::map<cudaArray_const_t, Mirror> mirrors_;
  std::map<cudaArray_const_t, cudaStream_t> written_;
  char* srgb_ = nullptr;
};

}  // namespace cuvee::runtime
