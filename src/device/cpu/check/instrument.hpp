#pragma once

#include <llvm/IR/IRBuilder.h>

#include <optional>

#include "device/cpu/check/description.hpp"

namespace cuvee::cpu {
class Lanes;
}

namespace cuvee::cpu::check {

/// Adds checks to a linked kernel. This comes before any optimisation, which could remove a faulty
/// access or add one that the program never makes.
void instrument(llvm::Module& module);

/// What `instrument` recorded, with the places of shared variables as they are now; or nothing.
std::optional<Description> description_of(llvm::Module& module);

/// Writes the vector form of a marker. Returns false if the call is not one.
bool widen_marker(Lanes& lanes, llvm::CallInst& call);

/// Does the same for the markers that are left, in code that runs a thread at a time.
void lower_markers(llvm::Module& module);

/// What the passes below share: it numbers sites and writes calls of hooks.
class Marks {
 public:
  uint32_t add(Site site, const llvm::Instruction& where);
  uint16_t name(llvm::StringRef symbol);
  llvm::CallInst* call(llvm::Instruction* before, const llvm::Twine& hook, uint32_t site = 0,
                       llvm::ArrayRef<llvm::Value*> more = {});

  Description description;

 private:
  llvm::StringMap<uint32_t> lines_;
};

/// Marks the `return` statements by which a thread may skip barriers. Needs Clang's own blocks.
void mark_early_returns(llvm::Module& module, Marks& marks);
/// Checks a function's reads of its own variables, while those are still in memory.
void check_local_reads(llvm::Function& function, Marks& marks);
/// Checks an access of `size` bytes against `object`. Returns false unless that is a thread's own.
bool check_local_bounds(llvm::Instruction& access, llvm::Value* address, llvm::Value* size,
                        llvm::Value* object, Action action, Marks& marks);
void mark_accesses(llvm::Module& module, Marks& marks);
void mark_synchronisation(llvm::Module& module, Marks& marks);

/// The values and basic blocks that may not be the same for a thread in every block of a launch.
llvm::DenseSet<const llvm::Value*> what_differs_between_blocks(llvm::Function& kernel);
/// Whether it orders threads' accesses: a barrier, a warp's call, a fence or the like.
bool synchronises(const llvm::Instruction& instruction);
/// Whether a load only fetches the neighbours of a bit-field that is being set.
bool updates_bit_field(const llvm::LoadInst& load);
/// Whether it is a barrier for the whole block.
bool is_block_barrier(const llvm::Instruction& instruction);
/// Whether a file is one of the headers that come with Cuvee, NVIDIA's among them.
bool is_library(const llvm::DIScope* scope);

}  // namespace cuvee::cpu::check
