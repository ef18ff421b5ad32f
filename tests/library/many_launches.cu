// Prints the bytes of the heap and of the device that each round of work leaves behind.
#include <malloc.h>

#include <cstdio>
#include <cuvee/grad.hpp>
#include <string>

__global__ void scale(float* out, const float* in, int count) {
  if (threadIdx.x < count) out[threadIdx.x] = 2 * in[threadIdx.x];
}

void work(int rounds) {
  for (int round = 0; round < rounds; ++round) {
    float* memory = nullptr;
    cudaStream_t stream = nullptr;
    cudaEvent_t event = nullptr;
    cudaStreamCreate(&stream);
    cudaEventCreate(&event);
    cudaMallocAsync(&memory, 1024, stream);
    scale<<<1, 32, 0, stream>>>(memory, memory + 32, round);
    cudaEventRecord(event, stream);
    cuvee::backward(scale, {1, 32}, cuvee::wrt(memory, memory + 64),
                    cuvee::wrt(memory + 32, memory + 96), round);
    {
      cuvee::Tape tape;
      tape.record([&] { scale<<<1, 32>>>(memory, memory + 32, round); });
      tape.backward(memory);
    }
    cudaFree(memory);
    cudaEventDestroy(event);
    cudaStreamDestroy(stream);
  }
}

long heap_bytes() {
  const struct mallinfo heap = mallinfo();
  return long(heap.uordblks) + heap.hblkhd;
}

long free_device_bytes() {
  size_t free = 0, total = 0;
  cudaMemGetInfo(&free, &total);
  return long(free);
}

int main(int, char** words) {
  const int rounds = std::stoi(words[1]);
  work(200);
  const long heap = heap_bytes(), device = free_device_bytes();
  work(rounds);
  // The least that malloc gives is 32 bytes, and caches account for less than half of that.
  std::printf("%ld %ld\n", std::max(heap_bytes() - heap, 0L) / rounds / 16 * 16,
              (device - free_device_bytes()) / rounds);
  return cudaDeviceSynchronize();
}
