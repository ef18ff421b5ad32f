// Tensor cores. A fragment is made of tiles with 8 rows, in which a row belongs to 4 lanes. That is
// the layout that PTX gives for `mma`, and `wmma` leaves its own unspecified.
#pragma once

#include <llvm/IR/Module.h>

namespace cuvee::cpu {

/// Replaces `wmma`'s loads and stores by plain ones.
void lower_fragment_accesses(llvm::Module& module);

/// Has each matrix product leave its operands in the warp's scratch memory, and call the following.
void lower_matrix_products(llvm::Module& module);

enum class Product : uint32_t { floats, doubles, integers, and_counts, xor_counts };

/// `scratch` holds registers of 32 lanes: the sums, two to a tile; then the left factor's, a tile
/// at each depth; then the right's.
void multiply_tiles(char* scratch, Product product, uint32_t rows, uint32_t columns,
                    uint32_t depth);

}  // namespace cuvee::cpu
