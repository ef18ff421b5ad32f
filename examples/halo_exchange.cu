// Heat spreads over a plate whose rows are divided among MPI ranks. After each step, neighbouring
// ranks exchange their outermost rows.
//
//   mpirun -n 4 cuvee run examples/halo_exchange.cu -lmpi
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <vector>

constexpr int size = 256;
constexpr int steps = 200;

/// Both arrays have a halo row above and below the `rows` that this rank owns.
__global__ void diffuse(float* next, const float* now, int rows) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y + 1;
  if (x < 1 || x >= size - 1 || y > rows) return;
  const int i = y * size + x;
  next[i] = 0.25f * (now[i - 1] + now[i + 1] + now[i - size] + now[i + size]);
}

/// Sends one row and receives another, by way of the host so that any MPI will do.
void shift(const float* sent, int to, float* received, int from) {
  std::vector<float> row(size);
  cudaMemcpy(row.data(), sent, size * sizeof(float), cudaMemcpyDeviceToHost);
  MPI_Sendrecv_replace(row.data(), size, MPI_FLOAT, to, 0, from, 0, MPI_COMM_WORLD,
                       MPI_STATUS_IGNORE);
  if (from != MPI_PROC_NULL)
    cudaMemcpy(received, row.data(), size * sizeof(float), cudaMemcpyHostToDevice);
}

int main(int count, char** words) {
  MPI_Init(&count, &words);
  int rank = 0, ranks = 0, devices = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  cudaGetDeviceCount(&devices);
  cudaSetDevice(rank % devices);

  const int first = size * rank / ranks;
  const int rows = size * (rank + 1) / ranks - first;
  const int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int below = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;

  // A hot square in the middle; the edges stay cold.
  std::vector<float> plate((rows + 2) * size);
  for (int y = std::max(first, size / 4); y < std::min(first + rows, size * 3 / 4); ++y)
    std::fill_n(&plate[(y - first + 1) * size + size / 4], size / 2, 1.f);
  const size_t bytes = plate.size() * sizeof(float);
  float *now = nullptr, *next = nullptr;
  for (float** array : {&now, &next}) {
    cudaMalloc(array, bytes);
    cudaMemcpy(*array, plate.data(), bytes, cudaMemcpyHostToDevice);
  }

  for (int step = 0; step < steps; ++step) {
    shift(now + size, above, now + (rows + 1) * size, below);
    shift(now + rows * size, below, now, above);
    diffuse<<<dim3(size / 32, (rows + 7) / 8), dim3(32, 8)>>>(next, now, rows);
    std::swap(now, next);
  }

  if (cudaMemcpy(plate.data(), now, bytes, cudaMemcpyDeviceToHost) != cudaSuccess)
    MPI_Abort(MPI_COMM_WORLD, 1);
  double own = 0, total = 0;
  for (int i = size; i < (rows + 1) * size; ++i) own += double(plate[i]) * plate[i];
  MPI_Reduce(&own, &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) std::printf("%d ranks, sum of squares %.3f\n", ranks, total);
  MPI_Finalize();
}
