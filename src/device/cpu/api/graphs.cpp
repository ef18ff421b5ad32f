// Whole graphs: their edges, copies, and launches. An executable graph is a copy, whose nodes are
// handed to a stream one after another.
#include "device/cpu/api/graphs.hpp"

#include <llvm/ADT/SetVector.h>

#include <fstream>

namespace cuvee::cpu {
namespace {

cudaGraphNodeType type_of(const GraphNode& node) { return node.work.parameters.type; }

/// CUDA's way of returning a list: with no array, just its length.
template <class Item, class Range>
void give_list(Item* items, size_t* count, const Range& all) {
  require(count != nullptr);
  for (size_t index = 0; items && index < *count; ++index)
    items[index] = index < all.size() ? (Item)all[index] : Item{};
  *count = items ? std::min(*count, all.size()) : all.size();
}

template <class Test>
std::vector<const GraphNode*> nodes_where(const Graph& graph, Test test) {
  std::vector<const GraphNode*> found;
  for (const GraphNode& node : graph.nodes) {
    if (test(node)) found.push_back(&node);
  }
  return found;
}

void give_neighbours(cudaGraphNode_t* nodes, cudaGraphEdgeData* edges, size_t* count,
                     llvm::ArrayRef<const GraphNode*> all) {
  give_list(nodes, count, all);
  if (nodes && edges) std::fill_n(edges, *count, cudaGraphEdgeData{});
}

void give_edges(cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to,
                cudaGraphEdgeData* edges, size_t* count) {
  require(count && !from == !to);
  std::vector<const GraphNode*> sources;
  std::vector<const GraphNode*> targets;
  for (const GraphNode& node : graph_at(graph).nodes) {
    llvm::append_range(sources, node.dependencies);
    targets.resize(sources.size(), &node);
  }
  size_t room = *count;
  give_list(to, &room, targets);
  give_neighbours(from, edges, count, sources);
}

void change_edges(bool adds, cudaGraph_t graph, const cudaGraphNode_t* from,
                  const cudaGraphNode_t* to, const cudaGraphEdgeData*, size_t count) {
  for (const auto& [source, target] : llvm::zip(nodes_at(from, count), nodes_at(to, count))) {
    require(source && target && source != target && source->owner == &graph_at(graph) &&
            target->owner == source->owner &&
            llvm::is_contained(target->dependencies, source) != adds);
    adds ? target->dependencies.push_back(source) : void(std::erase(target->dependencies, source));
  }
}

void run_now(const GraphNode& node);

void run_now(const Graph& graph) {
  for (const GraphNode* node : graph.in_order()) run_now(*node);
}

void run_now(const GraphNode& node) {
  if (!node.is_enabled) return;
  if (node.work.run) return node.work.run();
  if (type_of(node) == cudaGraphNodeTypeGraph) return run_now(*node.bodies[0]);
  if (type_of(node) != cudaGraphNodeTypeConditional) return;
  const cudaConditionalNodeParams& choice = node.work.parameters.conditional;
  const unsigned& value = std::bit_cast<const Condition*>(choice.handle)->value;
  if (choice.type == cudaGraphCondTypeWhile) {
    while (value != 0 && sticky_error == cudaSuccess) run_now(*node.bodies[0]);
    return;
  }
  const size_t chosen = choice.type == cudaGraphCondTypeIf ? value == 0 : value;
  if (chosen < node.bodies.size()) run_now(*node.bodies[chosen]);
}

void reset_conditions(const Graph& graph, cudaStream_t stream) {
  for (const std::shared_ptr<Condition>& condition : graph.conditions) {
    if (const std::optional<unsigned> value = condition->at_each_launch)
      enqueue(stream, {.run = [condition, value] { condition->value = *value; }});
  }
  for (const GraphNode& node : graph.nodes) {
    for (const auto& body : node.bodies) reset_conditions(*body, stream);
  }
}

void launch(const Graph& graph, cudaStream_t stream) {
  for (const GraphNode* node : graph.in_order()) {
    const cudaGraphNodeParams& parameters = node->work.parameters;
    if (parameters.type == cudaGraphNodeTypeGraph) {
      launch(*node->bodies[0], stream);
    } else if (parameters.type == cudaGraphNodeTypeEventRecord) {
      record_event(parameters.eventRecord.event, stream, cudaEventRecordExternal);
    } else if (parameters.type == cudaGraphNodeTypeWaitEvent) {
      wait_for_event(stream, parameters.eventWait.event, cudaEventWaitExternal);
    } else if (parameters.type == cudaGraphNodeTypeConditional) {
      // The graph may be destroyed before this runs.
      enqueue(stream, {.run = [copy = *node, kept = graph.conditions] { run_now(copy); },
                       .may_wait = true});
    } else if (node->is_enabled && node->work.run) {
      enqueue(stream, node->work);
    }
  }
}

void instantiate(cudaGraphExec_t* result, cudaGraph_t graph, unsigned long long flags) {
  require(result != nullptr);
  require((flags & cudaGraphInstantiateFlagDeviceLaunch) == 0, cudaErrorNotSupported);
  graph_at(graph).in_order();
  std::unique_ptr<Graph> copy = graph_at(graph).clone();
  copy->flags = flags;
  *result = reinterpret_cast<cudaGraphExec_t>(copy.release());
}

/// Nodes are paired in the order of their creation, and keep their identities.
cudaGraphExecUpdateResult update(Graph& executable, const Graph& graph, cudaGraphNode_t& culprit) {
  if (executable.nodes.size() != graph.nodes.size()) return cudaGraphExecUpdateErrorTopologyChanged;
  const std::unique_ptr<Graph> copy = graph.clone();
  llvm::DenseMap<const GraphNode*, const GraphNode*> partners;
  for (const auto& [old, node] : llvm::zip(executable.nodes, graph.nodes)) partners[&old] = &node;
  for (const auto& [old, node] : llvm::zip(executable.nodes, graph.nodes)) {
    culprit = reinterpret_cast<cudaGraphNode_t>(const_cast<GraphNode*>(&node));
    if (!std::ranges::equal(old.dependencies, node.dependencies, {},
                            [&](const GraphNode* earlier) { return partners[earlier]; })) {
      return cudaGraphExecUpdateErrorTopologyChanged;
    }
    if (type_of(old) != type_of(node)) return cudaGraphExecUpdateErrorNodeTypeChanged;
  }
  culprit = nullptr;
  for (auto [old, node] : llvm::zip(executable.nodes, copy->nodes)) {
    old.work = std::move(node.work);
    old.bodies = std::move(node.bodies);
  }
  executable.conditions = graph.conditions;
  return cudaGraphExecUpdateSuccess;
}

void write_dot(cudaGraph_t graph, const char* path, unsigned /*flags*/) {
  constexpr std::array names = {"kernel", "memcpy", "memset", "host",       "graph",
                                "empty",  "wait",   "record", "signal",     "wait",
                                "alloc",  "free",   "",       "conditional"};
  require(path != nullptr);
  std::ofstream file(path);
  file << "digraph {\n";
  for (const GraphNode& node : graph_at(graph).nodes) {
    file << std::format("  {} [label=\"{}\"];\n", node.id, names[type_of(node)]);
    for (const GraphNode* earlier : node.dependencies)
      file << std::format("  {} -> {};\n", earlier->id, node.id);
  }
  require(bool(file << "}\n" << std::flush), cudaErrorOperatingSystem);
}

void add_edge_functions(Functions& functions) {
  CUVEE_DEFINE(cudaGraphGetNodes, [](auto graph, auto* nodes, size_t* count) {
    give_list(nodes, count, nodes_where(graph_at(graph), [](auto&) { return true; }));
  });
  CUVEE_DEFINE(cudaGraphGetRootNodes, [](auto graph, auto* nodes, size_t* count) {
    give_list(nodes, count,
              nodes_where(graph_at(graph), [](auto& node) { return node.dependencies.empty(); }));
  });
  CUVEE_DEFINE(cudaGraphGetEdges, [](auto... arguments) { give_edges(arguments...); });
  CUVEE_DEFINE(cudaGraphNodeGetDependencies, [](auto node, auto... list) {
    give_neighbours(list..., node_at(node).dependencies);
  });
  CUVEE_DEFINE(cudaGraphNodeGetDependentNodes, [](auto handle, auto... list) {
    const GraphNode& node = node_at(handle);
    give_neighbours(list..., nodes_where(*node.owner, [&](auto& other) {
                      return llvm::is_contained(other.dependencies, &node);
                    }));
  });
  CUVEE_DEFINE(cudaGraphAddDependencies, [](auto... edges) { change_edges(true, edges...); });
  CUVEE_DEFINE(cudaGraphRemoveDependencies, [](auto... edges) { change_edges(false, edges...); });
  CUVEE_DEFINE(cudaGraphDestroyNode, [](auto handle) {
    GraphNode* node = &node_at(handle);
    std::list<GraphNode>& all = node->owner->nodes;
    for (GraphNode& other : all) std::erase(other.dependencies, node);
    all.remove_if([&](const GraphNode& other) { return &other == node; });
  });
}

}  // namespace

GraphNode& Graph::add(Work work, llvm::ArrayRef<GraphNode*> dependencies) {
  static std::atomic<uint64_t> last_id = 0;
  for (const GraphNode* node : dependencies) require(node && node->owner == this);
  return nodes.emplace_back(std::move(work), this, ++last_id, dependencies.vec());
}

std::unique_ptr<Graph> Graph::clone() const {
  auto copy = std::make_unique<Graph>(*this);
  llvm::DenseMap<const GraphNode*, GraphNode*> copies;
  for (auto [original, node] : llvm::zip(nodes, copy->nodes)) copies[&original] = &node;
  for (GraphNode& node : copy->nodes) {
    node.owner = copy.get();
    for (GraphNode*& dependency : node.dependencies) dependency = copies[dependency];
    for (std::shared_ptr<Graph>& body : node.bodies) body = body->clone();
  }
  return copy;
}

GraphNode* Graph::find(uint64_t id) {
  for (GraphNode& node : nodes) {
    if (node.id == id) return &node;
    for (const auto& body : node.bodies) {
      if (GraphNode* found = body->find(id)) return found;
    }
  }
  return nullptr;
}

std::vector<const GraphNode*> Graph::in_order() const {
  llvm::SetVector<const GraphNode*, std::vector<const GraphNode*>> order;
  while (order.size() < nodes.size()) {
    const size_t before = order.size();
    for (const GraphNode& node : nodes) {
      if (llvm::all_of(node.dependencies, [&](auto* earlier) { return order.contains(earlier); }))
        order.insert(&node);
    }
    require(order.size() > before);
  }
  return order.takeVector();
}

void add_graph_functions(Functions& functions) {
  add_edge_functions(functions);
  CUVEE_DEFINE(cudaGraphCreate, [](auto* graph, unsigned flags) {
    require(graph && flags == 0);
    *graph = reinterpret_cast<cudaGraph_t>(new Graph);
  });
  CUVEE_DEFINE(cudaGraphClone, [](auto* copy, auto graph) {
    require(copy != nullptr);
    *copy = reinterpret_cast<cudaGraph_t>(graph_at(graph).clone().release());
  });
  CUVEE_DEFINE(cudaGraphNodeFindInClone, [](auto* result, auto node, auto graph) {
    GraphNode* found = graph_at(graph).find(node_at(node).id);
    require(found != nullptr);
    give(result, reinterpret_cast<cudaGraphNode_t>(found));
  });
  constexpr auto destroy = [](auto graph) { delete &graph_at(graph); };
  CUVEE_DEFINE(cudaGraphDestroy, destroy);
  CUVEE_DEFINE(cudaGraphExecDestroy, destroy);
  CUVEE_DEFINE(cudaGraphDebugDotPrint, [](auto... arguments) { write_dot(arguments...); });

  CUVEE_DEFINE(cudaGraphInstantiate, [](auto... arguments) { instantiate(arguments...); });
  functions["cudaGraphInstantiateWithFlags"] = functions.lookup("cudaGraphInstantiate");
  CUVEE_DEFINE(cudaGraphInstantiateWithParams, [](auto* result, auto graph, auto* parameters) {
    require(parameters != nullptr);
    parameters->errNode_out = nullptr;
    parameters->result_out = cudaGraphInstantiateError;
    instantiate(result, graph, parameters->flags);
    parameters->result_out = cudaGraphInstantiateSuccess;
  });
  CUVEE_DEFINE(cudaGraphExecGetFlags,
               [](auto graph, auto* flags) { give(flags, graph_at(graph).flags); });
  CUVEE_DEFINE(cudaGraphExecUpdate, [](auto executable, auto graph, auto* outcome) {
    give(outcome, cudaGraphExecUpdateResultInfo{});
    outcome->result = update(graph_at(executable), graph_at(graph), outcome->errorNode);
    require(outcome->result == cudaGraphExecUpdateSuccess, cudaErrorGraphExecUpdateFailure);
  });
  CUVEE_DEFINE(cudaGraphUpload, [](auto graph, auto stream) {
    graph_at(graph);
    settings_of(stream);
  });
  CUVEE_DEFINE(cudaGraphLaunch, [](auto graph, auto stream) {
    settings_of(stream);
    reset_conditions(graph_at(graph), stream);
    launch(graph_at(graph), stream);
  });
  CUVEE_DEFINE(cudaGraphConditionalHandleCreate,
               [](auto* handle, auto graph, unsigned initial, unsigned flags) {
                 const auto condition = std::make_shared<Condition>(initial);
                 if (flags & cudaGraphCondAssignDefault) condition->at_each_launch = initial;
                 graph_at(graph).conditions.push_back(condition);
                 give(handle, std::bit_cast<cudaGraphConditionalHandle>(condition.get()));
               });
}

}  // namespace cuvee::cpu
