#pragma once

#include <llvm/ADT/MapVector.h>
#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/Dominators.h>

#include <array>
#include <map>

namespace cuvee::autodiff {

/// The size of a launch in each of threadIdx's and then blockIdx's axes; 0 where it is not known.
using LaunchSizes = std::array<uint32_t, 6>;

/// The index into `LaunchSizes` of the special register that a value reads; -1 for anything else.
int axis_of(const llvm::Value* value);

/// A phi that adds the same amount in each iteration.
struct Induction {
  llvm::Value* start;
  llvm::Value* step;  ///< In bytes, if the phi is a pointer.
  int64_t scale;
};
std::optional<Induction> find_induction(const llvm::PHINode& phi, const llvm::Loop& loop);

/// Addresses as sums of multiples of thread indices, loop counters and unknown values.
class Addresses {
 public:
  Addresses(llvm::Function& function, LaunchSizes sizes);

  /// An address is `base + offset` plus some multiple of `stride`.
  struct Grid {
    const llvm::Value* base;
    int64_t offset;
    int64_t stride;
  };
  Grid grid_of(llvm::Value* address) const;

  /// How many bytes `second` always lies after `first`, if that is a constant.
  std::optional<int64_t> distance(llvm::Value* first, llvm::Value* second) const;

  /// Whether an integer is threadIdx.x plus a multiple of 32.
  bool counts_lanes(llvm::Value* value) const;

  enum class Between : uint8_t {
    other_threads,
    other_times,  ///< Other threads, or other iterations.
    any,
  };
  /// Whether two accesses may touch the same byte. With `one_block`, only within a block.
  bool may_collide(llvm::Instruction& first, llvm::Instruction& second, Between between,
                   bool one_block) const;

  /// An upper bound on a loop's iterations; 0 if there is no useful one.
  uint64_t most_iterations(const llvm::BasicBlock* header) const;

 private:
  struct Term {
    int64_t factor = 0;
    int64_t reach = -1;  ///< How far two of its values can be apart; -1 for an unknown value.
    unsigned axes = 0;   ///< The thread indices that follow from it. None, for a loop's counter.
  };
  struct Sum {
    const llvm::Value* base = nullptr;
    int64_t constant = 0;
    llvm::SmallMapVector<const llvm::Value*, Term, 8> terms;
  };
  using Bounds = llvm::DenseMap<const llvm::Value*, int64_t>;

  Bounds bounds_at(const llvm::BasicBlock* block) const;
  Sum expand(llvm::Value* value, const Bounds& bounds) const;
  void add(Sum& sum, llvm::Value* value, int64_t factor, const Bounds& bounds, int depth) const;
  bool add_bounded(Sum& sum, llvm::Value* value, int64_t factor, int64_t greatest) const;
  bool collide(llvm::Instruction& first, llvm::Instruction& second, Between between, bool one_block,
               bool use_bounds) const;

  LaunchSizes sizes_;
  const llvm::DataLayout& layout_;
  llvm::DominatorTree dominators_;
  llvm::LoopInfo loops_;
  llvm::DenseMap<const llvm::BasicBlock*, uint64_t> most_iterations_;
  mutable std::array<const llvm::Value*, 6> registers_{};  // One call stands for all of each.
};

/// The address and the type that a load, store or atomic accesses.
llvm::Value* address_of_access(const llvm::Instruction& access);
uint64_t size_of_access(const llvm::Instruction& access);

}  // namespace cuvee::autodiff
