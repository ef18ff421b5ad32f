// classic_kernels.cuh in OpenCL C. The driver defines the constants of common/shapes.h.

// ---- Streaming

kernel void saxpy(float scale, global const float* x, global const float* y, global float* out,
                  int n) {
  int i = get_global_id(0);
  if (i < n) out[i] = scale * x[i] + y[i];
}

// ---- Stencil: a 5x5 convolution with clamped edges

kernel void blur(global const float* image, global const float* weights, global float* out,
                 int side) {
  int x = get_global_id(0);
  int y = get_global_id(1);
  if (x >= side || y >= side) return;
  float sum = 0;
  for (int dy = -blur_radius; dy <= blur_radius; ++dy) {
    for (int dx = -blur_radius; dx <= blur_radius; ++dx) {
      int row = min(max(y + dy, 0), side - 1);
      int column = min(max(x + dx, 0), side - 1);
      float weight = weights[(dy + blur_radius) * (2 * blur_radius + 1) + dx + blur_radius];
      sum += weight * image[row * side + column];
    }
  }
  out[y * side + x] = sum;
}

// ---- Tiled matrix product; n is a multiple of the tile

kernel void matmul(global const float* a, global const float* b, global float* out, int n) {
  local float a_tile[matmul_tile][matmul_tile];
  local float b_tile[matmul_tile][matmul_tile];
  int x = get_local_id(0), y = get_local_id(1);
  int row = get_group_id(1) * matmul_tile + y;
  int column = get_group_id(0) * matmul_tile + x;
  float sum = 0;
  for (int start = 0; start < n; start += matmul_tile) {
    a_tile[y][x] = a[row * n + start + x];
    b_tile[y][x] = b[(start + y) * n + column];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < matmul_tile; ++k) sum += a_tile[y][k] * b_tile[k][x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  out[row * n + column] = sum;
}

// ---- Reduction: a grid-stride loop, a tree in local memory, then one atomic a group

static void atomic_add_float(volatile global float* total, float value) {
  int seen;
  do {
    seen = as_int(*total);
  } while (atomic_cmpxchg((volatile global int*)total, seen, as_int(as_float(seen) + value)) !=
           seen);
}

kernel void reduction(global const float* values, global float* total, int n) {
  local float partial[block_size];
  int thread = get_local_id(0);
  float sum = 0;
  for (int i = get_global_id(0); i < n; i += get_global_size(0)) sum += values[i];
  partial[thread] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int offset = block_size / 2; offset > 0; offset /= 2) {
    if (thread < offset) partial[thread] += partial[thread + offset];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (thread == 0) atomic_add_float(total, partial[0]);
}

// ---- Inclusive scan: scan each block, scan the blocks' totals, add them back

kernel void scan_blocks(global const int* values, global int* out, global int* totals, int n) {
  local int sums[block_size];
  int thread = get_local_id(0);
  int i = get_global_id(0);
  sums[thread] = i < n ? values[i] : 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int offset = 1; offset < block_size; offset *= 2) {
    int earlier = thread >= offset ? sums[thread - offset] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    sums[thread] += earlier;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (i < n) out[i] = sums[thread];
  if (thread == block_size - 1) totals[get_group_id(0)] = sums[thread];
}

kernel void scan_add(global int* out, global const int* totals, int n) {
  int i = get_global_id(0);
  if (get_group_id(0) > 0 && i < n) out[i] += totals[get_group_id(0) - 1];
}

// ---- Histogram of bytes, private to each block

kernel void histogram(global const uchar* bytes, global int* bins, int n) {
  local int counts[bin_count];
  for (int bin = get_local_id(0); bin < bin_count; bin += get_local_size(0)) counts[bin] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = get_global_id(0); i < n; i += get_global_size(0)) {
    atomic_add(&counts[bytes[i]], 1);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int bin = get_local_id(0); bin < bin_count; bin += get_local_size(0)) {
    atomic_add(&bins[bin], counts[bin]);
  }
}

// ---- N-body: one velocity step; a body is (x, y, z, mass)

