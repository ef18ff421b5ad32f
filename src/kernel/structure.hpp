#pragma once

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>

#include <deque>
#include <vector>

namespace cuvee::kernel {

/// A block, or a whole loop as the code around it sees it. The nodes of one loop's body, or of the
/// function outside all loops, form a graph without cycles.
struct Node {
  llvm::BasicBlock* block = nullptr;  ///< For a loop, its header.
  llvm::Loop* loop = nullptr;         ///< Null for a block.
  llvm::Loop* within = nullptr;       ///< The loop whose body it is part of.
  size_t order = 0;                   ///< Every edge goes to a later node.

  std::vector<Node*> successors;
  bool ends_iteration = false;  ///< Has an edge back to the header, or out of `within`.
  bool exits_loop = false;      ///< The latter.

  Node* dominator = nullptr;
  std::vector<Node*> children;     ///< In the dominator tree, in order.
  Node* post_dominator = nullptr;  ///< Within one iteration; null if there is none.
  /// Whether all lanes that reach its dominator reach it too.
  bool unavoidable = false;

  bool diverges = false;  ///< Its lanes may leave by different edges, or a loop at different times.
  /// Lanes may arrive by different edges, at different times, or only some of them.
  bool merges_lanes = false;
  /// The same because of a loop, where even a value that is equal in all lanes changes with time.
  bool merges_iterations = false;
};

/// A node's block, or all of its loop's.
inline llvm::ArrayRef<llvm::BasicBlock*> blocks_of(const Node& node) {
  return node.loop ? node.loop->getBlocks() : llvm::ArrayRef(node.block);
}

/// The control flow of a normalised function, as a tree of nested regions.
class Structure {
 public:
  explicit Structure(llvm::Function& function);

  /// Notes that a node's lanes may part, and what follows from that. Returns whether it is news.
  bool mark_divergent(Node& node);

  /// The nodes that only some of a divergent node's lanes may reach, in order.
  std::vector<Node*> region_of(const Node& node) const;

  Node& node_of(const llvm::BasicBlock* block) const { return *blocks_.lookup(block); }
  Node& node_of(const llvm::Loop* loop) const { return *loops_.lookup(loop); }
  /// What an edge to this block leads to: the loop, if the block is a header.
  Node& entry_to(const llvm::BasicBlock* block) const;

  const std::deque<Node>& nodes() const { return nodes_; }
  const llvm::LoopInfo& loop_info() const { return loop_info_; }

 private:
  void connect(Node& node);
  void find_dominators();

  llvm::LoopInfo loop_info_;
  std::deque<Node> nodes_;
  llvm::DenseMap<const llvm::BasicBlock*, Node*> blocks_;
  llvm::DenseMap<const llvm::Loop*, Node*> loops_;
};

}  // namespace cuvee::kernel
