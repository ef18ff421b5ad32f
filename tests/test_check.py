"""`cuvee run --check` finds each kind of fault, says where it is, and leaves correct code alone."""

import random
import re
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"

# Kernels, each with its launch and what its report must say. The fault is on the line marked "!".
FAULTS = {
    "global_write": (
        "data[blockIdx.x * 64 + tid + 1] = 1; //!",
        "<<<4, 64>>>",
        "out-of-bounds write of 4 bytes of global memory",
        "block (3, 0, 0), thread (63, 0, 0)",
        "just past the end of an allocation of 1024 bytes of device memory, made at {allocation}",
    ),
    "global_read_before": (
        "data[tid] = fresh[tid - 3]; //!",
        "<<<1, 64>>>",
        "out-of-bounds read of 4 bytes of global memory",
        "12 bytes before the start of",
    ),
    "far_away": ("data[tid + (1LL << 36)] = 1; //!", "<<<1, 1>>>", "out-of-bounds write"),
    "rows": (
        "data[threadIdx.y * 100 + tid] = 1; //!",
        "<<<1, dim3(10, 4)>>>",
        "thread (0, 3, 0)",
    ),
    "variable": ("table[tid] = 1; //!", "<<<1, 9>>>", "the variable 'table' of 32 bytes"),
    "shared_into_neighbour": (
        """__shared__ int first[32], second[32];
        second[tid] = 0;
        first[tid + 1] = 1; //!
        __syncthreads();
        data[tid] = first[tid] + second[tid];""",
        "<<<1, 32>>>",
        "out-of-bounds write of 4 bytes of shared memory",
        "the shared variable 'first' of 128 bytes",
    ),
    "dynamic_shared": (
        "extern __shared__ int tile[];\ntile[tid] = 1; //!",
        "<<<1, 32, 32>>>",
        "thread (8, 0, 0)",
        "dynamic shared variable 'tile' of 32 bytes",
    ),
    "local": (
        "int own[4] = {};\nfor (int i = 0; i <= 4; ++i) own[i] = i; //!\ndata[0] = own[data[1]];",
        "<<<1, 1>>>",
        "out-of-bounds write of 4 bytes of local memory",
    ),
    "local_in_callee": (
        "int own[4] = {};\ndata[tid] = [](int* p, int i) { return p[i]; }(own, tid); //!",
        "<<<1, 8>>>",
        "out-of-bounds read of 4 bytes of local memory",
        "thread (4, 0, 0)",
    ),
    "misaligned_global": (
        "*reinterpret_cast<float4*>(fresh) = *reinterpret_cast<float4*>(data + 1); //!",
        "<<<1, 1>>>",
        "misaligned read of 16 bytes of global memory",
    ),
    "misaligned_shared": (
        "__shared__ char bytes[64];\n*reinterpret_cast<int*>(bytes + 2) = 1; //!",
        "<<<1, 1>>>",
        "misaligned write of 4 bytes of shared memory",
    ),
    "misaligned_local": (
        "alignas(4) char own[16] = {};\n*data = *reinterpret_cast<int*>(own + tid + 1); //!",
        "<<<1, 1>>>",
        "misaligned read of 4 bytes of local memory",
    ),
    "use_after_free": (
        "data[tid] = freed[tid]; //!",
        "<<<1, 32>>>",
        "use after free by a read",
        "and freed at a.cu:",
    ),
    "heap_after_free": (
        "int* own = new int[4];\ndelete[] own;\nown[0] = 1; //!",
        "<<<1, 1>>>",
        "use after free by a write",
    ),
    "heap_overrun": (
        "int* own = new int[4];\nown[data[0] + 4] = 1; //!\ndelete[] own;",
        "<<<1, 1>>>",
        "16 bytes of the kernels' heap",
    ),
    "host_pointer": ("on_host[tid] = 1; //!", "<<<1, 1>>>", "it may be host memory"),
    "uninitialised_global": (
        "if (tid < 31) fresh[tid] = 1;\n__syncthreads();\ndata[tid] = fresh[tid]; //!",
        "<<<1, 32>>>",
        "read of 4 bytes of uninitialised global memory",
        "thread (31, 0, 0)",
    ),
    "uninitialised_sum": ("atomicAdd(fresh, 1); //!", "<<<1, 32>>>", "uninitialised global"),
    "uninitialised_shared": (
        """__shared__ int tile[64];
        if (blockIdx.x == 0 || tid < 40) tile[tid] = 1;
        __syncthreads();
        data[blockIdx.x * 64 + tid] = tile[63 - tid]; //!""",
        "<<<2, 64>>>",
        "uninitialised shared memory",
        "block (1, 0, 0)",
    ),
    "uninitialised_tail_of_sum": (
        """__shared__ int sums[64];
        if (tid < 50) sums[tid] = 1;
        for (int distance = 32; distance > 0; distance /= 2) {
          __syncthreads();
          if (tid < distance) sums[tid] += sums[tid + distance]; //!
        }
        if (tid == 0) *data = sums[0];""",
        "<<<1, 64>>>",
        "uninitialised shared memory",
        "thread (18, 0, 0)",
    ),
    "one_chosen_thread": ("if (tid == 21) data[256] = 1; //!", "<<<1, 64>>>", "thread (21, 0, 0)"),
    "uninitialised_local": (
        "int sum;\nfor (int i = 0; i < 4; ++i) sum += data[i]; //!\n*fresh = sum;",
        "<<<1, 1>>>",
        "uninitialised local memory",
    ),
    "uninitialised_element": (
        "int own[4];\nown[0] = own[1] = 1;\ndata[tid] = own[tid]; //!",
        "<<<1, 3>>>",
        "thread (2, 0, 0)",
    ),
    "missing_barrier": (
        "__shared__ int tile[64];\ntile[tid] = tid; //?\ndata[tid] = tile[63 - tid]; //?",
        "<<<1, 64>>>",
        "race in shared memory",
    ),
    "missing_second_barrier": (
        """__shared__ int tile[64];
        for (int round = 0; round < 2; ++round) {
          tile[tid] = tid + round; //?
          __syncthreads();
          data[tid] += tile[63 - tid]; //?
        }""",
        "<<<1, 64>>>",
        "race in shared memory",
    ),
    "race_in_a_late_block": (
        """__shared__ int tile[64];
        tile[tid] = tid; //?
        int place = tid;
        if (blockIdx.x == 90) place = 63 - tid;
        if (tile[place] < 0) *data = 1; //?""",
        "<<<100, 64>>>",
        "race in shared memory",
        "block (90, 0, 0)",
    ),
    "race_in_warp": (
        "__shared__ int tile[32];\ntile[tid] = tid; //?\ndata[tid] = tile[tid ^ 1]; //?",
        "<<<1, 32>>>",
        "race in shared memory",
    ),
    "race_past_syncwarp": (
        """__shared__ int tile[64];
        tile[tid] = tid; //?
        __syncwarp();
        data[tid] = tile[tid ^ 32]; //?""",
        "<<<1, 64>>>",
        "race in shared memory",
    ),
    "unordered_zeroing": (
        "__shared__ int sum;\nif (tid == 0) sum = 0; //?\natomicAdd(&sum, 1); //?",
        "<<<1, 64>>>",
        "race in shared memory",
    ),
    "lost_update": ("*data += 1; //!", "<<<1, 32>>>", "race in global memory"),
    "race_between_blocks": (
        "data[tid] = blockIdx.x + 1; //!",
        "<<<2, 32>>>",
        "race in global memory",
        "block (0, 0, 0)",
        "block (1, 0, 0)",
    ),
    "barrier_is_not_for_the_grid": (
        """data[blockIdx.x] = 1; //?
        __syncthreads();
        fresh[blockIdx.x] = data[blockIdx.x ^ 1]; //?""",
        "<<<2, 1>>>",
        "race in global memory",
    ),
    "skipped_barrier": (
        "if (tid < 16) __syncthreads(); //!\ndata[tid] = 1;",
        "<<<1, 64>>>",
        "divergent barrier",
        "thread (16, 0, 0) goes past it",
    ),
    "barrier_last_in_branch": (
        "if (tid < 32) {\ndata[tid] = 1;\n__syncthreads(); //!\n}",
        "<<<1, 64>>>",
        "divergent barrier",
    ),
    "different_barriers": (
        "if (tid % 2) __syncthreads(); //?\nelse __syncthreads(); //?",
        "<<<1, 64>>>",
        "divergent barrier",
    ),
    "uneven_loop": (
        "for (int i = tid; i < 100; i += 64) __syncthreads(); //!",
        "<<<1, 64>>>",
        "divergent barrier",
    ),
}