kernel void nbody(global const float4* bodies, global const float4* velocity, global float4* next,
                  float step, int n) {
  int i = get_global_id(0);
  if (i >= n) return;
  float4 self = bodies[i];
  float3 pull = (float3)(0, 0, 0);
  for (int j = 0; j < n; ++j) {
    float4 other = bodies[j];
    float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
    float inverse = 1.0f / sqrt(dx * dx + dy * dy + dz * dz + 0.01f);
    float strength = other.w * inverse * inverse * inverse;
    pull.x += dx * strength;
    pull.y += dy * strength;
    pull.z += dz * strength;
  }
  float4 v = velocity[i];
  next[i] = (float4)(v.x + step * pull.x, v.y + step * pull.y, v.z + step * pull.z, v.w);
}

// ---- Divergent loop

kernel void mandelbrot(global int* counts, int side, int limit) {
  int column = get_global_id(0);
  int row = get_global_id(1);
  if (column >= side || row >= side) return;
  float real = -2.0f + 3.0f * column / side, imaginary = -1.5f + 3.0f * row / side;
  float x = 0, y = 0;
  int count = 0;
  while (count < limit && x * x + y * y <= 4.0f) {
    float next_x = x * x - y * y + real;
    y = 2.0f * x * y + imaginary;
    x = next_x;
    ++count;
  }
  counts[row * side + column] = count;
}

// ---- Sparse matrix (CSR) times vector, a thread for each row

kernel void sparse_product(global const int* starts, global const int* columns,
                           global const float* values, global const float* x, global float* out,
                           int rows) {
  int row = get_global_id(0);
  if (row >= rows) return;
  float sum = 0;
  for (int k = starts[row]; k < starts[row + 1]; ++k) sum += values[k] * x[columns[k]];
  out[row] = sum;
}

// ---- Transpose through a padded tile; side is a multiple of the tile

kernel void transpose(global const float* matrix, global float* out, int side) {
  local float tile[transpose_tile][transpose_tile + 1];
  int x = get_group_id(0) * transpose_tile + get_local_id(0);
  int y = get_group_id(1) * transpose_tile + get_local_id(1);
  for (int j = 0; j < transpose_tile; j += transpose_rows) {
    tile[get_local_id(1) + j][get_local_id(0)] = matrix[(y + j) * side + x];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  x = get_group_id(1) * transpose_tile + get_local_id(0);
  y = get_group_id(0) * transpose_tile + get_local_id(1);
  for (int j = 0; j < transpose_tile; j += transpose_rows) {
    out[(y + j) * side + x] = tile[get_local_id(0)][get_local_id(1) + j];
  }
}

// ---- Bitonic sort of a power of two of keys, a thread for each key

// One step of merging runs of `length`, for a stride that crosses blocks.
kernel void sort_step(global int* keys, int length, int stride) {
  int i = get_global_id(0);
  int partner = i ^ stride;
  if (partner > i) {
    int low = keys[i], high = keys[partner];
    bool ascending = (i & length) == 0;
    if ((low > high) == ascending) {
      keys[i] = high;
      keys[partner] = low;
    }
  }
}

// The steps that stay inside a block, for runs of `first_length` to `last_length`.
kernel void sort_blocks(global const int* keys, global int* out, int first_length,
                        int last_length) {
  local int tile[block_size];
  int thread = get_local_id(0);
  int i = get_global_id(0);
  tile[thread] = keys[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int length = first_length; length <= last_length; length *= 2) {
    bool ascending = (i & length) == 0;
    for (int stride = min(length, block_size) / 2; stride > 0; stride /= 2) {
      int partner = thread ^ stride;
      if (partner > thread) {
        int low = tile[thread], high = tile[partner];
        if ((low > high) == ascending) {
          tile[thread] = high;
          tile[partner] = low;
        }
      }
      barrier(CLK_LOCAL_MEM_FENCE);
    }
  }
  out[i] = tile[thread];
}

// ---- Transcendental: a Box-Muller normal sample, then a damped wave of it

kernel void transcendental(global const float* u, global const float* v, global float* out, int n) {
  int i = get_global_id(0);
  if (i >= n) return;
  float normal = sqrt(-2.0f * log(u[i])) * cos(6.2831853f * v[i]);
  out[i] = exp(-0.5f * normal * normal) * sin(3.0f * normal) + pow(u[i], v[i]);
}
