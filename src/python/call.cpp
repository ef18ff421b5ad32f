#include "python/call.hpp"

#include <cstring>
#include <format>
#include <memory_resource>

namespace cuvee::python {
namespace {

using embedding::Span;

/// Memory for one launch's lists, which for most kernels comes from the stack.
struct Scratch : std::pmr::monotonic_buffer_resource {
  Scratch() : monotonic_buffer_resource(room, sizeof room) {}

  char room[1024];
};

uint64_t read_size(nb::handle number, const char* what, int64_t least) {
  if (!PyIndex_Check(number.ptr())) {
    throw nb::type_error(
        std::format("{} takes integers, not {}", what, nb::repr(number).c_str()).c_str());
  }
  const int64_t size = PyNumber_AsSsize_t(number.ptr(), nullptr);
  if (size == -1 && PyErr_Occurred()) throw nb::python_error();
  if (size < least || size > INT32_MAX)
    throw nb::value_error(std::format("{} cannot have the size {}", what, size).c_str());
  return size;
}

dim3 read_extents(nb::handle given, const char* what) {
  if (!PyTuple_Check(given.ptr()) && !PyList_Check(given.ptr())) return read_size(given, what, 1);
  const nb::tuple items(given);
  if (items.empty() || items.size() > 3)
    throw nb::value_error(std::format("{} has 1 to 3 axes, not {}", what, items.size()).c_str());
  std::array<unsigned, 3> sizes = {1, 1, 1};
  for (size_t axis = 0; axis < items.size(); ++axis) sizes[axis] = read_size(items[axis], what, 1);
  return {sizes[0], sizes[1], sizes[2]};
}

uint64_t read_integer(nb::handle object, const Step& step) {
  const nb::int_ number(object);
  const bool is_signed = step.operation == Step::integer;
  const uint64_t bits =
      is_signed ? PyLong_AsLongLong(number.ptr()) : PyLong_AsUnsignedLongLong(number.ptr());
  const size_t spare = 64 - 8 * step.size;
  const uint64_t kept = is_signed ? int64_t(bits << spare) >> spare : bits << spare >> spare;
  if (kept == bits && (bits != UINT64_MAX || !PyErr_Occurred())) return bits;
  PyErr_Clear();
  PyErr_Format(PyExc_OverflowError, "%s: %S does not fit in %s%zu", step.subject.c_str(),
               number.ptr(), is_signed ? "int" : "uint", 8 * step.size);
  throw nb::python_error();
}

uint64_t read_real(nb::handle object, const Step& step) {
  const Py_complex number = PyComplex_AsCComplex(object.ptr());
  if (number.real == -1 && PyErr_Occurred()) throw nb::python_error();
  const double value = step.operation == Step::imaginary ? number.imag : number.real;
  if (step.size == sizeof(double)) return std::bit_cast<uint64_t>(value);
  const auto single = std::bit_cast<uint32_t>(float(value));
  if (step.size == sizeof(float)) return single;
  if (step.operation == Step::brain_float) return (single + 0x7fff + (single >> 16 & 1)) >> 16;
  uint64_t half = 0;
  if (PyFloat_Pack2(value, reinterpret_cast<char*>(&half), 1) != 0) throw nb::python_error();
  return half;
}

uint64_t value_of(const Step& step, const Leaf& leaf) {
  const Array& array = leaf.array;
  switch (step.operation) {
    case Step::address:
      if (reinterpret_cast<uintptr_t>(array.data) & (step.operand - 1) && array.count() != 0)
        reject(std::format("{}: the data are not aligned to {} bytes", step.subject, step.operand));
      return reinterpret_cast<uintptr_t>(array.data);
    case Step::extent:
      return array.shape[step.operand];
    case Step::stride:
      if (array.strides[step.operand] % array.element.size != 0 && array.shape[step.operand] > 1)
        reject(std::format("{}: a stride is not a whole number of elements", step.subject));
      return array.strides[step.operand] / array.element.size;
    case Step::count:
      return array.count();
    case Step::integer:
    case Step::natural:
      return read_integer(leaf.object, step);
    case Step::constant:
      return step.operand;
    default:
      return read_real(leaf.object, step);
  }
}

/// The kernel's parameters, one after another.
class Packed {
 public:
  Packed(const Plan& plan, Scratch& scratch)
      : plan_(plan), bytes_(plan.function->packed_size, &scratch) {}

