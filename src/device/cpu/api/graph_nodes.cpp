// A graph's nodes. The functions for each kind all go through the general form of its parameters.
#include "device/cpu/api/graphs.hpp"

namespace cuvee::cpu {
namespace {

using Parameters = cudaGraphNodeParams;

Parameters general(const cudaKernelNodeParams* kernel) {
  require(kernel != nullptr);
  return {.type = cudaGraphNodeTypeKernel,
          .kernel = {kernel->func, kernel->gridDim, kernel->blockDim, kernel->sharedMemBytes,
                     kernel->kernelParams, kernel->extra}};
}

Parameters general(const cudaMemcpy3DParms* copy) {
  require(copy != nullptr);
  return {.type = cudaGraphNodeTypeMemcpy, .memcpy = {.copyParams = *copy}};
}

Parameters general(void* target, const void* source, size_t size, cudaMemcpyKind kind) {
  const cudaMemcpy3DParms copy = {.srcPtr = {const_cast<void*>(source), size, size, 1},
                                  .dstPtr = {target, size, size, 1},
                                  .extent = {size, 1, 1},
                                  .kind = kind};
  return general(&copy);
}

Parameters general(const cudaMemsetParams* fill) {
  require(fill != nullptr);
  return {.type = cudaGraphNodeTypeMemset, .memset = std::bit_cast<cudaMemsetParamsV2>(*fill)};
}

Parameters general(const cudaHostNodeParams* call) {
  require(call != nullptr);
  return {.type = cudaGraphNodeTypeHost, .host = {call->fn, call->userData}};
}

Parameters general(cudaGraph_t child) { return {.type = cudaGraphNodeTypeGraph, .graph = {child}}; }
Parameters general(void* freed) { return {.type = cudaGraphNodeTypeMemFree, .free = {freed}}; }
Parameters general() { return {.type = cudaGraphNodeTypeEmpty}; }

Parameters general(const Parameters* parameters) {
  require(parameters != nullptr);
  return *parameters;
}

Work work_for(const Parameters& parameters) {
  switch (parameters.type) {
    case cudaGraphNodeTypeKernel:
      return kernel_work(parameters.kernel);
    case cudaGraphNodeTypeMemcpy:
      return copy_work(parameters.memcpy.copyParams);
    case cudaGraphNodeTypeMemset:
      return fill_work(parameters.memset);
    case cudaGraphNodeTypeHost:
      return host_work(parameters.host.fn, parameters.host.userData);
    case cudaGraphNodeTypeMemAlloc:
      return allocation_work(parameters.alloc.bytesize);
    case cudaGraphNodeTypeMemFree:
      return free_work(parameters.free.dptr);
    case cudaGraphNodeTypeConditional:
      require(parameters.conditional.handle != 0 && parameters.conditional.size > 0);
      return {parameters};
    case cudaGraphNodeTypeGraph:
      graph_at(parameters.graph.graph);
      return {parameters};
    case cudaGraphNodeTypeEmpty:
    case cudaGraphNodeTypeWaitEvent:
    case cudaGraphNodeTypeEventRecord:
      return {parameters};
    default:
      throw RuntimeFailure(cudaErrorNotSupported);
  }
}

void make_bodies(GraphNode& node) {
  Parameters& parameters = node.work.parameters;
  if (parameters.type == cudaGraphNodeTypeGraph) {
    Graph& child = graph_at(parameters.graph.graph);
    const bool is_moved = parameters.graph.ownership == cudaGraphChildGraphOwnershipMove;
    node.bodies = {is_moved ? std::shared_ptr<Graph>(&child) : child.clone()};
  } else if (parameters.type == cudaGraphNodeTypeConditional) {
    while (node.bodies.size() < parameters.conditional.size) {
      node.bodies.push_back(std::make_shared<Graph>());
      node.body_handles.push_back(reinterpret_cast<cudaGraph_t>(node.bodies.back().get()));
    }
    parameters.conditional.phGraph_out = node.body_handles.data();
  }
}

const Parameters& add(cudaGraphNode_t* result, cudaGraph_t graph,
                      const cudaGraphNode_t* dependencies, size_t count,
                      const Parameters& parameters) {
  require(result != nullptr);
  GraphNode& node = graph_at(graph).add(work_for(parameters), nodes_at(dependencies, count));
  make_bodies(node);
  *result = reinterpret_cast<cudaGraphNode_t>(&node);
  return node.work.parameters;
}

void set(GraphNode& node, const Parameters& parameters) {
  require(node.work.parameters.type == parameters.type);
  node.work = work_for(parameters);
  make_bodies(node);
}

GraphNode& copy_in(cudaGraphExec_t graph, cudaGraphNode_t original) {
  GraphNode* node = graph_at(graph).find(node_at(original).id);
  require(node != nullptr);
  return *node;
}

const Parameters& parameters_of(cudaGraphNode_t node, cudaGraphNodeType type) {
  require(node_at(node).work.parameters.type == type);
  return node_at(node).work.parameters;
}

/// Recording an event and waiting for it have parameters of one layout.
template <cudaGraphNodeType type>
struct EventNodes {
  static Parameters of(cudaEvent_t event) { return {.type = type, .eventWait = {event}}; }

