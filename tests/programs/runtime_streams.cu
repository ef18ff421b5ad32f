// Streams, events, host functions and host threads.
#include <chrono>
#include <thread>

#include "check.cuh"

using namespace std::chrono_literals;

constexpr int count = 256;

// The digits of the result record the order of the launches.
__global__ void append(int* values, int digit) {
  values[global_index()] = values[global_index()] * 10 + digit;
}

static void launch(int* values, int digit, cudaStream_t stream) {
  append<<<2, count / 2, 0, stream>>>(values, digit);
}

struct Stream {
  explicit Stream(unsigned flags = cudaStreamNonBlocking) {
    CHECK_OK(cudaStreamCreateWithFlags(&handle, flags));
  }
  ~Stream() { CHECK_OK(cudaStreamDestroy(handle)); }
  operator cudaStream_t() const { return handle; }
  cudaStream_t handle;
};

struct Event {
  explicit Event(unsigned flags = cudaEventDefault) {
    CHECK_OK(cudaEventCreateWithFlags(&handle, flags));
  }
  ~Event() { CHECK_OK(cudaEventDestroy(handle)); }
  operator cudaEvent_t() const { return handle; }
  cudaEvent_t handle;
};

// Holds up a stream until it is opened. It gives way after a while, to fail rather than hang.
class Gate {
 public:
  explicit Gate(cudaStream_t stream) : stream_(stream) {
    // Loading a kernel may wait for the whole device, so it has to happen first.
    Buffer<int> scratch(count);
    launch(scratch, 0, stream);
    CHECK_OK(cudaDeviceSynchronize());
  }
  ~Gate() {
    open();
    CHECK_OK(cudaDeviceSynchronize());
    CHECK(!gave_way_);
  }
  void close() { CHECK_OK(cudaLaunchHostFunc(stream_, wait, this)); }
  void open() { is_open_ = true; }

 private:
  static void wait(void* data) {
    Gate& gate = *static_cast<Gate*>(data);
    for (int k = 0; k < 10000 && !gate.is_open_; ++k) std::this_thread::sleep_for(1ms);
    gate.gave_way_ = !gate.is_open_;
  }

  cudaStream_t stream_;
  std::atomic<bool> is_open_ = false, gave_way_ = false;
};

// Keeps a stream busy for long enough that work which fails to wait for it overtakes it.
static void delay(cudaStream_t stream) {
  CHECK_OK(cudaLaunchHostFunc(stream, [](void*) { std::this_thread::sleep_for(20ms); }, nullptr));
}

TEST(work_in_a_stream_is_ordered) {
  Stream own;
  for (cudaStream_t stream : {own.handle, cudaStream_t{}, cudaStreamLegacy, cudaStreamPerThread}) {
    Buffer<int> first(count, 9), second(count);
    CHECK_OK(cudaMemsetAsync(first, 0, first.bytes(), stream));
    for (int digit = 1; digit <= 4; ++digit) launch(first, digit, stream);
    CHECK_OK(cudaMemcpyAsync(second, first, first.bytes(), cudaMemcpyDeviceToDevice, stream));
    launch(second, 5, stream);
    CHECK_OK(cudaStreamSynchronize(stream));
    CHECK_OK(cudaStreamQuery(stream));
    CHECK_EACH(second, 12345);
  }
}

TEST(held_stream_is_not_ready) {
  Stream stream;
  Event before, after;
  Buffer<int> values(count);
  Gate gate(stream);
  CHECK_OK(cudaEventRecord(before, stream));
  gate.close();
  launch(values, 1, stream);
  CHECK_OK(cudaEventRecord(after, stream));
  float milliseconds;
  CHECK_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
  CHECK_EQ(cudaEventQuery(after), cudaErrorNotReady);
  // Not being ready is no error.
  CHECK_OK(cudaGetLastError());
  CHECK_EQ(cudaEventElapsedTime(&milliseconds, before, after), cudaErrorNotReady);
  cudaGetLastError();
  gate.open();
  CHECK_OK(cudaEventSynchronize(after));
  CHECK_OK(cudaEventQuery(after));
  CHECK_EACH(values, 1);
}

TEST(other_streams_pass_a_held_one) {
  Stream held, other;
  Buffer<int> values(count);
  Gate gate(held);
  gate.close();
  launch(values, 3, held);
  launch(values, 1, other);
  CHECK_OK(cudaStreamSynchronize(other));
  launch(values, 2, nullptr);
  CHECK_EACH(values, 12);
  gate.open();
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_EACH(values, 123);
}

TEST(default_stream_orders_blocking_streams) {
  Stream first(cudaStreamDefault), second(cudaStreamDefault);
  Buffer<int> values(count);
  delay(first);
  launch(values, 1, first);
  launch(values, 2, nullptr);
  delay(nullptr);
  launch(values, 3, nullptr);
  launch(values, 4, second);
  CHECK_EACH(values, 1234);
}

TEST(stream_waits_for_an_event) {
  Stream first, second, idle;
  Event event(cudaEventDisableTiming);
  Buffer<int> values(count);
  Gate gate(first);
  gate.close();
  launch(values, 1, first);
  CHECK_OK(cudaEventRecord(event, first));
  CHECK_OK(cudaStreamWaitEvent(second, event));
  // The wait is for the recording that was current when it was made.
  CHECK_OK(cudaEventRecord(event, idle));
  launch(values, 2, second);
  std::this_thread::sleep_for(10ms);
  CHECK_EQ(cudaStreamQuery(second), cudaErrorNotReady);
  gate.open();
  CHECK_OK(cudaStreamSynchronize(second));
  CHECK_EACH(values, 12);
}

