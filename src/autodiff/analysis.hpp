#pragma once

#include <llvm/ADT/DenseSet.h>

#include "autodiff/addresses.hpp"
#include "autodiff/memory.hpp"
#include "autodiff/variation.hpp"

namespace cuvee::autodiff {

/// The kernel being differentiated, in canonical form and with its final parameters, and what is
/// known of it.
struct Analysis {
  Analysis(llvm::Function& kernel, const Request& request, const std::vector<Root>& roots);

  llvm::Value* twin(unsigned parameter) const { return kernel.getArg(parameter_count + parameter); }
  llvm::Value* load_extra(llvm::IRBuilder<>& builder, size_t index, llvm::Type* type) const;
  llvm::Value* load_root_extra(llvm::IRBuilder<>& builder, size_t root, size_t which,
                               llvm::Type* type) const;

  /// Whether the caller gave a shadow for an object, or for the floating fields of a parameter.
  bool is_shadowed(size_t object) const;
  /// Whether what it accesses, or the shadow of that, is common to all blocks.
  bool is_global(const llvm::Instruction& access) const;
  bool is_local(const llvm::Instruction& access) const;

  /// Whether two accesses may be to the same object, or to ones that overlap.
  bool may_share_object(const llvm::Instruction& first, const llvm::Instruction& second) const;
  bool may_collide(llvm::Instruction& first, llvm::Instruction& second,
                   Addresses::Between between) const;
  /// Whether `second` may access the same memory after `first`, within one iteration of `level`, or
  /// for null at all.
  bool may_follow(llvm::Instruction& first, llvm::Instruction& second,
                  const llvm::Loop* level) const;

  const llvm::Loop* loop_of(const llvm::Instruction& instruction) const {
    return structure.loop_info().getLoopFor(instruction.getParent());
  }

  llvm::Function& kernel;
  const Request& request;
  const std::vector<Root>& roots;
  const size_t parameter_count;
  Memory memory;
  const Addresses addresses;
  kernel::Structure structure;
  const Variation variation;
  std::vector<llvm::Instruction*> reads;   ///< Loads and atomics.
  std::vector<llvm::Instruction*> writes;  ///< Stores and atomics.
};

LaunchSizes launch_sizes(const Request& request);

bool is_barrier(const llvm::Instruction& instruction);
/// Barriers, __syncwarp and fences.
bool orders_memory(const llvm::Instruction& instruction);
/// printf, assert and traps, which the backward pass leaves out.
bool only_reports(const llvm::Instruction& instruction);

}  // namespace cuvee::autodiff
