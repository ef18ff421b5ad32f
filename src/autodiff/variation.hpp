#pragma once

#include "autodiff/addresses.hpp"
#include "autodiff/memory.hpp"
#include "kernel/structure.hpp"

namespace cuvee::autodiff {

/// Which threads of a block agree on each value. Marks the branches that may diverge in
/// `structure`.
class Variation {
 public:
  Variation(kernel::Structure& structure, const Memory& memory, const Addresses& addresses,
            const std::array<uint32_t, 3>& block);

  bool is_block_uniform(const llvm::Value* value) const { return bits_.lookup(value) == 0; }
  /// The length of the aligned runs of lanes that agree: a power of two up to 32.
  unsigned lanes_sharing(const llvm::Value* value) const;
  /// Whether it comes from data, and not just from indices.
  bool comes_from_data(const llvm::Value* value) const { return bits_.lookup(value) & data; }

 private:
  enum : uint8_t { along_row = 1, between_warps = 2, between_rows = 4, data = 8 };

  uint8_t evaluate(llvm::Instruction& instruction, const Memory& memory,
                   const Addresses& addresses) const;

  std::array<uint32_t, 3> block_;
  llvm::DenseMap<const llvm::Value*, uint8_t> bits_;
};

}  // namespace cuvee::autodiff
