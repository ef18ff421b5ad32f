// Graphs, which are lists of the same work that streams are given.
#pragma once

#include <llvm/ADT/ArrayRef.h>

#include <list>
#include <memory>
#include <optional>

#include "device/cpu/api/api.hpp"
#include "device/cpu/api/scheduler.hpp"

namespace cuvee::cpu {

/// Something for a stream or a graph to do.
struct Work {
  cudaGraphNodeParams parameters = {.type = cudaGraphNodeTypeEmpty};
  std::function<void()> run;  ///< It also owns what the parameters point to.
  bool may_wait = false;
};

/// Submits work, unless the stream is being captured.
Ticket enqueue(cudaStream_t stream, Work work);

// Each is in the file for its family of functions.
Work kernel_work(const cudaKernelNodeParamsV2& launch, bool cooperative = false);
Work copy_work(const cudaMemcpy3DParms& copy);
Work fill_work(const cudaMemsetParamsV2& fill);
Work host_work(cudaHostFn_t function, void* data);
Work allocation_work(size_t size);
Work free_work(void* start);
void record_event(cudaEvent_t event, cudaStream_t stream, unsigned flags = 0);
void wait_for_event(cudaStream_t stream, cudaEvent_t event, unsigned flags = 0);

/// Returns false unless a graph allocated this memory.
bool free_graph_memory(void* start);
void free_all_graph_memory();

struct Graph;

struct GraphNode {
  Work work;
  Graph* owner;
  uint64_t id;  ///< The same in all copies of its graph.
  std::vector<GraphNode*> dependencies;
  std::vector<std::shared_ptr<Graph>> bodies;  ///< Of a child graph or a condition.
  std::vector<cudaGraph_t> body_handles;
  bool is_enabled = true;
};

/// What a conditional handle points to.
struct Condition {
  unsigned value;
  std::optional<unsigned> at_each_launch;
};

struct Graph {
  GraphNode& add(Work work, llvm::ArrayRef<GraphNode*> dependencies);
  std::unique_ptr<Graph> clone() const;
  /// This graph's copy of a node, which may be in one of its children; or null.
  GraphNode* find(uint64_t id);
  /// Each node after its dependencies. Throws if there is a cycle.
  std::vector<const GraphNode*> in_order() const;

  std::list<GraphNode> nodes;
  std::vector<std::shared_ptr<Condition>> conditions;
  unsigned long long flags = 0;  ///< Of an executable one.
};

template <class Handle>
Graph& graph_at(Handle handle) {
  require(handle != nullptr);
  return *reinterpret_cast<Graph*>(handle);
}

inline GraphNode& node_at(cudaGraphNode_t handle) {
  require(handle != nullptr);
  return *reinterpret_cast<GraphNode*>(handle);
}

inline llvm::ArrayRef<GraphNode*> nodes_at(const cudaGraphNode_t* handles, size_t count) {
  require(handles || count == 0);
  return {reinterpret_cast<GraphNode* const*>(handles), count};
}

struct Capture;

/// A place in a capture: what the next node would depend on.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  std::vector<GraphNode*> frontier;
};

/// Nothing unless the stream is being captured.
std::optional<CapturePoint> capture_point(cudaStream_t stream);
/// Makes a stream part of the point's capture, and has it follow that point.
void join_capture(cudaStream_t stream, const CapturePoint& point);
/// These spoil the captures that forbid such a call, and then throw.
void forbid_if_captured(cudaStream_t stream);
void forbid_during_capture(bool unless_relaxed);

}  // namespace cuvee::cpu
