#include "device/cpu/services.hpp"

#include <llvm/ADT/StringMap.h>
#include <xmmintrin.h>

#include <chrono>
#include <cmath>

#include "device/cpu/api/graphs.hpp"
#include "device/cpu/check/checker.hpp"
#include "device/cpu/executor.hpp"
#include "device/cpu/faults.hpp"
#include "device/cpu/fibers.hpp"
#include "device/cpu/matrices.hpp"
#include "device/cpu/print.hpp"
#include "kernel/conversions.hpp"
#include "support/loader.hpp"

namespace cuvee::cpu {
namespace {

constexpr size_t default_heap_bytes = size_t{8} << 20;
constexpr size_t checked_heap_gap = 256;

struct alignas(16) HeapHeader {
  size_t size;
  const HeapHeader* self;  // Tells a real allocation from a wild or freed pointer.
};

std::atomic<size_t> heap_used = 0;

void* allocate(size_t size) {
  if (size > heap_limit()) return nullptr;
  const size_t whole = sizeof(HeapHeader) + size + (check::is_checking() ? checked_heap_gap : 0);
  auto* header = heap_used.fetch_add(size) + size <= heap_limit()
                     ? static_cast<HeapHeader*>(std::malloc(whole))
                     : nullptr;
  if (!header) {
    heap_used -= size;
    return nullptr;
  }
  *header = {size, header};
  check::note_allocation(reinterpret_cast<char*>(header + 1), size, check::Region::Kind::heap,
                         {reinterpret_cast<char*>(header), whole});
  return header + 1;
}

void release(void* pointer) {
  if (!pointer) return;
  HeapHeader* header = static_cast<HeapHeader*>(pointer) - 1;
  if (std::exchange(header->self, nullptr) != header) abandon({cudaErrorIllegalAddress, pointer});
  heap_used -= header->size;
  check::note_free(pointer, {header, std::free});
}

void report_assertion(const char* message, const char* file, unsigned line, const char* function,
                      unsigned x, unsigned y, unsigned z) {
  const auto& block = current_block().block_index;
  std::fprintf(stderr, "%s:%u: %s: block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `%s` failed.\n",
               file, line, function, block[0], block[1], block[2], x, y, z, message);
}

double rounded(kernel::Rounding rounding, unsigned operands, double a, double b, double c) {
  constexpr std::array modes = {_MM_ROUND_NEAREST, _MM_ROUND_TOWARD_ZERO, _MM_ROUND_DOWN,
                                _MM_ROUND_UP};
  _MM_SET_ROUNDING_MODE(modes[size_t(rounding)]);
  const volatile double first = a;  // Pins the arithmetic between the changes of mode.
  const volatile double result = operands == 1   ? std::sqrt(first)
                                 : operands == 2 ? first / b
                                                 : std::fma(first, b, c);
  _MM_SET_ROUNDING_MODE(_MM_ROUND_NEAREST);
  return result;
}

uint64_t nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

std::atomic<size_t>& heap_limit() {
  static std::atomic<size_t> limit = default_heap_bytes;
  return limit;
}

void reset_heap() {
  heap_limit() = default_heap_bytes;
  heap_used = 0;
}

void* find_service(llvm::StringRef name) {
  static const auto& services = *new llvm::StringMap<void*>{
      {"vprintf", address_of(print_from_kernel)},
      {"malloc", address_of(allocate)},
      {"free", address_of(release)},
      {"cuvee_report_assertion", address_of(report_assertion)},
      {"cuvee_rounded", address_of(rounded)},
      {"cuvee_exact_sinf", address_of([](float x) { return std::sin(x); })},
      {"cuvee_exact_cosf", address_of([](float x) { return std::cos(x); })},
      {"cudaGraphSetConditional",
       address_of([](Condition* condition, unsigned value) { condition->value = value; })},
      {primitive::multiply_tiles, address_of(multiply_tiles)},
      {primitive::stall, address_of(note_stall)},
      {primitive::claim_tally, address_of(claim_tally)},
      {primitive::nanoseconds, address_of(nanoseconds)},
      {primitive::trap, address_of([](cudaError_t status) { abandon({status}); })},
  };
  void* service = services.lookup(name);
  if (!service) service = check::Checker::find_hook(name);
  return service ? service : find_fiber_primitive(name);
}

}  // namespace cuvee::cpu
