// Streams, events and host callbacks.
#include <chrono>
#include <map>

#include "device/cpu/api/api.hpp"
#include "device/cpu/api/graphs.hpp"
#include "device/cpu/api/scheduler.hpp"
#include "device/cpu/print.hpp"

namespace cuvee::cpu {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int highest_priority = -5;

struct Event {
  unsigned flags = 0;
  Ticket reached;
  std::shared_ptr<Clock::time_point> time;  // Null until it is recorded.
  std::optional<CapturePoint> captured;
};

class Events {
 public:
  cudaEvent_t create(unsigned flags) {
    require((flags & ~(cudaEventBlockingSync | cudaEventDisableTiming | cudaEventInterprocess)) ==
            0);
    const std::scoped_lock lock(mutex_);
    auto* handle = std::bit_cast<cudaEvent_t>(++last_id_ << 4);
    events_[handle].flags = flags;
    return handle;
  }

  void destroy(cudaEvent_t handle) {
    const std::scoped_lock lock(mutex_);
    events_.erase(find(handle));
  }

  Event get(cudaEvent_t handle) {
    const std::scoped_lock lock(mutex_);
    return find(handle)->second;
  }

  void record(cudaEvent_t handle, cudaStream_t stream) {
    Event event = get(handle);
    event.captured = capture_point(stream);
    if (!event.captured) {
      event.time = std::make_shared<Clock::time_point>();
      event.reached = enqueue(stream, {.run = [time = event.time] { *time = Clock::now(); }});
    }
    const std::scoped_lock lock(mutex_);
    find(handle)->second = std::move(event);
  }

 private:
  std::map<cudaEvent_t, Event>::iterator find(cudaEvent_t handle) {
    const auto found = events_.find(handle);
    require(found != events_.end(), cudaErrorInvalidResourceHandle);
    return found;
  }

  std::mutex mutex_;
  std::map<cudaEvent_t, Event> events_;
  uintptr_t last_id_ = 0;
};

Events& events() {
  static Events& instance = *new Events;
  return instance;
}

cudaError_t elapsed_time(float* milliseconds, cudaEvent_t first, cudaEvent_t second) {
  const Event start = events().get(first);
  const Event end = events().get(second);
  require(start.time && end.time && !((start.flags | end.flags) & cudaEventDisableTiming),
          cudaErrorInvalidResourceHandle);
  if (!is_done(start.reached) || !is_done(end.reached)) return cudaErrorNotReady;
  give(milliseconds, std::chrono::duration<float, std::milli>(*end.time - *start.time).count());
  return cudaSuccess;
}

void make_stream(cudaStream_t* stream, unsigned flags, int priority) {
  require(stream && flags <= cudaStreamNonBlocking);
  *stream = create_stream(flags, std::clamp(priority, highest_priority, 0));
}

Work call_on_host(const std::function<void()>& function) {
  return {.run =
              [function] {
                flush_kernel_output();
                function();
              },
          .may_wait = true};
}

Ticket ticket_of(cudaEvent_t handle) {
  const Event event = events().get(handle);
  require(!event.captured, cudaErrorCapturedEvent);
  return event.reached;
}

void add_event_functions(Functions& functions) {
  CUVEE_DEFINE(cudaEventCreate, [](auto* event) { give(event, events().create(0)); });
  CUVEE_DEFINE(cudaEventCreateWithFlags,
               [](auto* event, unsigned flags) { give(event, events().create(flags)); });
  CUVEE_DEFINE(cudaEventDestroy, [](auto event) { events().destroy(event); });
  CUVEE_DEFINE(cudaEventRecord, [](auto... arguments) { record_event(arguments...); });
  CUVEE_DEFINE(cudaEventRecordWithFlags, [](auto... arguments) { record_event(arguments...); });
  CUVEE_DEFINE(cudaEventSynchronize, [](auto event) { wait_for(ticket_of(event)); });
  CUVEE_DEFINE(cudaEventQuery, [](auto event) {
    return is_done(ticket_of(event)) ? cudaSuccess : cudaErrorNotReady;
  });
  CUVEE_DEFINE(cudaEventElapsedTime, [](auto... arguments) { return elapsed_time(arguments...); });
  CUVEE_DEFINE(cudaStreamWaitEvent, [](auto... arguments) { wait_for_event(arguments...); });
}

}  // namespace

