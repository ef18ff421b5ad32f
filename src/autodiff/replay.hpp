#pragma once

#include "autodiff/emit.hpp"
#include "autodiff/memory_order.hpp"
#include "autodiff/shadows.hpp"
#include "autodiff/storage.hpp"

namespace cuvee::autodiff {

/// Writes copies of the kernel's own code: once for real, and then for one iteration of a loop at a
/// time, with no effect but to bring back that iteration's values. Each value has a variable, which
/// holds its latest.
class Replay {
 public:
  Replay(llvm::IRBuilder<>& builder, const Analysis& analysis, const Shadows& shadows,
         const MemoryOrder& order, Storage& storage);

  void run_kernel();
  /// Runs the kernel just to find how many iterations each span has at most.
  void measure(const std::vector<std::pair<Storage::Span, size_t>>& extents);

  /// Sets the loop's counters as they were in an iteration, whether or not this thread got that
  /// far.
  void set_inductions(const llvm::Loop& loop, Value* iteration);
  void run_iteration(const llvm::Loop& loop, Value* iteration);

  Value* value(Value* original);
  /// The mask of a warp operation.
  Value* mask_of(const llvm::Instruction& call);
  Value* was_reached(const kernel::Node& node) { return reached_[&node].get(builder_); }
  /// Whether the latest way into a block was from another.
  Value* came_from(const llvm::BasicBlock* block, const llvm::BasicBlock* from);
  /// In the loop's latest run.
  Value* iterations(const llvm::Loop& loop) { return counters_[&loop].count.get(builder_); }
  /// What a store overwrote.
  Value* overwritten(const llvm::Instruction& store) { return old_values_[&store].get(builder_); }

  void emit_barrier();

 private:
  struct Counters {
    Variable count;  // Iterations begun in this run.
    Variable total;  // And in all runs.
    Variable first;  // The total when this run began.
    Variable most;   // The longest run.
  };
  struct Run {
    const llvm::Loop* level;  // Null for the first, real one.
    std::map<const llvm::BasicBlock*, llvm::BasicBlock*> blocks;
    llvm::BasicBlock* done;
  };

  const Variable& slot(const llvm::Instruction& instruction);
  const Variable& route(const llvm::BasicBlock* block);
  void emit_run(const llvm::Loop* level);
  void emit_edge(Run& run, const llvm::BasicBlock* from, const llvm::BasicBlock* to);
  void begin_iteration(const llvm::Loop& loop, bool keeps_state);
  void for_each_state(const llvm::Loop& loop,
                      const std::function<void(const Variable&, size_t site)>& visit);
  void emit_first_time(llvm::Instruction& instruction);
  void emit_again(llvm::Instruction& instruction, const llvm::Loop& level);
  void keep(const llvm::Instruction& instruction, const Variable& variable, bool first_time,
            const char* what);
  llvm::Instruction* copy(llvm::Instruction& instruction);
  void wait_for_stragglers();

  llvm::IRBuilder<>& builder_;
  const Analysis& analysis_;
  const Shadows& shadows_;
  const MemoryOrder& order_;
  Storage& storage_;
  bool saving_ = true;
  std::map<const Value*, Variable> slots_;
  std::map<const Value*, Variable> old_values_;
  std::map<const Value*, Variable> masks_;
  std::map<const llvm::BasicBlock*, Variable> routes_;
  std::map<const kernel::Node*, Variable> reached_;
  std::map<const llvm::Loop*, Counters> counters_;
  std::map<std::pair<const Variable*, const llvm::Loop*>, size_t> sites_;
};

}  // namespace cuvee::autodiff