HOST_FAULTS = {
    "read": ('printf("%d", data[2]); //!', "host read of device memory", "at byte 8 of"),
    "write_after_launch": ("fine<<<1, 1>>>(data);\ndata[0] = 1; //!", "host write of device"),
    "memcpy": ("memcpy(on_host, data, 256 * count); //!", "host read of device memory"),
    "copy_too_long": (
        "cudaMemcpy(data + 1, on_host, 1024, cudaMemcpyHostToDevice); //!",
        "out-of-bounds copy or fill of 1024 bytes",
    ),
    "copy_after_free": ("cudaMemset(freed, 0, 4); //!", "use after free"),
    "double_free": ("cudaFree(freed); //!", "double free"),
}

KERNEL = "__global__ void {}(int* data, int* fresh, int* freed, int* on_host) {{\n{}\n}}\n"
SET_UP = """
int main(int count, char** words) {
  int *data, *fresh, *freed, *on_host = new int[1024]();
  cudaMalloc(&data, 1024); // allocation
  cudaMalloc(&fresh, 1024);
  cudaMalloc(&freed, 1024);
  cudaMemset(data, 0, 1024);
  cudaMemset(freed, 0, 1024);
  cudaFree(freed);
"""


def program_with_faults():
    """One program for all cases, so that it is compiled once."""
    text = "__device__ int table[8];\n__global__ void fine(int* data) { *data = 1; }\n"
    for name, (body, *_) in FAULTS.items():
        body = re.sub(r"//([!?])", rf"//\1{name}.", body)
        text += KERNEL.format(name, "const int tid = threadIdx.x;\n" + body)
    text += SET_UP
    for name, (_, launch, *_) in FAULTS.items():
        text += f'if (!strcmp(words[1], "{name}")) {name}{launch}(data, fresh, freed, on_host);\n'
    for name, (body, *_) in HOST_FAULTS.items():
        text += f'if (!strcmp(words[1], "{name}")) {{\n{body.replace("//!", f"//!{name}.")}\n}}\n'
    return text + 'cudaDeviceSynchronize();\nputs("finished");\n}\n'


