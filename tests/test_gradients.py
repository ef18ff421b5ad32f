"""`cuvee show gradient`, and the derivatives of seeded random kernels."""

import random

import pytest

REPORTED = """\
__global__ void add(float* out, const float* in) {
  int i = threadIdx.x + blockIdx.x * blockDim.x;
  out[i] += in[i];
}
__global__ void gather(float* out, const float* in, const int* where) {
  int i = threadIdx.x + blockIdx.x * blockDim.x;
  out[i] = in[where[i]];
}
__global__ void iterate(float* out, const float* in) {
  int i = threadIdx.x + blockIdx.x * blockDim.x;
  float x = in[i];
  while (x < 100) x = x * x + 1;
  out[i] = x;
}
__global__ void bits(float* out, const float* in) {
  out[0] = __int_as_float(__float_as_int(in[0]) >> 1);
}
__global__ void sample(float* out, cudaTextureObject_t image, const float2* at) {
  out[threadIdx.x] = tex2D<float>(image, at[threadIdx.x].x, at[threadIdx.x].y);
}
"""


def report(cuvee, kernel):
    return cuvee.output("show", "gradient", cuvee.write("kernels.cu", REPORTED), kernel)


def notes_on(text, line):
    """What a report says under one line of the source."""
    heading = f"kernels.cu:{line}: {REPORTED.splitlines()[line - 1].strip()}\n"
    assert heading in text
    return text.split(heading)[1].split("kernels.cu:")[0]


def test_report_of_an_elementwise_kernel(cuvee):
    text = report(cuvee, "add")
    assert "recomputed" in notes_on(text, 2)
    assert "It saves nothing." in text
    assert "It uses no atomic." in text


def test_report_says_where_an_atomic_is_used(cuvee):
    text = report(cuvee, "gather")
    assert "atomic: " in notes_on(text, 7)
    assert "It saves nothing." in text
    assert "It uses no atomic." not in text


def test_report_says_what_a_loop_saves(cuvee):
    text = report(cuvee, "iterate")
    assert "saved: " in notes_on(text, 12)
    assert "It saves nothing." not in text


def test_report_of_a_texture_lookup(cuvee):
    assert "atomic: the address depends on data" in notes_on(report(cuvee, "sample"), 19)


@pytest.mark.parametrize(("kernel", "message"), [("bits", "kernels.cu:16:"), ("absent", "absent")])
def test_report_that_cannot_be_made(cuvee, kernel, message):
    assert message in cuvee.error("show", "gradient", cuvee.write("kernels.cu", REPORTED), kernel)


PRELUDE = r"""#include <cmath>
#include <cstdio>
#include <cuvee/grad.hpp>
#include <random>

// Each thread owns `slots` elements of `a` and of `b`. Nothing writes `in` or reads `sums`.
constexpr int slots = 3, blocks = 2, most = 64, size = slots * blocks * most;
#define PARAMETERS double *a, double *b, const double *in, double *sums, double scale, int count

// Keeps values, and so slopes, moderate.
__device__ double squash(double x) { return x / (1 + x * x / 4); }

bool passes(const char* name, void (*kernel)(PARAMETERS), int threads, bool aliased) {
  std::mt19937 source(threads);
  double* arrays[9];
  for (double*& array : arrays) {
    double values[size];
    for (double& value : values) value = source() / 0x1p31 - 1;
    cudaMalloc(&array, sizeof values);
    cudaMemcpy(array, values, sizeof values, cudaMemcpyDefault);
  }
  const auto pair = [&](int i) { return cuvee::wrt(arrays[i], arrays[i + 4]); };
  const cuvee::GradientCheck found =
      cuvee::check_gradient(kernel, {blocks, threads}, pair(0), pair(aliased ? 0 : 1), pair(2),
                            pair(3), cuvee::wrt(0.7, arrays[8]), 3);
  for (double* array : arrays) cudaFree(array);
  const double unit = 1 + std::abs(found.tangent);
  if (std::abs(found.backward - found.tangent) < 1e-10 * unit &&
      std::abs(found.finite_difference - found.tangent) < 1e-5 * unit && found.tangent != 0) {
    return true;
  }
  std::printf("%s on %d threads, aliased %d: backward %.12g, tangent %.12g, differences %.12g\n",
              name, threads, aliased, found.backward, found.tangent, found.finite_difference);
  return false;
}
"""

OPENING = """\
__shared__ double tile[most];
const int rank = threadIdx.x, id = blockIdx.x * blockDim.x + rank, total = blocks * blockDim.x;
double v0 = in[id], v1 = a[id], v2 = scale, local[3] = {v0, 0.5, v1};
// Decisions on this depend on data, yet a finite difference is most unlikely to change them.
const int key = int(in[total + id] * 4 + 4);
tile[rank] = v1;
__syncthreads();"""


