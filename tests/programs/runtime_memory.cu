// The runtime's memory: every way to allocate, copy and fill it.
#include <cstdlib>

#include "check.cuh"

constexpr int count = 1000;
constexpr size_t bytes = count * sizeof(int);

__global__ void increment(int* values) { ++values[global_index()]; }

static void fill(int* values) {
  for (int i = 0; i < count; ++i) values[i] = i;
}

static std::vector<int> contents(const int* values) { return {values, values + count}; }

static cudaPointerAttributes attributes_of(const void* pointer) {
  cudaPointerAttributes attributes{};
  CHECK_OK(cudaPointerGetAttributes(&attributes, pointer));
  return attributes;
}

TEST(allocations_are_aligned) {
  for (size_t size : {1, 100, 4097, 3 << 20}) {
    Buffer<char> buffer(size);
    CHECK_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % 256, 0);
  }
}

TEST(empty_requests) {
  void* pointer = nullptr;
  CHECK_OK(cudaMalloc(&pointer, 0));
  CHECK_OK(cudaMemcpy(pointer, pointer, 0, cudaMemcpyDeviceToDevice));
  CHECK_OK(cudaFree(pointer));
  CHECK_OK(cudaFree(nullptr));
  CHECK_OK(cudaFreeHost(nullptr));
}

