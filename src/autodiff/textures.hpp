#pragma once

#include <llvm/IR/Module.h>

#include "autodiff/texture_use.hpp"
#include "kernel/signature.hpp"

namespace cuvee::autodiff {

/// The parameters that each handle adds.
enum TextureParameter : uint8_t {
  texture_description,  ///< A `textures::Description`, by value.
  texture_texels,
  texture_srgb,
  texture_stand_in,  ///< Never read.
  texture_parameter_count,
};

/// Rewrites a linked kernel to reach through pointers the texels behind the handles at `places`.
/// Differentiation then needs to know nothing of textures.
void expose_texels(llvm::Module& module, llvm::ArrayRef<kernel::HandlePlace> places,
                   llvm::ArrayRef<TextureUse> uses);

/// For when there is no launch: clamped textures of floats with linear filtering, shaped as the
/// kernel's operations need.
std::vector<TextureUse> typical_uses(llvm::Module& module,
                                     llvm::ArrayRef<kernel::HandlePlace> places);

}  // namespace cuvee::autodiff
