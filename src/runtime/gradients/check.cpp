#include "runtime/gradients/check.hpp"

#include <llvm/ADT/APFloat.h>

#include <list>
#include <random>

#include "support/error.hpp"

namespace cuvee::runtime {
namespace {

using autodiff::Real;

const llvm::fltSemantics& semantics_of(Real real) {
  using llvm::APFloat;
  if (real == Real::half) return APFloat::IEEEhalf();
  return real == Real::bfloat   ? APFloat::BFloat()
         : real == Real::single ? APFloat::IEEEsingle()
                                : APFloat::IEEEdouble();
}

/// One floating value in the host's copy of an allocation or an argument.
struct Cell {
  size_t offset;
  Real real;
  double direction;
  double weight;

  double get(const std::string& bytes) const {
    uint64_t bits = 0;
    std::memcpy(&bits, &bytes[offset], size_of(real));
    return llvm::APFloat(semantics_of(real), llvm::APInt(size_of(real) * 8, bits))
        .convertToDouble();
  }

  void set(std::string& bytes, double value) const {
    llvm::APFloat number(value);
    bool inexact = false;
    number.convert(semantics_of(real), llvm::APFloat::rmNearestTiesToEven, &inexact);
    std::memcpy(&bytes[offset], number.bitcastToAPInt().getRawData(), size_of(real));
  }
};

struct Quantity {
  char* start = nullptr;  // Null for a parameter.
  size_t parameter = 0;
  std::string original;
  std::vector<Cell> cells;
  std::shared_ptr<Buffer> shadow;
};

class Check {
 public:
  Check(Context& context, Launcher& launcher, Launch launch, Pairing pairing)
      : context_(context),
        launcher_(launcher),
        launch_(std::move(launch)),
        pairing_(std::move(pairing)) {
    CUVEE_CALL(context.device, cudaDeviceSynchronize);
    const autodiff::Interface& interface = launch_.kernel->derivatives().interface();
    if (interface.indirect.read || interface.indirect.written)
      fail(
          "check_gradient cannot check a kernel that follows pointers found in memory, allocates "
          "or recurses");
    for (const auto& [root, shadow] : llvm::zip(interface.roots, pairing_.shadows))
      add_root(root, shadow);
    for (const auto& [index, twin] : llvm::enumerate(pairing_.twins)) {
      const bool by_fields = pairing_.by_fields.contains(index);
      if (twin.empty() || (interface.floating[index] != '1' && !by_fields)) continue;
      Quantity& given = add({.parameter = index, .original = launch_.arguments[index]});
      if (!by_fields)
        add_cell(given, 0, given.original.size() == sizeof(float) ? Real::single : Real::dual);
      for (const auto& [offset, real] : interface.layouts[index].fields)
        add_cell(given, offset, real);
    }
  }

  GradientCheck run() {
    GradientCheck result = {.backward = derivative(autodiff::Mode::backward),
                            .tangent = derivative(autodiff::Mode::tangent)};
    // Rounding spoils short steps and kinks spoil long ones, so the best of several counts.
    result.finite_difference = INFINITY;
    const double longest = std::cbrt(std::ldexp(1.0, -precision_));
    for (const double step : {longest * 4, longest, longest / 4, longest / 16}) {
      const double estimate = (displaced(step) - displaced(-step)) / (2 * step);
      if (std::abs(estimate - result.backward) <
          std::abs(result.finite_difference - result.backward))
        result.finite_difference = estimate;
    }
    const double difference = std::abs(result.backward - result.tangent) +
                              std::abs(result.backward - result.finite_difference);
    result.error =
        std::isfinite(difference) ? difference / std::max(std::sqrt(squares_), 1e-300) : INFINITY;
    return result;
  }

  void restore() {
    for (const Quantity& quantity : quantities_) {
      if (quantity.start) upload(quantity.start, quantity.original);
    }
  }

 private:
  void upload(void* target, const std::string& bytes) const {
    CUVEE_CALL(context_.device, cudaMemcpy, target, bytes.data(), bytes.size(), cudaMemcpyDefault);
    CUVEE_CALL(context_.device, cudaDeviceSynchronize);
  }

  std::string download(const void* source, size_t size) const {
    std::string bytes(size, 0);
    CUVEE_CALL(context_.device, cudaDeviceSynchronize);
    CUVEE_CALL(context_.device, cudaMemcpy, bytes.data(), source, size, cudaMemcpyDefault);
    return bytes;
  }

