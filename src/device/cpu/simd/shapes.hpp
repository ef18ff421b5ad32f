#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/IR/Instructions.h>

#include <cstdint>

#include "kernel/structure.hpp"

namespace cuvee::cpu {

using kernel::Node;
using kernel::Structure;

/// How a value differs from lane to lane: as `base + lane * stride`, with more or less certainty.
struct Shape {
  enum Certainty : uint8_t {
    unknown,  ///< Not yet analysed.
    exact,
    /// Exact unless a 32-bit index wrapped within the vector. Lanes beyond the wrap would be
    /// gigabytes out of bounds, so this is as good as exact for an address.
    addressing,
    likely,  ///< Worth a check at run time.
    varying,
  };

  Certainty certainty = unknown;
  int64_t stride = 0;
  unsigned zeros = 0;  ///< How many of the base's lowest bits are known to be zero.

  bool is_uniform() const { return certainty == exact && stride == 0; }
  bool has_base() const { return certainty == exact || certainty == addressing; }
  bool operator==(const Shape&) const = default;
};

/// That of a load, store or update; null for anything else.
inline const llvm::Value* address_of(const llvm::Instruction& access) {
  return llvm::isa<llvm::AtomicRMWInst>(access) ? access.getOperand(0)
                                                : llvm::getLoadStorePointerOperand(&access);
}

/// Finds every value's shape, and marks the branches that diverge in `structure`.
class Shapes {
 public:
  /// `small_memory` is the fact of that name. `varies` tells which parameters are not uniform.
  Shapes(llvm::Function& function, Structure& structure, unsigned lanes, bool small_memory,
         llvm::function_ref<bool(const llvm::Argument&)> varies);

  Shape of(const llvm::Value* value) const;
  /// Whether the value is a multiple of the number of lanes, plus the lane.
  bool counts_aligned(const Shape& shape) const;
  unsigned lanes() const { return lanes_; }
  bool small_memory() const { return small_memory_; }

 private:
  Shape evaluate(const llvm::Instruction& instruction) const;
  bool is_mostly_uniform(const llvm::Value* condition) const;
  Shape evaluate_phi(const llvm::PHINode& phi) const;
  Shape evaluate_call(const llvm::CallInst& call) const;
  Shape evaluate_cast(const llvm::CastInst& cast) const;
  Shape evaluate_address(const llvm::GetElementPtrInst& address) const;
  Shape evaluate_binary(const llvm::BinaryOperator& operation) const;
  Shape evaluate_logic(const llvm::BinaryOperator& operation) const;
  Shape evaluate_division(const llvm::BinaryOperator& operation) const;
  Shape evaluate_comparison(const llvm::ICmpInst& comparison) const;

  unsigned lanes_;
  unsigned lane_bits_;
  bool small_memory_;
  const Structure& structure_;
  llvm::DenseMap<const llvm::Value*, Shape> shapes_;
};

}  // namespace cuvee::cpu
