// Inline PTX, which the CPU device reads for itself, against plain C++.
#include <algorithm>
#include <bit>
#include <cmath>

#include "check.cuh"

constexpr int count = 256;

template <typename Function>
__global__ void apply(const uint32_t* in, uint32_t* out, Function function) {
  const int i = global_index();
  out[i] = function(in[i], in[count + i], in[2 * count + i]);
}

template <typename Device, typename Host>
void compare(Device device, Host host) {
  auto in =
      tabulate<uint32_t>(3 * count, [](int i) { return scramble(i) >> (i % 5 ? 0 : i % 32); });
  in[0] = in[count + 1] = 0;
  in[2] = in[count + 2] = ~0u;
  in[3] = 1u << 31;
  Buffer<uint32_t> input(in), out(count);
  apply<<<2, count / 2>>>(input, out, device);
  CHECK_EACH(out, host(in[i], in[count + i], in[2 * count + i]));
}

// Checks PTX that makes %0 from %1, %2 and %3 against an expression of a, b and c.
#define CHECK_PTX(text, ...)                                                                      \
  check::context = text;                                                                          \
  compare(                                                                                        \
      [] __device__(uint32_t a, uint32_t b, uint32_t c) {                                         \
        uint32_t result;                                                                          \
        asm(text : "=r"(result) : "r"(a), "r"(b), "r"(c));                                        \
        return result;                                                                            \
      },                                                                                          \
      []([[maybe_unused]] uint32_t a, [[maybe_unused]] uint32_t b, [[maybe_unused]] uint32_t c) { \
        return static_cast<uint32_t>(__VA_ARGS__);                                                \
      })

uint64_t wide(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }
int64_t sign(uint32_t value) { return static_cast<int32_t>(value); }

TEST(integer_arithmetic) {
  CHECK_PTX("add.sat.s32 %0, %1, %2;",
            std::clamp<int64_t>(sign(a) + sign(b), INT32_MIN, INT32_MAX));
  CHECK_PTX("mad.hi.s32 %0, %1, %2, %3;", (sign(a) * sign(b) >> 32) + c);
  CHECK_PTX("mul24.lo.u32 %0, %1, %2;", (a & 0xffffff) * (b & 0xffffff));
  CHECK_PTX("min.s32 %0, %1, -0x10;", std::min<int64_t>(sign(a), -16));
  CHECK_PTX("{ .reg .u64 t; .reg .u32 low; mul.wide.u32 t, %1, %2; mov.b64 {low, %0}, t; }",
            uint64_t{a} * b >> 32);
  CHECK_PTX("dp4a.u32.u32 %0, %1, %2, %3;",
            c + sum_over(0, 4, [&](int k) { return (a >> 8 * k & 255) * (b >> 8 * k & 255); }));
  CHECK_PTX("vabsdiff4.u32.u32.u32.add %0, %1, %2, %3;",
            c + sum_over(0, 4, [&](int k) {
              return std::abs(int(a >> 8 * k & 255) - int(b >> 8 * k & 255));
            }));
}

TEST(carries_pass_between_statements) {
  compare(
      [] __device__(uint32_t a, uint32_t b, uint32_t c) {
        uint32_t low, high;
        asm volatile("sub.cc.u32 %0, %1, %2;" : "=r"(low) : "r"(a), "r"(b));
        asm volatile("subc.u32 %0, %1, 1;" : "=r"(high) : "r"(c));
        asm("add.cc.u32 %0, %0, %2; addc.u32 %1, %1, 0;" : "+r"(low), "+r"(high) : "r"(c));
        return low ^ high;
      },
      [](uint32_t a, uint32_t b, uint32_t c) {
        const uint64_t result = wide(c, a) - wide(1, b) + c;
        return uint32_t(result ^ result >> 32);
      });
}

