// Stream capture, which turns the work that streams are given into a graph's nodes.
#include <llvm/ADT/SetVector.h>

#include <thread>

#include "device/cpu/api/graphs.hpp"

namespace cuvee::cpu {

struct Capture {
  Graph* graph;
  bool owns_graph;
  unsigned long long id;
  unsigned long long origin;
  cudaStreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  bool is_spoilt = false;
  bool has_ended = false;
  std::vector<GraphNode*> added;
};

namespace {

struct Captured : CapturePoint {
  bool blocks_default_stream;
};

struct Captures {
  std::mutex mutex;
  std::map<unsigned long long, Captured> streams;  // By their ids.
  std::atomic<bool> any = false;
  unsigned long long last_id = 0;
};

Captures& captures() {
  static Captures& instance = *new Captures;
  return instance;
}

thread_local cudaStreamCaptureMode threads_mode = cudaStreamCaptureModeGlobal;

bool is_default(cudaStream_t stream) { return !stream || stream == cudaStreamLegacy; }

Captured* find(cudaStream_t stream) {
  const auto found = captures().streams.find(settings_of(stream).id);
  return found == captures().streams.end() ? nullptr : &found->second;
}

Captured& enter(cudaStream_t stream, CapturePoint point) {
  const StreamSettings settings = settings_of(stream);
  captures().any = true;
  return captures().streams[settings.id] = {std::move(point),
                                            (settings.flags & cudaStreamNonBlocking) == 0};
}

void spoil_where(cudaError_t error, llvm::function_ref<bool(const Captured&)> forbids) {
  bool spoilt = false;
  for (auto& [id, stream] : captures().streams) {
    if (forbids(stream)) spoilt = stream.capture->is_spoilt = true;
  }
  require(!spoilt, error);
}

/// The default stream would wait for a captured one that blocks it.
void check_default_stream(cudaStream_t stream) {
  if (is_default(stream))
    spoil_where(cudaErrorStreamCaptureImplicit, std::mem_fn(&Captured::blocks_default_stream));
}

void begin(cudaStream_t stream, Graph* into, llvm::ArrayRef<GraphNode*> dependencies,
           cudaStreamCaptureMode mode) {
  require(!is_default(stream), cudaErrorStreamCaptureUnsupported);
  require(unsigned(mode) <= cudaStreamCaptureModeRelaxed);
  const std::scoped_lock lock(captures().mutex);
  require(!find(stream), cudaErrorIllegalState);
  enter(stream, {std::make_shared<Capture>(into ? into : new Graph, !into, ++captures().last_id,
                                           settings_of(stream).id, mode),
                 dependencies.vec()});
}

bool is_joined(const Captured& origin) {
  llvm::SetVector<GraphNode*> reached(llvm::from_range, origin.frontier);
  for (size_t index = 0; index < reached.size(); ++index)
    reached.insert_range(reached[index]->dependencies);
  return llvm::all_of(origin.capture->added,
                      [&](GraphNode* node) { return reached.contains(node); });
}

void end(cudaStream_t stream, cudaGraph_t* result) {
  const std::scoped_lock lock(captures().mutex);
  if (result) *result = nullptr;
  const Captured* origin = find(stream);
  require(origin != nullptr, cudaErrorIllegalState);
  const std::shared_ptr<Capture> capture = origin->capture;
  require(capture->origin == settings_of(stream).id, cudaErrorStreamCaptureUnmatched);
  const cudaError_t status = capture->is_spoilt   ? cudaErrorStreamCaptureInvalidated
                             : is_joined(*origin) ? cudaSuccess
                                                  : cudaErrorStreamCaptureUnjoined;
  capture->has_ended = true;
  std::erase_if(captures().streams,
                [&](const auto& entry) { return entry.second.capture == capture; });
  captures().any = !captures().streams.empty();
  if (status != cudaSuccess && capture->owns_graph) delete capture->graph;
  require(status == cudaSuccess, status);
  if (result) *result = reinterpret_cast<cudaGraph_t>(capture->graph);
}

void describe(cudaStream_t stream, cudaStreamCaptureStatus* status,
              unsigned long long* id = nullptr, cudaGraph_t* graph = nullptr,
              const cudaGraphNode_t** dependencies = nullptr,
              const cudaGraphEdgeData** edges = nullptr, size_t* count = nullptr) {
  const std::scoped_lock lock(captures().mutex);
  const Captured* captured = find(stream);
  give(status, !captured                      ? cudaStreamCaptureStatusNone
               : captured->capture->is_spoilt ? cudaStreamCaptureStatusInvalidated
                                              : cudaStreamCaptureStatusActive);
  if (!captured) return;
  static thread_local std::vector<cudaGraphEdgeData> plain_edges;
  plain_edges.resize(captured->frontier.size());
  if (id) *id = captured->capture->id;
  if (graph) *graph = reinterpret_cast<cudaGraph_t>(captured->capture->graph);
  if (dependencies)
    *dependencies = reinterpret_cast<const cudaGraphNode_t*>(captured->frontier.data());
  if (edges) *edges = plain_edges.data();
  if (count) *count = captured->frontier.size();
}

void extend(std::vector<GraphNode*>& frontier, llvm::ArrayRef<GraphNode*> more) {
  for (GraphNode* node : more) {
    if (!llvm::is_contained(frontier, node)) frontier.push_back(node);
  }
}

}  // namespace

Ticket enqueue(cudaStream_t stream, Work work) {
  if (captures().any) {
    const std::scoped_lock lock(captures().mutex);
    check_default_stream(stream);
    if (Captured* captured = find(stream)) {
      Capture& capture = *captured->capture;
      require(!capture.is_spoilt, cudaErrorStreamCaptureInvalidated);
      capture.added.push_back(&capture.graph->add(std::move(work), captured->frontier));
      captured->frontier = {capture.added.back()};
      return {};
    }
  }
  return submit(stream, std::move(work.run), work.may_wait);
}

std::optional<CapturePoint> capture_point(cudaStream_t stream) {
  if (!captures().any) return std::nullopt;
  const std::scoped_lock lock(captures().mutex);
  const CapturePoint* point = find(stream);
  return point ? std::optional(*point) : std::nullopt;
}

void join_capture(cudaStream_t stream, const CapturePoint& point) {
  const std::scoped_lock lock(captures().mutex);
  require(!point.capture->has_ended);
  check_default_stream(stream);
  require(!is_default(stream), cudaErrorStreamCaptureImplicit);
  Captured* captured = find(stream);
  if (!captured) captured = &enter(stream, point);
  require(captured->capture == point.capture, cudaErrorStreamCaptureMerge);
  extend(captured->frontier, point.frontier);
}

void forbid_if_captured(cudaStream_t stream) {
  if (!captures().any) return;
  const std::scoped_lock lock(captures().mutex);
  check_default_stream(stream);
  const Captured* captured = find(stream);
  spoil_where(cudaErrorStreamCaptureUnsupported,
              [&](const Captured& other) { return &other == captured; });
}

void forbid_during_capture(bool unless_relaxed) {
  if (!captures().any || (unless_relaxed && threads_mode == cudaStreamCaptureModeRelaxed)) return;
  const std::scoped_lock lock(captures().mutex);
  spoil_where(cudaErrorStreamCaptureUnsupported, [&](const Captured& stream) {
    const Capture& capture = *stream.capture;
    if (!unless_relaxed) return true;
    if (capture.thread == std::this_thread::get_id())
      return capture.mode != cudaStreamCaptureModeRelaxed;
    return capture.mode == cudaStreamCaptureModeGlobal && threads_mode == capture.mode;
  });
}

void add_capture_functions(Functions& functions) {
  CUVEE_DEFINE(cudaStreamBeginCapture,
               [](auto stream, auto mode) { begin(stream, nullptr, {}, mode); });
  CUVEE_DEFINE(cudaStreamBeginCaptureToGraph,
               [](auto stream, auto graph, auto* dependencies, auto*, size_t count, auto mode) {
                 begin(stream, &graph_at(graph), nodes_at(dependencies, count), mode);
               });
  CUVEE_DEFINE(cudaStreamEndCapture, [](auto... arguments) { end(arguments...); });
  CUVEE_DEFINE(cudaStreamIsCapturing, [](auto... arguments) { describe(arguments...); });
  CUVEE_DEFINE(cudaStreamGetCaptureInfo, [](auto... arguments) { describe(arguments...); });
  CUVEE_DEFINE(cudaStreamUpdateCaptureDependencies,
               [](auto stream, auto* dependencies, auto*, size_t count, unsigned flags) {
                 const std::vector<GraphNode*> nodes = nodes_at(dependencies, count);
                 const std::scoped_lock lock(captures().mutex);
                 Captured* captured = find(stream);
                 require(captured != nullptr, cudaErrorIllegalState);
                 if (flags == cudaStreamSetCaptureDependencies) captured->frontier.clear();
                 extend(captured->frontier, nodes);
               });
  CUVEE_DEFINE_QUERY(cudaThreadExchangeStreamCaptureMode, [](cudaStreamCaptureMode* mode) {
    require(mode != nullptr);
    std::swap(*mode, threads_mode);
  });
}

}  // namespace cuvee::cpu
