#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <cstdint>

#include "kernel/variant.hpp"

namespace cuvee::cpu {

/// How a block's threads are dealt out to vectors.
struct Layout {
  unsigned lanes = 1;
  /// Whether each row of the block starts a new vector, so that threadIdx.x counts up along it.
  bool by_rows = false;
  bool sweeps = false;  ///< See `Plan::sweeps`. It needs a block of known shape, by rows.
};

/// After `lower_state`, every function starts with these parameters, the same in all lanes.
/// `group` numbers the vector within its block.
enum StateParameter : uint8_t {
  state_parameter,
  shared_parameter,
  group_parameter,
  state_parameters
};

/// The kernel then has just these two more.
enum KernelParameter : uint8_t { arguments_parameter = state_parameters, frame_parameter };

bool is_special_register(llvm::StringRef intrinsic);

/// Each shared variable's offset in the block's shared memory.
std::vector<std::pair<llvm::GlobalVariable*, size_t>> shared_layout(llvm::Module& module);

/// Makes special registers, shared memory and the kernel's arguments come through parameters.
/// Returns the kernel, which is still the code of one thread.
llvm::Function& lower_state(llvm::Module& module, const kernel::Facts& facts, Layout layout);

/// Whether it loads a special register or one of the kernel's arguments.
bool reads_launch_state(const llvm::Instruction& instruction);

/// A thread's place in its vector, as scalar code sees it.
llvm::Value* lane_in_vector(llvm::IRBuilderBase& builder, unsigned lanes);

/// How many vectors the block has, given the address of its `BlockState`.
llvm::Value* group_count(llvm::IRBuilderBase& builder, llvm::Value* state,
                         const kernel::Facts& facts, Layout layout);

}  // namespace cuvee::cpu
