#pragma once

#include "autodiff/deposits.hpp"
#include "autodiff/replay.hpp"

namespace cuvee::autodiff {

/// Decides how each adjoint gets into or out of its shadow, with no atomic where threads cannot
/// collide. Amounts for addresses that lanes have in common wait, so as to be summed together.
class Accumulation {
 public:
  Accumulation(llvm::IRBuilder<>& builder, const Analysis& analysis, const Shadows& shadows,
               const MemoryOrder& order, const Plan& plan, Replay& replay, Report& report)
      : builder_(builder),
        analysis_(analysis),
        shadows_(shadows),
        order_(order),
        plan_(plan),
        replay_(replay),
        report_(report) {}

  /// For a load.
  void deposit(llvm::LoadInst& load, Value* amount);
  /// For a scalar parameter, at the end of the kernel.
  void deposit(const llvm::Argument& scalar, Value* amount);
  /// For a store, which zeroes the shadow, or an atomic sum, which does not. Null for bytes.
  Value* withdraw(llvm::Instruction& write);

  /// Makes the deposits that wait for the end of an iteration of this loop, or of the kernel.
  void settle(const llvm::Loop* level);
  /// How many iterations' worth of those that now wait are best made at once: a power of two.
  unsigned best_batch(const llvm::Loop& level);
  /// Makes those of that many iterations, in a whole warp. `enter` sets the loop's counters to the
  /// iteration with a given place in the batch.
  void settle_batch(const llvm::Loop& level, unsigned batch,
                    const std::function<void(Value*)>& enter);
  /// Makes those that must not wait past a barrier or a store: the ones to memory that is written.
  void settle_changing(const llvm::Loop* level);

  /// Makes those to addresses from data. They wait for the end of their block, so that the fields
  /// of one record go together.
  void settle_scattered();

  size_t atomics() const { return atomics_; }

 private:
  struct Waiting {
    Value* address;  // Of the original code, or for a scalar its twin.
    Variable amount;
    llvm::Type* stored;
    unsigned lanes;  // 0 for the whole block.
    bool is_changing;
    bool is_global;
  };

  bool is_known_throughout(const llvm::Instruction& instruction, const llvm::Loop* level) const;
  bool can_compute_anywhere(const Value* original, const llvm::Loop* level, int depth = 0) const;
  Value* compute_here(Value* original, const llvm::Loop* level);
  void wait(const llvm::Loop* level, Waiting waiting, Value* amount);
  /// With a `spacing`, the warp is whole and the amounts have been dealt out over that many lanes.
  void make(const llvm::Loop* level, const std::vector<Waiting>& due, unsigned spacing = 0);
  void deposit_now(llvm::LoadInst& load, const Deposit& deposit);
  Value* zero_after(Value* loaded);
  void note_atomic(const llvm::Instruction& access, const std::string& why);

  llvm::IRBuilder<>& builder_;
  const Analysis& analysis_;
  const Shadows& shadows_;
  const MemoryOrder& order_;
  const Plan& plan_;
  Replay& replay_;
  Report& report_;
  std::map<const llvm::Loop*, std::vector<Waiting>> waiting_;
  std::vector<std::pair<Value*, Deposit>> scattered_;  // With their original addresses.
  size_t atomics_ = 0;
};

}  // namespace cuvee::autodiff