  char* parameter(size_t index) { return &bytes_[plan_.function->parameters[index].offset]; }
  void put(const Step& step, uint64_t value, size_t size) {
    std::memcpy(parameter(step.parameter) + step.offset, &value, size);
  }

  void fill(const std::vector<Leaf>& leaves) {
    for (const Step& step : plan_.steps) {
      const Leaf& leaf = leaves[step.leaf];
      if (step.operation == Step::bytes) {
        std::memcpy(parameter(step.parameter) + step.offset, leaf.array.data, step.size);
      } else if (step.operation != Step::expect_extent) {
        put(step, value_of(step, leaf), step.size);
      } else if (leaf.array.shape[step.operand] != int64_t(step.offset)) {
        reject(std::format("{}: axis {} must have the length {}, not {}", step.subject,
                           step.operand, step.offset, leaf.array.shape[step.operand]));
      }
    }
  }

 private:
  const Plan& plan_;
  std::pmr::vector<char> bytes_;
};

std::pmr::vector<Span> memory_of(const Plan& plan, const std::vector<Leaf>& leaves,
                                 Scratch& scratch) {
  std::pmr::vector<Span> spans(&scratch);
  spans.reserve(2 * plan.arrays.size() + 1);
  for (const size_t index : plan.arrays) spans.push_back(leaves[index].array.span());
  return spans;
}

/// Runs `work` without the GIL, on the arrays' GPU, and in order with their producers' streams.
template <class Work>
void on_device(const Call& call, const Plan& plan, Work work) {
  LaunchShape shape = call.configuration.shape;
  shape.stream = call.stream();
  const int gpu = call.gpu();
  std::vector<cudaStream_t> others;
  for (const size_t index : plan.arrays) {
    const Leaf& leaf = call.arguments.leaves[index];
    if (leaf.array.has_stream && leaf.array.stream != shape.stream &&
        (!call.configuration.has_stream || call.configuration.keeps_order || leaf.holder))
      others.push_back(leaf.array.stream);
  }
  const nb::gil_scoped_release released;
  const embedding::UseGpu use(gpu);
  if (!plan.program->on_gpu() && shape.stream) embedding::wait_for_gpu_stream(shape.stream);
  for (cudaStream_t other : others) embedding::order_streams(other, shape.stream);
  work(shape);
  for (cudaStream_t other : others) embedding::order_streams(shape.stream, other);
}

/// PyTorch must learn of a write, in case it has saved the old values for a gradient.
void tell_of_writes(const Plan& plan, const std::vector<Leaf>& leaves) {
  static nb::handle increment;
  for (const size_t index : plan.written) {
    if (!leaves[index].is_tensor || !leaves[index].object) continue;
    if (!increment)
      increment = nb::object(nb::module_::import_("torch._C").attr("_increment_version")).release();
    increment(nb::make_tuple(leaves[index].object));
  }
}

}  // namespace

void reject(const std::string& message) {
  PyErr_SetString(nb::module_::import_("cuvee").attr("ArgumentError").ptr(), message.c_str());
  throw nb::python_error();
}

Configuration read_configuration(nb::handle given) {
  const size_t count = PyTuple_Check(given.ptr()) ? nb::len(given) : 0;
  if (count < 2 || count > 4)
    throw nb::value_error("a launch is kernel[grid, block, stream=0, shared_bytes=0](...)");
  const auto items = nb::borrow<nb::tuple>(given);
  Configuration result = {{read_extents(items[0], "a grid"), read_extents(items[1], "a block")}};
  if (count > 3) result.shape.shared_bytes = read_size(items[3], "shared memory", 0);
  if (count < 3 || items[2].is_none()) return result;
  const bool is_number = PyLong_Check(items[2].ptr());
  static nb::handle handle_of;
  if (!handle_of) handle_of = package_member("stream_handle");
  const auto handle = nb::cast<uintptr_t>(is_number ? nb::borrow(items[2]) : handle_of(items[2]));
  result.shape.stream = reinterpret_cast<cudaStream_t>(handle);
  result.has_stream = handle != 0 || !is_number;
  return result;
}

cudaStream_t Call::stream() const {
  if (configuration.has_stream) return configuration.shape.stream;
  for (const size_t index : nb::inst_ptr<Plan>(plan)->arrays) {
    if (const Array& array = arguments.leaves[index].array; array.has_stream) return array.stream;
  }
  return nullptr;
}

int Call::gpu() const {
  int found = on_host;
  for (const size_t index : nb::inst_ptr<Plan>(plan)->arrays) {
    const Array& array = arguments.leaves[index].array;
    if (array.gpu == on_host || !array.data) continue;
    if (found != on_host && found != array.gpu)
      reject(std::format("the arrays are on two GPUs, {} and {}", found, array.gpu));
    found = array.gpu;
  }
  return found;
}

void Call::run() const {
  const Plan& chosen = *nb::inst_ptr<Plan>(plan);
  Scratch scratch;
  Packed packed(chosen, scratch);
  packed.fill(arguments.leaves);
  std::pmr::vector<void*> addresses(chosen.function->parameters.size(), &scratch);
  for (size_t index = 0; index < addresses.size(); ++index)
    addresses[index] = packed.parameter(index);
  std::pmr::vector<Span> memory = memory_of(chosen, arguments.leaves, scratch);
  on_device(*this, chosen, [&](const LaunchShape& shape) {
    chosen.program->launch(*chosen.function, shape, addresses.data(), memory);
  });
  tell_of_writes(chosen, arguments.leaves);
}

void Call::differentiate(const Twins& twins, const std::map<size_t, unsigned>& real_sizes,
                         bool is_tangent) const {
  const Plan& chosen = *nb::inst_ptr<Plan>(plan);
  Scratch scratch;
  Packed packed(chosen, scratch);
  packed.fill(arguments.leaves);
  Packed paired = packed;
  std::pmr::vector<Span> memory = memory_of(chosen, arguments.leaves, scratch);
  std::vector<detail::GradientArgument> passed(chosen.function->parameters.size());
  std::vector<uintptr_t> adjoints(passed.size());
  for (size_t index = 0; index < passed.size(); ++index)
    passed[index].value = packed.parameter(index);

  for (const Step& step : chosen.steps) {
    const auto twin = twins.find(step.leaf);
    const bool is_address = step.operation == Step::address;
    if (twin == twins.end() || (!is_address && step.operation != Step::real)) continue;
    detail::GradientArgument& argument = passed[step.parameter];
    argument.twin = paired.parameter(step.parameter);
    argument.twin_size = chosen.function->parameters[step.parameter].size;
    if (is_address) {
      const Array& array = arguments.leaves[step.leaf].array;
      const char* shadow = reinterpret_cast<char*>(nb::cast<uintptr_t>(twin->second));
      const auto size = real_sizes.find(step.leaf);
      const bool is_texture = array.element.size == 0;
      const auto [start, end] = array.span();
      memory.push_back(is_texture
                           ? Span{shadow, shadow + array.count() * size->second}
                           : Span{shadow + (start - array.data), shadow + (end - array.data)});
      paired.put(step, reinterpret_cast<uintptr_t>(shadow), step.size);
      if (!is_texture && argument.twin_size == step.size && size != real_sizes.end())
        argument.real_size = size->second;
    } else if (is_tangent) {
      paired.put(step, read_real(twin->second, step), step.size);
    } else {
      adjoints[step.parameter] = nb::cast<uintptr_t>(twin->second);
      argument.twin = &adjoints[step.parameter];
      argument.twin_size = sizeof(uintptr_t);
    }
  }
  on_device(*this, chosen, [&](const LaunchShape& shape) {
    chosen.program->differentiate(*chosen.function, shape, passed.data(), memory, is_tangent);
  });
  if (is_tangent) tell_of_writes(chosen, arguments.leaves);
}

}  // namespace cuvee::python