TEST(bits) {
  CHECK_PTX("lop3.b32 %0, %1, %2, %3, 0xCA;", (a & b) | (~a & c));
  CHECK_PTX("shr.s32 %0, %1, %2;", sign(a) >> std::min(b, 31u));
  CHECK_PTX("shl.b32 %0, %1, %2;", b < 32 ? a << b : 0);
  CHECK_PTX("shf.r.clamp.b32 %0, %1, %2, %3;", wide(b, a) >> std::min(c, 32u));
  CHECK_PTX("shf.l.wrap.b32 %0, %1, %2, %3;", wide(b, a) << (c & 31) >> 32);
  CHECK_PTX("bfe.u32 %0, %1, 28, 8;", a >> 28);
  CHECK_PTX("bfe.s32 %0, %1, 4, 8;", static_cast<int8_t>(a >> 4));
  CHECK_PTX("bfi.b32 %0, %1, %2, 8, 12;", (b & ~0xfff00u) | (a << 8 & 0xfff00));
  CHECK_PTX("bfind.u32 %0, %1;", std::bit_width(a) - 1);
  CHECK_PTX("prmt.b32 %0, %1, %2, 0x5410;", (a & 0xffff) | b << 16);
}

TEST(predicates_and_branches) {
  CHECK_PTX(
      "{ .reg .pred p, q; setp.lt.s32 p|q, %1, %2; @p mov.b32 %0, %1; @!p selp.b32 %0, %3, 7, q; }",
      sign(a) < sign(b) ? a : c);
  CHECK_PTX("set.gt.u32.u32 %0, %1, %2;", a > b ? ~0u : 0);
  CHECK_PTX(
      "{\n.reg .pred done; .reg .b32 r<2>;\n mov.b32 r0, %1; mov.b32 r1, 0; // Counts digits.\n"
      "again: setp.eq.u32 done, r0, 0; @done bra end;\n div.u32 r0, r0, 10; add.u32 r1, r1, 1;\n"
      "bra again;\nend: mov.b32 %0, r1;\n}",
      a == 0 ? 0 : std::to_string(a).size());
}

TEST(conversions) {
  CHECK_PTX("{ .reg .f32 f; cvt.rz.f32.u32 f, %1; cvt.rzi.u32.f32 %0, f; }",
            a >> std::max(0, int(std::bit_width(a)) - 24)
                     << std::max(0, int(std::bit_width(a)) - 24));
  CHECK_PTX(
      "{ .reg .f64 d; cvt.rn.f64.s32 d, %1; mul.f64 d, d, 0d3FD0000000000000; cvt.rmi.s32.f64 %0, "
      "d; }",
      sign(a) >> 2);
  CHECK_PTX("cvt.sat.u8.s32 %0, %1;", std::clamp<int64_t>(sign(a), 0, 255));
}

__global__ void through_shared_memory(const uint2* in, uint32_t* out, uint32_t* total) {
  __shared__ uint2 tile[64];
  const auto base = static_cast<uint32_t>(__cvta_generic_to_shared(tile));
  uint32_t x, y, lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  asm("ld.global.nc.v2.u32 {%0, %1}, [%2 + 8];" : "=r"(x), "=r"(y) : "l"(in + threadIdx.x));
  asm volatile("st.shared.v2.u32 [%0], {%1, %2};" ::"r"(base + 8 * threadIdx.x), "r"(y), "r"(x)
               : "memory");
  asm volatile("bar.sync 0;" ::: "memory");
  uint32_t value = tile[63 - threadIdx.x].x;
  asm volatile("shfl.sync.bfly.b32 %0, %0, 1, 31, -1;" : "+r"(value));
  asm volatile("red.relaxed.gpu.global.add.u32 [%0], %1;" ::"l"(total), "r"(lane) : "memory");
  out[threadIdx.x] = value;
}

TEST(memory_and_threads) {
  const auto in = random_values<uint32_t>(130);
  Buffer<uint32_t> input(in), out(64), total(1);
  through_shared_memory<<<1, 64>>>(reinterpret_cast<uint2*>(input.data()), out, total);
  CHECK_EACH(out, in[2 * (64 - (i ^ 1)) + 1]);
  CHECK_EACH(total, 31 * 32);
}

__global__ void producer_and_consumer(int* out) {
  __shared__ int mailbox[32];
  if (threadIdx.x < 32) {
    mailbox[threadIdx.x] = threadIdx.x * 3;
    asm volatile("bar.arrive 1, 64;" ::: "memory");
  } else if (threadIdx.x < 64) {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    out[threadIdx.x - 32] = mailbox[63 - threadIdx.x];
  }
}

TEST(barrier_for_part_of_a_block) {
  Buffer<int> out(32);
  producer_and_consumer<<<1, 128>>>(out);
  CHECK_EACH(out, (31 - i) * 3);
}
