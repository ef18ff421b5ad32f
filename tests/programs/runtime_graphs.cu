// Graphs, built by hand and by capture.
#include "check.cuh"

__global__ void scale_and_add(int* values, int factor, int addend) {
  values[global_index()] = values[global_index()] * factor + addend;
}

__global__ void add_from(int* values, const int* others) {
  values[global_index()] += others[global_index()];
}

struct Stream {
  Stream() { CHECK_OK(cudaStreamCreate(&handle)); }
  ~Stream() { CHECK_OK(cudaStreamDestroy(handle)); }
  operator cudaStream_t() const { return handle; }
  cudaStream_t handle = nullptr;
};

template <typename Body>
cudaGraph_t capture(cudaStream_t stream, Body body) {
  cudaGraph_t graph = nullptr;
  CHECK_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  body();
  CHECK_OK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

cudaGraphExec_t instantiate(cudaGraph_t graph) {
  cudaGraphExec_t executable = nullptr;
  CHECK_OK(cudaGraphInstantiate(&executable, graph));
  return executable;
}

void run(cudaGraphExec_t executable, cudaStream_t stream, int times = 1) {
  for (int time = 0; time < times; ++time) CHECK_OK(cudaGraphLaunch(executable, stream));
  CHECK_OK(cudaStreamSynchronize(stream));
}

TEST(capture_forks_and_joins) {
  const Stream origin, side;
  Buffer<int> first(64, 1), second(64, 2);
  cudaEvent_t event = nullptr;
  CHECK_OK(cudaEventCreate(&event));
  int calls = 0;
  cudaGraph_t graph = capture(origin, [&] {
    CHECK_OK(cudaEventRecord(event, origin));
    CHECK_OK(cudaStreamWaitEvent(side, event));
    scale_and_add<<<2, 32, 0, origin>>>(first, 2, 0);
    scale_and_add<<<2, 32, 0, side>>>(second, 1, 10);
    CHECK_OK(cudaEventRecord(event, side));
    CHECK_OK(cudaStreamWaitEvent(origin, event));
    add_from<<<2, 32, 0, origin>>>(first, second);
    CHECK_OK(cudaLaunchHostFunc(origin, [](void* count) { ++*static_cast<int*>(count); }, &calls));
  });
  CHECK_EACH(first, 1);
  size_t nodes = 0, roots = 0, edges = 0;
  CHECK_OK(cudaGraphGetNodes(graph, nullptr, &nodes));
  CHECK_OK(cudaGraphGetRootNodes(graph, nullptr, &roots));
  CHECK_OK(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges));
  CHECK(nodes == 4 && roots == 2 && edges == 3);
  cudaGraphExec_t executable = instantiate(graph);
  CHECK_OK(cudaGraphDestroy(graph));
  run(executable, origin, 2);
  CHECK_EACH(first, (2 + 12) * 2 + 22);
  CHECK_EQ(calls, 2);
  CHECK_OK(cudaGraphExecDestroy(executable));
}