TEST(inputs_are_captured_by_the_call) {
  Stream stream;
  Buffer<int> values(count);
  std::vector<int> pageable(count, 4);
  delay(stream);
  CHECK_OK(cudaMemcpyAsync(values, pageable.data(), values.bytes(), cudaMemcpyDefault, stream));
  pageable.assign(count, 0);
  int* pointer = values;
  int digit = 2;
  void* arguments[] = {&pointer, &digit};
  delay(stream);
  CHECK_OK(cudaLaunchKernel(append, 2, count / 2, arguments, 0, stream));
  digit = 9;
  CHECK_OK(cudaStreamSynchronize(stream));
  CHECK_EACH(values, 42);
}

TEST(destroyed_stream_finishes_its_work) {
  Buffer<int> values(count);
  {
    Stream stream;
    Event event;
    delay(stream);
    launch(values, 7, stream);
    CHECK_OK(cudaEventRecord(event, stream));
  }
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_EACH(values, 7);
}

TEST(elapsed_time) {
  Stream stream;
  Event start, stop(cudaEventBlockingSync), untimed(cudaEventDisableTiming), unrecorded;
  CHECK_OK(cudaEventRecord(start, stream));
  CHECK_OK(cudaEventSynchronize(start));
  delay(stream);
  CHECK_OK(cudaEventRecord(untimed, stream));
  CHECK_OK(cudaEventRecord(stop, stream));
  CHECK_OK(cudaEventSynchronize(stop));
  float milliseconds = 0;
  CHECK_OK(cudaEventElapsedTime(&milliseconds, start, stop));
  CHECK(milliseconds > 15 && milliseconds < 10000);
  CHECK_ERROR(cudaEventElapsedTime(&milliseconds, start, untimed), cudaErrorInvalidResourceHandle);
  CHECK_ERROR(cudaEventElapsedTime(&milliseconds, unrecorded, stop),
              cudaErrorInvalidResourceHandle);
}

TEST(unrecorded_event_is_complete) {
  Event event;
  CHECK_OK(cudaEventQuery(event));
  CHECK_OK(cudaEventSynchronize(event));
  CHECK_OK(cudaStreamWaitEvent(nullptr, event));
}

TEST(callbacks_run_between_kernels) {
  struct State {
    int* values;
    cudaStream_t stream;
    cudaError_t status;
  } state{nullptr, nullptr, cudaErrorUnknown};
  Stream stream;
  CHECK_OK(cudaMallocHost(&state.values, count * sizeof(int)));
  std::memset(state.values, 0, count * sizeof(int));
  const auto callback = [](cudaStream_t stream, cudaError_t status, void* data) {
    State& state = *static_cast<State*>(data);
    state = {state.values, stream, status};
    state.values[0] += 5;
  };
  const auto host_function = [](void* data) { *static_cast<int*>(data) *= 2; };
  launch(state.values, 1, stream);
  CHECK_OK(cudaStreamAddCallback(stream, callback, &state, 0));
  launch(state.values, 2, stream);
  CHECK_OK(cudaLaunchHostFunc(stream, host_function, state.values));
  CHECK_OK(cudaStreamSynchronize(stream));
  CHECK_EQ(state.values[0], 124);
  CHECK_EQ(state.stream, stream.handle);
  CHECK_OK(state.status);
  CHECK_OK(cudaFreeHost(state.values));
}

TEST(flags_and_priorities) {
  int least = 1, greatest = 1;
  CHECK_OK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  CHECK(greatest <= least);
  for (int requested : {least, greatest, greatest - 100}) {
    cudaStream_t stream;
    CHECK_OK(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, requested));
    int priority = 1;
    unsigned flags = 0;
    CHECK_OK(cudaStreamGetPriority(stream, &priority));
    CHECK_OK(cudaStreamGetFlags(stream, &flags));
    CHECK_EQ(priority, requested < greatest ? greatest : requested);
    CHECK_EQ(flags, cudaStreamNonBlocking);
    CHECK_OK(cudaStreamDestroy(stream));
  }
  cudaStream_t stream;
  cudaEvent_t event;
  CHECK_ERROR(cudaStreamCreateWithFlags(&stream, 0x7700), cudaErrorInvalidValue);
  CHECK_ERROR(cudaEventCreateWithFlags(&event, 0x7700), cudaErrorInvalidValue);
}

// Launched nowhere else, so that the threads race to compile or load it.
__global__ void add_reversed(int* values, int addend) {
  __shared__ int copy[count];
  copy[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = copy[count - 1 - threadIdx.x] + addend;
}

TEST(several_host_threads) {
  std::vector<std::thread> threads;
  for (int number = 0; number < 6; ++number) {
    // NOLINTNEXTLINE(performance-inefficient-vector-operation): there are only a few.
    threads.emplace_back([number] {
      Stream own;
      const cudaStream_t streams[] = {own, nullptr, cudaStreamPerThread};
      const cudaStream_t stream = streams[number % 3];
      for (int round = 0; round < 10; ++round) {
        Buffer<int> values(tabulate<int>(count, [](int i) { return i; }));
        for (int k = 0; k < 5; ++k) add_reversed<<<1, count, 0, stream>>>(values, number);
        CHECK_OK(cudaStreamSynchronize(stream));
        CHECK_EACH(values, count - 1 - i + 5 * number);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}
