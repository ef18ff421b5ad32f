#include "kernel/structure.hpp"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/IR/CFG.h>

#include <set>

namespace cuvee::kernel {

Structure::Structure(llvm::Function& function) : loop_info_(llvm::DominatorTree(function)) {
  for (llvm::BasicBlock* block : llvm::ReversePostOrderTraversal(&function)) {
    llvm::Loop* loop = loop_info_.getLoopFor(block);
    if (loop && loop->getHeader() == block) {
      loops_[loop] = &nodes_.emplace_back(block, loop, loop->getParentLoop(), nodes_.size());
    }
    blocks_[block] = &nodes_.emplace_back(block, nullptr, loop, nodes_.size());
  }
  for (Node& node : nodes_) connect(node);
  find_dominators();
}

Node& Structure::entry_to(const llvm::BasicBlock* block) const {
  return loop_info_.isLoopHeader(block) ? node_of(loop_info_.getLoopFor(block)) : node_of(block);
}

void Structure::connect(Node& node) {
  llvm::SmallVector<llvm::BasicBlock*> targets;
  if (node.loop) {
    node.loop->getUniqueExitBlocks(targets);
  } else {
    llvm::append_range(targets, llvm::successors(node.block));
  }
  node.ends_iteration = targets.empty();
  for (llvm::BasicBlock* target : targets) {
    const bool exits = node.within && !node.within->contains(target);
    node.exits_loop |= exits;
    if (exits || (node.within && target == node.within->getHeader())) {
      node.ends_iteration = true;
    } else {
      node.successors.push_back(&entry_to(target));
    }
  }
}

void Structure::find_dominators() {
  for (Node& node : nodes_) {
    if (node.dominator) node.dominator->children.push_back(&node);
    for (Node* successor : node.successors) {
      Node* common = &node;
      for (Node* other = successor->dominator; other && other != common;) {
        Node*& later = other->order > common->order ? other : common;
        later = later->dominator;
      }
      successor->dominator = common;
    }
  }
  for (Node& node : llvm::reverse(nodes_)) {
    if (node.ends_iteration) continue;
    Node* common = node.successors[0];
    for (Node* other : node.successors) {
      while (common && other && common != other) {
        Node*& earlier = other->order < common->order ? other : common;
        earlier = earlier->post_dominator;
      }
      if (!other) common = nullptr;
    }
    node.post_dominator = common;
    if (common && common->dominator == &node) common->unavoidable = true;
  }
}

std::vector<Node*> Structure::region_of(const Node& node) const {
  const auto earlier = [](const Node* a, const Node* b) { return a->order < b->order; };
  std::set<Node*, decltype(earlier)> region(node.successors.begin(), node.successors.end());
  for (const Node* member : region) {
    if (member != node.post_dominator)
      region.insert(member->successors.begin(), member->successors.end());
  }
  if (node.post_dominator) region.erase(node.post_dominator);
  return {region.begin(), region.end()};
}

bool Structure::mark_divergent(Node& node) {
  if (std::exchange(node.diverges, true)) return false;
  if (node.loop) {
    llvm::SmallVector<llvm::BasicBlock*> exits;
    node.loop->getUniqueExitBlocks(exits);
    for (const llvm::BasicBlock* exit : exits) {
      entry_to(exit).merges_lanes = entry_to(exit).merges_iterations = true;
    }
  }
  // Lanes that all came through one node of the region are together again, as far as this goes.
  std::vector<Node*> region = region_of(node);
  const llvm::SmallPtrSet<Node*, 16> inside(llvm::from_range, region);
  const bool exits = node.exits_loop || llvm::any_of(region, std::mem_fn(&Node::exits_loop));
  if (node.post_dominator) region.push_back(node.post_dominator);
  for (Node* member : region) member->merges_lanes |= !inside.contains(member->dominator);
  if (exits) mark_divergent(node_of(node.within));
  return true;
}

}  // namespace cuvee::kernel