TEST(bad_requests) {
  void* pointer = nullptr;
  int on_host = 0;
  Buffer<int> buffer(count);
  CHECK_ERROR(cudaMalloc(&pointer, size_t{1} << 50), cudaErrorMemoryAllocation);
  CHECK_ERROR(cudaMalloc(nullptr, 4), cudaErrorInvalidValue);
  CHECK_ERROR(cudaFree(&on_host), cudaErrorInvalidValue);
  CHECK_ERROR(cudaFreeHost(&on_host), cudaErrorInvalidValue);
  CHECK_ERROR(cudaMemcpy(nullptr, &on_host, 4, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
  CHECK_ERROR(cudaMemcpy(buffer, &on_host, 4, static_cast<cudaMemcpyKind>(7)),
              cudaErrorInvalidMemcpyDirection);
  CHECK_OK(cudaMalloc(&pointer, 4));
  CHECK_OK(cudaFree(pointer));
  CHECK_ERROR(cudaFree(pointer), cudaErrorInvalidValue);
}

TEST(ranges_past_the_end_of_an_allocation) {
  Buffer<char> buffer(4 << 20);
  std::vector<char> host(8 << 20);
  CHECK_ERROR(cudaMemcpy(buffer, host.data(), host.size(), cudaMemcpyHostToDevice),
              cudaErrorInvalidValue);
  CHECK_ERROR(cudaMemset(buffer, 0, host.size()), cudaErrorInvalidValue);
}

TEST(copies_in_every_direction) {
  const auto in = random_values(count);
  for (bool inferred : {false, true}) {
    const auto kind = [&](cudaMemcpyKind stated) { return inferred ? cudaMemcpyDefault : stated; };
    Buffer<int> first(count), second(count + 3);
    std::vector<int> back(count), again(count);
    CHECK_OK(cudaMemcpy(first, in.data(), bytes, kind(cudaMemcpyHostToDevice)));
    CHECK_OK(cudaMemcpy(second + 3, first, bytes, kind(cudaMemcpyDeviceToDevice)));
    CHECK_OK(cudaMemcpy(back.data(), second + 3, bytes, kind(cudaMemcpyDeviceToHost)));
    CHECK_OK(cudaMemcpy(again.data(), back.data(), bytes, kind(cudaMemcpyHostToHost)));
    CHECK_EACH(again, in[i]);
  }
}

TEST(memset_writes_bytes) {
  Buffer<uint8_t> buffer(100, 1);
  CHECK_OK(cudaMemset(buffer + 3, 0x1ab, 50));
  CHECK_OK(cudaMemsetAsync(buffer + 40, 7, 21));
  CHECK_EACH(buffer, i < 3 || i > 60 ? 1 : i < 40 ? 0xab : 7);
}

__global__ void add_row_number(char* base, size_t pitch) {
  reinterpret_cast<int*>(base + blockIdx.x * pitch)[threadIdx.x] += 1000 * blockIdx.x;
}

TEST(pitched_memory) {
  const int width = 37, height = 11;
  const size_t row = width * sizeof(int);
  char* base = nullptr;
  size_t pitch = 0;
  CHECK_OK(cudaMallocPitch(&base, &pitch, row, height));
  CHECK(pitch >= row && pitch % 32 == 0);
  const auto in = random_values(width * height);
  CHECK_OK(cudaMemcpy2D(base, pitch, in.data(), row, row, height, cudaMemcpyHostToDevice));
  CHECK_OK(cudaMemset2D(base + 2 * pitch, pitch, 0, 5 * sizeof(int), 3));
  add_row_number<<<height, width>>>(base, pitch);
  std::vector<int> padded(40 * height, -1);
  CHECK_OK(cudaMemcpy2DAsync(padded.data(), 160, base, pitch, row, height, cudaMemcpyDeviceToHost));
  CHECK_OK(cudaDeviceSynchronize());
  const auto expected = [&](int x, int y) {
    return x >= width ? -1 : 1000 * y + (x < 5 && y >= 2 && y < 5 ? 0 : in[y * width + x]);
  };
  CHECK_EACH(padded, expected(i % 40, i / 40));
  CHECK_ERROR(cudaMemcpy2D(base, pitch, in.data(), row - 4, row, 2, cudaMemcpyHostToDevice),
              cudaErrorInvalidPitchValue);
  CHECK_OK(cudaFree(base));
}

TEST(three_dimensional_copies) {
  const cudaExtent extent = make_cudaExtent(20, 6, 5);
  cudaPitchedPtr volume{};
  CHECK_OK(cudaMalloc3D(&volume, extent));
  CHECK(volume.pitch >= 20 && volume.xsize == 20 && volume.ysize == 6);
  CHECK_OK(cudaMemset3D(volume, 255, extent));

  auto in = random_values<uint8_t>(10 * 4 * 3, 255);
  cudaMemcpy3DParms upload{};
  upload.srcPtr = make_cudaPitchedPtr(in.data(), 10, 10, 4);
  upload.srcPos = make_cudaPos(1, 1, 1);
  upload.dstPtr = volume;
  upload.dstPos = make_cudaPos(5, 2, 3);
  upload.extent = make_cudaExtent(7, 3, 2);
  upload.kind = cudaMemcpyHostToDevice;
  CHECK_OK(cudaMemcpy3D(&upload));

  std::vector<uint8_t> out(20 * 6 * 5);
  cudaMemcpy3DParms download{};
  download.srcPtr = volume;
  download.dstPtr = make_cudaPitchedPtr(out.data(), 20, 20, 6);
  download.extent = extent;
  download.kind = cudaMemcpyDeviceToHost;
  CHECK_OK(cudaMemcpy3DAsync(&download));
  CHECK_OK(cudaDeviceSynchronize());
  const auto expected = [&](unsigned x, unsigned y, unsigned z) {
    return x < 7 && y < 3 && z < 2 ? in[(z + 1) * 40 + (y + 1) * 10 + x + 1] : 255;
  };
  CHECK_EACH(out, expected(i % 20 - 5, i / 20 % 6 - 2, i / 120 - 3));
  CHECK_OK(cudaFree(volume.ptr));
}

TEST(pinned_memory) {
  int* pinned = nullptr;
  CHECK_OK(cudaMallocHost(&pinned, bytes));
  CHECK_EQ(attributes_of(pinned + 5).type, cudaMemoryTypeHost);
  CHECK_EQ(attributes_of(pinned + 5).hostPointer, pinned + 5);
  fill(pinned);
  Buffer<int> buffer(count);
  CHECK_OK(cudaMemcpyAsync(buffer, pinned, bytes, cudaMemcpyHostToDevice));
  increment<<<10, 100>>>(buffer);
  CHECK_OK(cudaMemcpyAsync(pinned, buffer, bytes, cudaMemcpyDeviceToHost));
  // With unified addressing, kernels reach pinned memory directly.
  increment<<<10, 100>>>(pinned);
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_EACH(contents(pinned), i + 2);
  CHECK_OK(cudaFreeHost(pinned));
}

static void increment_through_mapping(int* host) {
  int* mapped = nullptr;
  CHECK_OK(cudaHostGetDevicePointer(&mapped, host, 0));
  fill(host);
  increment<<<10, 100>>>(mapped);
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_EACH(contents(host), i + 1);
}

TEST(mapped_memory) {
  int* host = nullptr;
  CHECK_OK(cudaHostAlloc(&host, bytes, cudaHostAllocMapped | cudaHostAllocPortable));
  unsigned flags = 0;
  CHECK_OK(cudaHostGetFlags(&flags, host));
  CHECK(flags & cudaHostAllocMapped);
  increment_through_mapping(host);
  CHECK_OK(cudaFreeHost(host));
}

TEST(registered_memory) {
  int* host = static_cast<int*>(std::aligned_alloc(4096, 4096));
  CHECK_EQ(attributes_of(host).type, cudaMemoryTypeUnregistered);
  CHECK_OK(cudaHostRegister(host, 4096, cudaHostRegisterMapped));
  CHECK_EQ(attributes_of(host).type, cudaMemoryTypeHost);
  CHECK_ERROR(cudaHostRegister(host, 4096, 0), cudaErrorHostMemoryAlreadyRegistered);
  increment_through_mapping(host);
  CHECK_OK(cudaHostUnregister(host));
  CHECK_ERROR(cudaHostUnregister(host), cudaErrorHostMemoryNotRegistered);
  std::free(host);
}

TEST(managed_memory) {
  int* managed = nullptr;
  CHECK_OK(cudaMallocManaged(&managed, bytes));
  const cudaPointerAttributes attributes = attributes_of(managed + 1);
  CHECK_EQ(attributes.type, cudaMemoryTypeManaged);
  CHECK_EQ(attributes.hostPointer, managed + 1);
  CHECK_EQ(attributes.devicePointer, managed + 1);
  fill(managed);
  increment<<<10, 100>>>(managed);
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_EACH(contents(managed), i + 1);

  int concurrent = 0;
  CHECK_OK(cudaDeviceGetAttribute(&concurrent, cudaDevAttrConcurrentManagedAccess, 0));
  if (concurrent) {
    const cudaMemLocation device{cudaMemLocationTypeDevice, 0};
    CHECK_OK(cudaMemAdvise(managed, bytes, cudaMemAdviseSetPreferredLocation, device));
    CHECK_OK(cudaMemPrefetchAsync(managed, bytes, device, 0));
  }
  increment<<<10, 100>>>(managed);
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_EACH(contents(managed), i + 2);
  CHECK_OK(cudaFree(managed));
}

TEST(stream_ordered_memory) {
  cudaStream_t stream;
  CHECK_OK(cudaStreamCreate(&stream));
  Buffer<int> out(4 * count);
  for (int round = 0; round < 4; ++round) {
    int* scratch = nullptr;
    CHECK_OK(cudaMallocAsync(&scratch, bytes, stream));
    CHECK_OK(cudaMemsetAsync(scratch, round, bytes, stream));
    increment<<<10, 100, 0, stream>>>(scratch);
    CHECK_OK(cudaMemcpyAsync(out + round * count, scratch, bytes, cudaMemcpyDefault, stream));
    CHECK_OK(cudaFreeAsync(scratch, stream));
  }
  CHECK_OK(cudaStreamSynchronize(stream));
  CHECK_EACH(out, i / count * 0x01010101 + 1);
  CHECK_OK(cudaStreamDestroy(stream));
}

TEST(default_memory_pool) {
  cudaMemPool_t pool;
  CHECK_OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  uint64_t threshold = 1 << 26, read_back = 0;
  CHECK_OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  CHECK_OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &read_back));
  CHECK_EQ(read_back, threshold);
}

TEST(attributes_of_device_memory) {
  Buffer<int> buffer(count);
  const cudaPointerAttributes attributes = attributes_of(buffer + 7);
  CHECK_EQ(attributes.type, cudaMemoryTypeDevice);
  CHECK_EQ(attributes.device, 0);
  CHECK_EQ(attributes.devicePointer, buffer + 7);
  CHECK_EQ(attributes.hostPointer, nullptr);
}

TEST(free_and_total_memory) {
  size_t available = 0, total = 0;
  CHECK_OK(cudaMemGetInfo(&available, &total));
  CHECK(available > 0 && available <= total);
}