class Generator:
    """Writes the body of one race-free kernel."""

    def __init__(self, source):
        self.pick = source.choice
        self.source = source
        self.counters = []
        self.names = 0

    def integer(self):
        return f"({self.pick(['rank', 'id', 'key', 'count'])} + {self.pick(['1', *self.counters])})"

    def place(self):
        """Something that only this thread touches."""
        slot = self.pick(["0", "1", f"{self.integer()} % slots"])
        element = f"{self.pick('ab')}[{slot} * total + id]"
        return self.pick(["v0", "v1", "v2", element, element, f"local[{self.integer()} % 3]"])

    def value(self, depth=2):
        if depth == 0:
            index = self.pick(["id", "id + 1", "rank", "count", f"{self.integer()} * 7 % size"])
            shared = f"tile[{self.integer()} % blockDim.x]"
            return self.pick([self.place(), self.place(), self.place(), f"in[{index}]", shared])
        left, right = self.value(depth - 1), self.value(self.source.randrange(depth))
        return self.pick(
            [
                f"({left} + {right})",
                f"({left} - scale * {right})",
                f"{left} * {right}",
                f"{left} * {right}",
                f"sin({left})",
                f"({self.condition()} ? {left} : {right})",
            ]
        )

    def condition(self):
        threshold = f"{self.pick(['v0', 'v1', 'v2'])} > 0.{self.source.randrange(11, 49)}3"
        return self.pick([f"{self.integer()} % 3 == 0", f"{self.integer()} % 2", threshold])

    def loop(self, depth, together):
        self.names += 1
        counter = f"i{self.names}"
        limit = self.pick(["count", "2"] if together else ["count", "key % 4", "rank % 3"])
        self.counters.append(counter)
        body = self.block(depth - 1, together)
        if not together and self.source.random() < 0.6:
            jump = f"if ({self.condition()}) {self.pick(['break', 'continue'])};"
            body.insert(self.source.randrange(len(body) + 1), jump)
        self.counters.pop()
        head = f"for (int {counter} = 0; {counter} < {limit}; ++{counter})"
        return "\n".join([head + " {", *body, "}"])

    def exchange(self):
        """A statement that all threads of a block must reach."""
        shuffle = self.pick(["xor", "up", "down"])
        if self.source.random() < 0.4:
            return f"v{self.pick('012')} = __shfl_{shuffle}_sync(~0u, {self.value(1)}, 3);"
        read = f"const double next = squash({self.value()}); __syncthreads();"
        write = f"tile[rank] {self.pick(['=', '+=', '*='])} next; __syncthreads();"
        return f"{{\n{read}\n{write}\n}}"

    def statement(self, depth, together):
        kind = self.source.random()
        if depth > 0 and kind < 0.25:
            return self.loop(depth, together and self.source.random() < 0.5)
        if depth > 0 and kind < 0.4:
            sides = ["\n".join(self.block(depth - 1, False)) for _ in range(2)]
            return f"if ({self.condition()}) {{\n{sides[0]}\n}} else {{\n{sides[1]}\n}}"
        if together and kind < 0.65:
            return self.exchange()
        if kind > 0.9:
            return f"atomicAdd(&sums[{self.integer()} % 5], {self.value(1)});"
        return f"{self.place()} {self.pick(['=', '=', '+=', '*='])} squash({self.value()});"

    def block(self, depth, together):
        return [self.statement(depth, together) for _ in range(self.source.randint(1, 3))]

    def body(self):
        lines = [OPENING, *self.block(2, True), *self.block(2, True)]
        lines += [f"if ({self.condition()}) return;", *self.block(1, False)]
        return "\n".join([*lines, "b[id] += v0 * v1 + v2 * local[key % 3];"])


def random_program(seed, count):
    source = random.Random(seed)
    kernels, checks = [], []
    for name in (f"kernel{number}" for number in range(count)):
        kernels.append(f"__global__ void {name}(PARAMETERS) {{\n{Generator(source).body()}\n}}")
        threads, aliased = source.choice([32, 64]), source.choice(["false", "true"])
        checks.append(f'failures += !passes("{name}", {name}, {threads}, {aliased});')
    ending = ['std::printf("%d failures\\n", failures);', "}", ""]
    return "\n".join([PRELUDE, *kernels, "int main() {", "int failures = 0;", *checks, *ending])


@pytest.mark.parametrize("seed", range(2))
def test_random_kernels(on_device, seed):
    assert on_device.run(random_program(seed, 3)) == "0 failures\n"