  static constexpr auto adding = [](auto* node, auto graph, auto* dependencies, size_t count,
                                    auto event) {
    add(node, graph, dependencies, count, of(event));
  };
  static constexpr auto setting = [](auto node, auto event) { set(node_at(node), of(event)); };
  static constexpr auto updating = [](auto graph, auto node, auto event) {
    set(copy_in(graph, node), of(event));
  };
  static constexpr auto getting = [](auto node, auto* event) {
    give(event, parameters_of(node, type).eventWait.event);
  };
};

void add_getters(Functions& functions) {
  CUVEE_DEFINE(cudaGraphNodeGetType,
               [](auto node, auto* type) { give(type, node_at(node).work.parameters.type); });
  CUVEE_DEFINE(cudaGraphKernelNodeGetParams, [](auto node, auto* result) {
    const auto& kernel = parameters_of(node, cudaGraphNodeTypeKernel).kernel;
    give(result, cudaKernelNodeParams{kernel.func, kernel.gridDim, kernel.blockDim,
                                      kernel.sharedMemBytes, kernel.kernelParams});
  });
  CUVEE_DEFINE(cudaGraphMemcpyNodeGetParams, [](auto node, auto* result) {
    give(result, parameters_of(node, cudaGraphNodeTypeMemcpy).memcpy.copyParams);
  });
  CUVEE_DEFINE(cudaGraphMemsetNodeGetParams, [](auto node, auto* result) {
    give(result,
         std::bit_cast<cudaMemsetParams>(parameters_of(node, cudaGraphNodeTypeMemset).memset));
  });
  CUVEE_DEFINE(cudaGraphHostNodeGetParams, [](auto node, auto* result) {
    give(result,
         std::bit_cast<cudaHostNodeParams>(parameters_of(node, cudaGraphNodeTypeHost).host));
  });
  CUVEE_DEFINE(cudaGraphMemAllocNodeGetParams, [](auto node, auto* result) {
    give(result, std::bit_cast<cudaMemAllocNodeParams>(
                     parameters_of(node, cudaGraphNodeTypeMemAlloc).alloc));
  });
  CUVEE_DEFINE(cudaGraphMemFreeNodeGetParams, [](auto node, void* result) {
    give(static_cast<void**>(result), parameters_of(node, cudaGraphNodeTypeMemFree).free.dptr);
  });
  CUVEE_DEFINE(cudaGraphChildGraphNodeGetGraph, [](auto node, auto* graph) {
    parameters_of(node, cudaGraphNodeTypeGraph);
    give(graph, reinterpret_cast<cudaGraph_t>(node_at(node).bodies[0].get()));
  });
  CUVEE_DEFINE(cudaGraphNodeGetEnabled, [](auto graph, auto node, unsigned* enabled) {
    give(enabled, copy_in(graph, node).is_enabled);
  });
}

void add_setters(Functions& functions) {
  constexpr auto setting = [](auto node, auto... what) { set(node_at(node), general(what...)); };
  CUVEE_DEFINE(cudaGraphNodeSetParams, setting);
  CUVEE_DEFINE(cudaGraphKernelNodeSetParams, setting);
  CUVEE_DEFINE(cudaGraphMemcpyNodeSetParams, setting);
  CUVEE_DEFINE(cudaGraphMemcpyNodeSetParams1D, setting);
  CUVEE_DEFINE(cudaGraphMemsetNodeSetParams, setting);
  CUVEE_DEFINE(cudaGraphHostNodeSetParams, setting);

  constexpr auto updating = [](auto graph, auto node, auto... what) {
    set(copy_in(graph, node), general(what...));
  };
  CUVEE_DEFINE(cudaGraphExecNodeSetParams, updating);
  CUVEE_DEFINE(cudaGraphExecKernelNodeSetParams, updating);
  CUVEE_DEFINE(cudaGraphExecMemcpyNodeSetParams, updating);
  CUVEE_DEFINE(cudaGraphExecMemcpyNodeSetParams1D, updating);
  CUVEE_DEFINE(cudaGraphExecMemsetNodeSetParams, updating);
  CUVEE_DEFINE(cudaGraphExecHostNodeSetParams, updating);
  CUVEE_DEFINE(cudaGraphExecChildGraphNodeSetParams, updating);
  CUVEE_DEFINE(cudaGraphNodeSetEnabled, [](auto graph, auto node, unsigned enabled) {
    copy_in(graph, node).is_enabled = enabled != 0;
  });
  // The other attributes are hints for speed.
  CUVEE_DEFINE(cudaGraphKernelNodeSetAttribute, [](auto node, auto attribute, const auto* value) {
    const auto& kernel = parameters_of(node, cudaGraphNodeTypeKernel).kernel;
    require(value != nullptr);
    if (attribute == cudaLaunchAttributeCooperative)
      node_at(node).work = kernel_work(kernel, value->cooperative != 0);
  });
}

}  // namespace

void add_graph_node_functions(Functions& functions) {
  add_getters(functions);
  add_setters(functions);
  constexpr auto adding = [](auto* node, auto graph, auto* dependencies, size_t count,
                             auto... what) {
    add(node, graph, dependencies, count, general(what...));
  };
  CUVEE_DEFINE(cudaGraphAddKernelNode, adding);
  CUVEE_DEFINE(cudaGraphAddMemcpyNode, adding);
  CUVEE_DEFINE(cudaGraphAddMemcpyNode1D, adding);
  CUVEE_DEFINE(cudaGraphAddMemsetNode, adding);
  CUVEE_DEFINE(cudaGraphAddHostNode, adding);
  CUVEE_DEFINE(cudaGraphAddChildGraphNode, adding);
  CUVEE_DEFINE(cudaGraphAddEmptyNode, adding);
  CUVEE_DEFINE(cudaGraphAddMemFreeNode, adding);
  CUVEE_DEFINE(cudaGraphAddMemAllocNode, [](auto* node, auto graph, auto* dependencies,
                                            size_t count, auto* request) {
    require(request != nullptr);
    request->dptr =
        add(node, graph, dependencies, count,
            {.type = cudaGraphNodeTypeMemAlloc, .alloc = {.bytesize = request->bytesize}})
            .alloc.dptr;
  });
  CUVEE_DEFINE(cudaGraphAddNode, [](auto* node, auto graph, auto* dependencies, auto*, size_t count,
                                    Parameters* request) {
    const Parameters& made = add(node, graph, dependencies, count, general(request));
    if (made.type == cudaGraphNodeTypeMemAlloc) request->alloc.dptr = made.alloc.dptr;
    if (made.type == cudaGraphNodeTypeConditional) request->conditional = made.conditional;
  });

  using Records = EventNodes<cudaGraphNodeTypeEventRecord>;
  CUVEE_DEFINE(cudaGraphAddEventRecordNode, Records::adding);
  CUVEE_DEFINE(cudaGraphEventRecordNodeGetEvent, Records::getting);
  CUVEE_DEFINE(cudaGraphEventRecordNodeSetEvent, Records::setting);
  CUVEE_DEFINE(cudaGraphExecEventRecordNodeSetEvent, Records::updating);
  using Waits = EventNodes<cudaGraphNodeTypeWaitEvent>;
  CUVEE_DEFINE(cudaGraphAddEventWaitNode, Waits::adding);
  CUVEE_DEFINE(cudaGraphEventWaitNodeGetEvent, Waits::getting);
  CUVEE_DEFINE(cudaGraphEventWaitNodeSetEvent, Waits::setting);
  CUVEE_DEFINE(cudaGraphExecEventWaitNodeSetEvent, Waits::updating);
}

}  // namespace cuvee::cpu