TEST(nodes_run_in_the_order_of_their_edges_and_can_be_changed) {
  Buffer<int> values(32);
  std::vector<int> result(32);
  cudaGraph_t graph = nullptr;
  CHECK_OK(cudaGraphCreate(&graph, 0));
  int* data = values;
  int factor = 3, addend = 1;
  void* arguments[] = {&data, &factor, &addend};
  const cudaKernelNodeParams launch = {reinterpret_cast<void*>(scale_and_add), 1, 32, 0, arguments};
  const cudaMemsetParams seven = {data, 0, 7, 4, 32, 1};
  cudaGraphNode_t kernel = nullptr, fill = nullptr, copy = nullptr;
  CHECK_OK(cudaGraphAddKernelNode(&kernel, graph, nullptr, 0, &launch));
  CHECK_OK(cudaGraphAddMemcpyNode1D(&copy, graph, &kernel, 1, result.data(), data, 128,
                                    cudaMemcpyDeviceToHost));
  CHECK_OK(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &seven));
  CHECK_OK(cudaGraphAddDependencies(graph, &fill, &kernel, nullptr, 1));
  factor = 5;
  cudaGraphExec_t executable = instantiate(graph);
  run(executable, nullptr);
  CHECK_EACH(result, 22);
  CHECK_OK(cudaGraphExecKernelNodeSetParams(executable, kernel, &launch));
  run(executable, nullptr);
  CHECK_EACH(result, 36);
  CHECK_OK(cudaGraphNodeSetEnabled(executable, kernel, 0));
  run(executable, nullptr);
  CHECK_EACH(result, 7);

  cudaKernelNodeParams kept{};
  CHECK_OK(cudaGraphKernelNodeGetParams(kernel, &kept));
  CHECK(kept.kernelParams && *static_cast<int*>(kept.kernelParams[1]) == 3);
  CHECK_EQ(kept.func, launch.func);
  cudaGraph_t outer = nullptr;
  CHECK_OK(cudaGraphCreate(&outer, 0));
  CHECK_OK(cudaGraphAddChildGraphNode(&copy, outer, nullptr, 0, graph));
  run(instantiate(outer), nullptr);
  CHECK_EACH(result, 22);
}

TEST(an_update_needs_the_same_shape) {
  const Stream stream;
  Buffer<int> values(32);
  const auto adding = [&](int addend, int times) {
    return capture(stream, [&] {
      for (int time = 0; time < times; ++time)
        scale_and_add<<<1, 32, 0, stream>>>(values, 1, addend);
    });
  };
  cudaGraphExec_t executable = instantiate(adding(1, 2));
  cudaGraphExecUpdateResultInfo outcome{};
  CHECK_OK(cudaGraphExecUpdate(executable, adding(10, 2), &outcome));
  CHECK_ERROR(cudaGraphExecUpdate(executable, adding(100, 3), &outcome),
              cudaErrorGraphExecUpdateFailure);
  CHECK_EQ(outcome.result, cudaGraphExecUpdateErrorTopologyChanged);
  run(executable, stream);
  CHECK_EACH(values, 20);
}

TEST(memory_belongs_to_the_graph) {
  const Stream stream;
  Buffer<int> values(32);
  int* scratch = nullptr;
  cudaGraph_t graph = capture(stream, [&] {
    CHECK_OK(cudaMallocAsync(&scratch, 128, stream));
    CHECK_OK(cudaMemsetAsync(scratch, 1, 128, stream));
    add_from<<<1, 32, 0, stream>>>(values, scratch);
    CHECK_OK(cudaFreeAsync(scratch, stream));
  });
  run(instantiate(graph), stream, 3);
  CHECK_EACH(values, 0x03030303);
}

__global__ void count_to_five(int* count, cudaGraphConditionalHandle handle) {
  cudaGraphSetConditional(handle, ++*count % 5 != 0);
}

TEST(a_kernel_ends_a_loop) {
  const Stream stream;
  Buffer<int> count(1);
  cudaGraph_t graph = nullptr;
  CHECK_OK(cudaGraphCreate(&graph, 0));
  cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
  CHECK_OK(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1,
                                            cudaGraphCondAssignDefault));
  loop.conditional.type = cudaGraphCondTypeWhile;
  loop.conditional.size = 1;
  cudaGraphNode_t node = nullptr;
  CHECK_OK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
  CHECK_OK(cudaStreamBeginCaptureToGraph(stream, loop.conditional.phGraph_out[0], nullptr, nullptr,
                                         0, cudaStreamCaptureModeGlobal));
  count_to_five<<<1, 1, 0, stream>>>(count, loop.conditional.handle);
  CHECK_OK(cudaStreamEndCapture(stream, nullptr));
  run(instantiate(graph), stream, 2);
  CHECK_EACH(count, 10);
}

TEST(waiting_spoils_a_capture) {
  const Stream stream;
  cudaGraph_t graph = nullptr;
  CHECK_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK_ERROR(cudaStreamSynchronize(stream), cudaErrorStreamCaptureUnsupported);
  CHECK_ERROR(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
  CHECK(graph == nullptr);
}
