#include "embedding/devices.hpp"

#include "embedding/embedding.hpp"

namespace cuvee::embedding {

Device& device(bool on_gpu) {
  if (on_gpu) {
    static Device& gpu = *open_device("gpu").release();
    return gpu;
  }
  static Device& cpu = *open_device("cpu").release();
  return cpu;
}

bool prefers_gpu() {
  static const bool is_gpu = open_device("")->is_gpu();
  return is_gpu;
}

void* runtime_function(bool on_gpu, const std::string& name) {
  return device(on_gpu).runtime_function(name);
}

void order_streams(cudaStream_t earlier, cudaStream_t later) {
  Device& gpu = device(true);
  cudaEvent_t event = nullptr;
  CUVEE_CALL(gpu, cudaEventCreateWithFlags, &event, cudaEventDisableTiming);
  CUVEE_CALL(gpu, cudaEventRecord, event, earlier);
  CUVEE_CALL(gpu, cudaStreamWaitEvent, later, event, 0);
  CUVEE_CALL(gpu, cudaEventDestroy, event);
}

void wait_for_gpu_stream(cudaStream_t stream) {
  CUVEE_CALL(device(true), cudaStreamSynchronize, stream);
}

UseGpu::UseGpu(int number) {
  if (number < 0) return;
  const int current = device(true).current();
  if (current == number) return;
  CUVEE_CALL(device(true), cudaSetDevice, number);
  previous_ = current;
}

UseGpu::~UseGpu() {
  if (previous_ >= 0) CUVEE_RUNTIME_FUNCTION(device(true), cudaSetDevice)(previous_);
}

}  // namespace cuvee::embedding
