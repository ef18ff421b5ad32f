#pragma once

#include <set>

#include "autodiff/activity.hpp"

namespace cuvee::autodiff {

/// How the backward pass deals with memory that changes, and with threads that wait for each other.
class MemoryOrder {
 public:
  /// Throws if running the kernel again might not do the same thing.
  MemoryOrder(const Analysis& analysis, const Activity& activity);

  /// Whether a write must really be done, because the kernel may read it back. Other writes to
  /// global memory are dropped, which leaves it as it was.
  bool is_performed(const llvm::Instruction& write) const;
  const Objects& rewritten() const { return rewritten_; }

  /// How a load gets its value when an iteration of a loop is run again.
  enum class Source : uint8_t { memory, restored_memory, storage };
  Source source_in_replay(llvm::LoadInst& load, const llvm::Loop& level) const;
  /// The object whose old value the way back may have to put back for this store; or -1.
  int restores(const llvm::Instruction& write) const;

  /// Whether no other thread can make the same kind of access to the same place.
  bool is_exclusive(llvm::Instruction& access) const;

  /// Whether threads that take this edge have nothing to differentiate, and should really leave, as
  /// the others' barriers and shuffles expect.
  bool leaves_for_good(const llvm::BasicBlock* from, const llvm::BasicBlock* to) const {
    return exits_.contains({from, to});
  }
  bool has_early_exits() const { return !exits_.empty(); }
  /// Whether some threads may finish while others still have barriers to pass. Those that are done
  /// must then keep them company.
  bool has_stragglers() const { return stragglers_; }
  /// Whether a warp operation's mask may name lanes that have finished, but not left.
  bool may_miss_lanes(const llvm::Instruction& call) const {
    return missing_lanes_.contains(&call);
  }

 private:
  void find_exits(const Activity& activity);
  void find_restorable();

  const Analysis& analysis_;
  Objects rewritten_;
  Objects restorable_;
  std::set<std::pair<const llvm::BasicBlock*, const llvm::BasicBlock*>> exits_;
  llvm::DenseSet<const llvm::Instruction*> missing_lanes_;
  bool stragglers_ = false;
  bool synchronises_ = false;
};

/// Whether a call waits for the lanes that its first argument names.
bool is_warp_call(const llvm::Instruction& instruction);

}  // namespace cuvee::autodiff