def places_of(pattern, text):
    lines = enumerate(text.splitlines(), 1)
    return [f"a.cu:{number}" for number, line in lines if re.search(pattern, line)]


@pytest.mark.parametrize("name", [*FAULTS, *HOST_FAULTS])
def test_fault_is_reported(cuvee, tmp_path_factory, name):
    text = program_with_faults()
    # The cache goes by the folder.
    cuvee.folder = tmp_path_factory.getbasetemp() / "faults"
    result = cuvee("run", "--check", cuvee.write("a.cu", text), "--", name)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    for place in places_of(rf"//[!?]{name}\.", text):
        assert re.search(rf"{place}\b", result.stderr), result.stderr
    phrases = (
        [f"the kernel '{name}(", *FAULTS[name][2:]] if name in FAULTS else HOST_FAULTS[name][1:]
    )
    for phrase in phrases:
        assert phrase.format(allocation=places_of("// allocation", text)[0]) in result.stderr


@pytest.mark.parametrize(
    "name", ["harmless_idioms", "atomics", "cooperative_groups", "shared_memory", "warp_operations"]
)
def test_correct_programs_raise_no_alarm(cuvee, name):
    assert "cases passed" in cuvee.output("run", "--check", PROGRAMS / f"{name}.cu")


@pytest.mark.parametrize("seed", range(3))
def test_race_is_reported_exactly_when_accesses_collide(cuvee, seed):
    """Threads each read one place and write another, from tables, with one step between."""
    source = """
        __global__ void move(int* data, const int* from, const int* to, int step) {
          const int i = blockIdx.x * blockDim.x + threadIdx.x;
          const int value = data[from[i]];
          if (step == 1) __syncwarp();
          if (step == 2) __syncthreads();
          data[to[i]] = value + 1000 * (i + 1);
        }
        int main() {
          int *data, *places, step;
          cudaMalloc(&data, 2048);
          cudaMemset(data, 0, 2048);
          cudaMallocManaged(&places, 1024);
          scanf("%d", &step);
          for (int i = 0; i < 256; ++i) scanf("%d", places + i);
          move<<<2, 64>>>(data, places, places + 128, step);
        }
    """
    name = cuvee.write("a.cu", source)
    generator = random.Random(seed)
    for _ in range(12):
        step = generator.randrange(3)
        writes = generator.sample(range(128), 128) if generator.random() < 0.5 else [*range(128)]
        reads = [place if generator.random() < 0.5 else place + 128 for place in writes]
        reader = generator.randrange(128)
        writer = reader ^ generator.choice([0, 1, 17, 32, 64])
        reads[reader] = writes[writer]
        group = [1, 32, 64][step]
        numbers = " ".join(map(str, [step, *reads, *writes]))
        result = cuvee("run", "--check", name, stdin=numbers)
        assert ("race in global" in result.stderr) == (reader // group != writer // group)
        assert result.returncode == (reader // group != writer // group)


def test_checking_in_the_interpreter_keeps_the_session(cuvee):
    cells = """
        int* data; cudaMalloc(&data, 64); cudaMemset(data, 0, 64);
        __global__ void add(int* p) { p[threadIdx.x] += 1; }
        add<<<1, 17>>>(data);
        %check add<<<1, 16>>>(data);
        %check
        add<<<1, 18>>>(data + 16);
        data[0] = 5;
        %check off
        data[0]
    """
    result = cuvee("repl", stdin=cells)
    assert result.stdout == "2\n"
    assert result.stderr.count("out-of-bounds") == 1
    assert "cell 2:1: error: out-of-bounds read of 4 bytes" in result.stderr
    assert "host write of device memory" in result.stderr


def test_check_needs_the_cpu(cuvee):
    name = cuvee.write("a.cu", "int main() {}")
    assert "CPU device" in cuvee.error("run", "--check", "--device", "gpu", name)
    assert cuvee("run", "--check", name, CUVEE_DEVICE="gpu").returncode == 0