  Quantity& add(Quantity quantity) {
    quantity.shadow = std::make_shared<Buffer>(context_.device, quantity.original.size(), nullptr);
    return quantities_.emplace_back(std::move(quantity));
  }

  void add_cell(Quantity& quantity, size_t offset, Real real) {
    // Sixteenths are exact in every type.
    const auto random = [&] { return double(engine_() % 8 + 8) / (engine_() % 2 ? 16 : -16); };
    quantity.cells.push_back({offset, real, random(), quantity.start ? random() : 0});
    precision_ =
        std::min<int>(precision_, int(llvm::APFloat::semanticsPrecision(semantics_of(real))));
  }

  void add_root(const autodiff::Root& root, Pairing::Shadow& shadow) {
    char* address = root.read || root.written ? launch_.address_of(root, context_) : nullptr;
    if (!address) return;
    const Extent extent = context_.extent_of(address);
    if (!extent.start)
      fail("check_gradient needs memory from cudaMalloc and its kin, and parameter {} is not",
           root.parameter + 1);
    const auto known = std::ranges::find(quantities_, extent.start, &Quantity::start);
    Quantity& quantity =
        known != quantities_.end()
            ? *known
            : add({.start = extent.start, .original = download(extent.start, extent.size)});
    if (!shadow.address) return;
    shadow.address = quantity.shadow->data() + (address - extent.start);
    if (!quantity.cells.empty()) return;
    autodiff::Layout layout = shadow.layout;
    if (layout.size == 0 && root.real != Real::none && root.real != Real::mixed)
      layout = {uint32_t(size_of(root.real)), {{0, root.real}}};
    if (layout.size == 0)
      fail("check_gradient cannot tell the element type of parameter {}", root.parameter + 1);
    for (size_t at = (address - extent.start) % layout.size; at + layout.size <= extent.size;
         at += layout.size) {
      for (const autodiff::Layout::Field& field : layout.fields)
        add_cell(quantity, at + field.offset, field.real);
    }
  }

  double derivative(autodiff::Mode mode) {
    const bool is_backward = mode == autodiff::Mode::backward;
    for (const Quantity& quantity : quantities_) {
      std::string seed(quantity.original.size(), 0);
      for (const Cell& cell : quantity.cells)
        cell.set(seed, is_backward ? cell.weight : cell.direction);
      upload(quantity.shadow->data(), seed);
      if (!quantity.start)
        pairing_.twins[quantity.parameter] =
            is_backward ? RecordWriter(std::bit_cast<uintptr_t>(quantity.shadow->data())).bytes()
                        : seed;
    }
    launcher_.run(launch_, pairing_, mode);
    double sum = 0;
    for (const Quantity& quantity : quantities_) {
      const std::string result = download(quantity.shadow->data(), quantity.original.size());
      for (const Cell& cell : quantity.cells) {
        const double term = cell.get(result) * (is_backward ? cell.direction : cell.weight);
        sum += term;
        squares_ += term * term;
      }
    }
    return sum;
  }

  double displaced(double step) {
    for (const Quantity& quantity : quantities_) {
      std::string bytes = quantity.original;
      for (const Cell& cell : quantity.cells)
        cell.set(bytes, cell.get(bytes) + step * cell.direction);
      quantity.start ? upload(quantity.start, bytes)
                     : void(launch_.arguments[quantity.parameter] = bytes);
    }
    launch_.run(context_);
    double sum = 0;
    for (const Quantity& quantity : quantities_) {
      if (!quantity.start) continue;
      const std::string result = download(quantity.start, quantity.original.size());
      for (const Cell& cell : quantity.cells)
        sum += (cell.get(result) - cell.get(quantity.original)) * cell.weight;
    }
    return sum;
  }

  Context& context_;
  Launcher& launcher_;
  Launch launch_;
  Pairing pairing_;
  std::list<Quantity> quantities_;
  std::mt19937 engine_;  // NOLINT(bugprone-random-generator-seed): a check is to be repeatable.
  int precision_ = 53;
  double squares_ = 0;
};

}  // namespace

GradientCheck check_gradient(Context& context, Launcher& launcher, const Launch& launch,
                             Pairing pairing) {
  Check check(context, launcher, launch, std::move(pairing));
  const GradientCheck result = check.run();
  check.restore();
  return result;
}

}  // namespace cuvee::runtime