Work host_work(cudaHostFn_t function, void* data) {
  require(function != nullptr);
  Work work = call_on_host([=] {
    if (sticky_error == cudaSuccess) function(data);
  });
  work.parameters = {.type = cudaGraphNodeTypeHost, .host = {function, data}};
  return work;
}

void record_event(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  if (flags != cudaEventRecordExternal || !capture_point(stream))
    return events().record(event, stream);
  enqueue(stream, {{.type = cudaGraphNodeTypeEventRecord, .eventRecord = {event}}});
}

void wait_for_event(cudaStream_t stream, cudaEvent_t handle, unsigned flags) {
  const Event event = events().get(handle);
  if (!capture_point(stream) && (!event.captured || flags == cudaEventWaitExternal)) {
    submit(stream, [] {}, false, event.reached);
  } else if (flags == cudaEventWaitExternal) {
    enqueue(stream, {{.type = cudaGraphNodeTypeWaitEvent, .eventWait = {handle}}});
  } else if (event.captured) {
    join_capture(stream, *event.captured);
  } else {
    require(!event.time, cudaErrorStreamCaptureIsolation);
  }
}

void add_stream_functions(Functions& functions) {
  add_event_functions(functions);
  CUVEE_DEFINE(cudaStreamCreate, [](auto* stream) { make_stream(stream, 0, 0); });
  CUVEE_DEFINE(cudaStreamCreateWithFlags,
               [](auto* stream, unsigned flags) { make_stream(stream, flags, 0); });
  CUVEE_DEFINE(cudaStreamCreateWithPriority, [](auto... arguments) { make_stream(arguments...); });
  CUVEE_DEFINE(cudaStreamDestroy, [](auto stream) { destroy_stream(stream); });
  CUVEE_DEFINE(cudaStreamSynchronize, [](auto stream) {
    forbid_if_captured(stream);
    wait_for_stream(stream);
  });
  CUVEE_DEFINE(cudaStreamQuery, [](auto stream) {
    forbid_if_captured(stream);
    return is_idle(stream) ? cudaSuccess : cudaErrorNotReady;
  });
  CUVEE_DEFINE(cudaStreamGetFlags,
               [](auto stream, auto* flags) { give(flags, settings_of(stream).flags); });
  CUVEE_DEFINE(cudaStreamGetPriority,
               [](auto stream, int* priority) { give(priority, settings_of(stream).priority); });
  CUVEE_DEFINE(cudaStreamGetId, [](auto stream, auto* id) { give(id, settings_of(stream).id); });
  CUVEE_DEFINE(cudaStreamGetDevice, [](auto stream, int* device) {
    settings_of(stream);
    give(device, 0);
  });
  // All of a stream's attributes are hints for speed.
  CUVEE_DEFINE(cudaStreamSetAttribute, [](auto stream, auto, const auto* value) {
    settings_of(stream);
    require(value != nullptr);
  });
  CUVEE_DEFINE(cudaDeviceGetStreamPriorityRange, [](int* least, int* greatest) {
    if (least) *least = 0;
    if (greatest) *greatest = highest_priority;
  });
  CUVEE_DEFINE(cudaLaunchHostFunc, [](auto stream, cudaHostFn_t function, void* data) {
    enqueue(stream, host_work(function, data));
  });
  CUVEE_DEFINE(cudaStreamAddCallback,
               [](auto stream, cudaStreamCallback_t callback, void* data, unsigned flags) {
                 require(callback && flags == 0);
                 forbid_if_captured(stream);
                 enqueue(stream, call_on_host([=] { callback(stream, sticky_error, data); }));
               });
}

}  // namespace cuvee::cpu
