// `_cuvee`: the launch path, and the few calls into the library that the package needs.
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "python/call.hpp"
#include "python/launcher.hpp"

namespace cuvee::python {
namespace {

using embedding::Program;
using Released = nb::call_guard<nb::gil_scoped_release>;

uintptr_t number(const void* address) { return reinterpret_cast<uintptr_t>(address); }

nb::tuple per_axis(const Array& array, const std::array<int64_t, most_axes>& sizes) {
  return nb::tuple(nb::cast(std::vector(sizes.begin(), sizes.begin() + array.rank)));
}

void add_arrays(nb::module_& module) {
  nb::class_<Array>(module, "Array")
      .def("__init__",
           [](Array* self, uintptr_t address, nb::handle shape, nb::handle strides,
              nb::handle element, int gpu, bool is_writable, uintptr_t stream) {
             new (self) Array{.data = reinterpret_cast<char*>(address),
                              .element = element_for(element),
                              .gpu = gpu,
                              .is_writable = is_writable,
                              .has_stream = stream != 0,
                              .stream = reinterpret_cast<cudaStream_t>(stream)};
             read_sizes(shape, strides, *self);
           })
      .def_prop_ro("address", [](const Array& array) { return number(array.data); })
      .def_prop_ro("shape", [](const Array& array) { return per_axis(array, array.shape); })
      .def_prop_ro("strides", [](const Array& array) { return per_axis(array, array.strides); })
      .def_prop_ro("_element", [](const Array& array) { return array.element.number; })
      .def_prop_ro("_flags", &Array::flags)
      .def_prop_ro("_stream",
                   [](const Array& array) { return array.has_stream ? number(array.stream) : 0; })
      .def_prop_ro("_span",
                   [](const Array& array) {
                     return std::pair(number(array.span().start), number(array.span().end));
                   })
      .def_ro("_gpu", &Array::gpu);
  module.def(
      "read_array",
      [](nb::handle object) -> std::optional<std::tuple<Array, nb::object, nb::object>> {
        Arguments arguments;
        arguments.add(object);
        if (Node(arguments.key[0] & 15) != Node::array) return std::nullopt;
        const Leaf& leaf = arguments.leaves[0];
        return {{leaf.array, leaf.object, leaf.holder ? leaf.holder : nb::none()}};
      },
      nb::arg().none());
  module.def("key_of", [](const nb::args& given) {
    Arguments arguments;
    for (const nb::handle object : given) arguments.add(object);
    return arguments.key;
  });
  module.def("export_array", [](nb::pointer_and_handle<Array> owner, uint8_t code) {
    const Array& array = *owner.p;
    const std::vector<size_t> shape(array.shape.begin(), array.shape.begin() + array.rank);
    std::array<int64_t, most_axes> strides = {};
    for (int axis = 0; axis < array.rank; ++axis)
      strides[axis] = array.strides[axis] / array.element.size;
    return nb::ndarray<nb::array_api>(
        array.data, shape.size(), shape.data(), owner.h, strides.data(),
        {code, uint8_t(8 * array.element.size), 1},
        array.gpu == on_host ? nb::device::cpu::value : nb::device::cuda::value,
        std::max(array.gpu, 0));
  });
  nb::enum_<Reader>(module, "Reader")
      .value("INTEGER", Reader::integer)
      .value("SCALAR", Reader::scalar)
      .value("CONSTANT", Reader::constant)
      .value("TUPLE", Reader::tuple)
      .value("OWN", Reader::own)
      .value("NUMPY", Reader::numpy)
      .value("CUPY", Reader::cupy)
      .value("EXCHANGE", Reader::exchange)
      .value("PROTOCOL", Reader::protocol)
      .value("ADAPTED", Reader::adapted);
}

void add_programs(nb::module_& module) {
  nb::class_<Program::Function>(module, "Function")
      .def_ro("writes_elsewhere", &Program::Function::writes_elsewhere)
      .def_prop_ro("parameters", [](const Program::Function& function) {
        std::vector<std::pair<size_t, bool>> parameters;
        parameters.reserve(function.parameters.size());
        for (const auto& [offset, size, written] : function.parameters)
          parameters.emplace_back(size, written);
        return parameters;
      });
  nb::class_<Program>(module, "Program")
      .def(nb::init<bool, const std::vector<std::string>&>())
      .def_prop_ro("on_gpu", &Program::on_gpu)
      .def("add",
           [](Program& self, const nb::bytes& file, const nb::bytes& source, bool prelude) {
             const std::string name(file.c_str(), file.size()), text(source.c_str(), source.size());
             const nb::gil_scoped_release released;
             const auto [description, warnings] = self.add(name, text, prelude);
             return std::pair(description, warnings);
           })
      .def(
          "add_with_host",
          [](Program& self, const std::string& file, const std::string& source,
             const std::string& name) { return number(self.add_with_host(file, source, name)); },
          Released())
      .def(
          "call_host",
          [](Program& self, uintptr_t function, uintptr_t argument,
             const std::vector<Array>& arrays) {
            std::vector<embedding::Span> memory(arrays.size());
            std::ranges::transform(arrays, memory.begin(), &Array::span);
            const embedding::UseGpu use(arrays.empty() ? on_host : arrays[0].gpu);
            self.call_host(reinterpret_cast<void*>(function), reinterpret_cast<void*>(argument),
                           memory);
          },
          Released())
      .def("function", &Program::function, nb::rv_policy::reference, Released())
      .def("show", &Program::show, Released())
      .def(
          "uses",
          [](Program& self, const Program::Function& function) {
            std::map<std::pair<size_t, size_t>, std::pair<bool, bool>> uses;
            for (const auto& [parameter, offset, read, written] : self.uses(function))
              uses[{parameter, offset}] = {read, written};
            return uses;
          },
          Released())
      .def(
          "copy_variable",
          [](Program& self, const std::string& symbol, uintptr_t host, size_t size,
             bool to_device) {
            self.copy_variable(symbol, reinterpret_cast<void*>(host), size, to_device);
          },
          Released());
}

void add_plans(nb::module_& module) {
  using Fields = std::tuple<int, size_t, size_t, size_t, size_t, int64_t, std::string>;
  nb::class_<Plan>(module, "Plan")
      .def(
          "__init__",
          [](Plan* self, Program* program, Program::Function* function,
             const std::vector<Fields>& steps, const std::vector<size_t>& arrays,
             const std::vector<size_t>& written) {
            new (self) Plan{program, function, {}, arrays, written, true};
            for (const auto& [operation, leaf, parameter, offset, size, operand, subject] : steps)
              self->steps.push_back(
                  {Step::Operation(operation), leaf, parameter, offset, size, operand, subject});
          },
          nb::keep_alive<1, 2>())
      .def_rw("is_direct", &Plan::is_direct);

  nb::class_<Call>(module, "Call")
      .def_ro("plan", &Call::plan)
      .def_prop_ro("requires_grad", [](const Call& call) { return call.arguments.requires_grad; })
      .def_prop_ro("stream", [](const Call& call) { return number(call.stream()); })
      .def_prop_ro("objects",
                   [](const Call& call) {
                     nb::list objects;
                     for (const Leaf& leaf : call.arguments.leaves)
                       objects.append(leaf.object ? leaf.object : nb::none());
                     return objects;
                   })
      .def("array",
           [](const Call& call, size_t leaf) { return call.arguments.leaves.at(leaf).array; })
      .def("replace",
           [](Call& call, size_t leaf, nb::handle object) {
             Arguments read;
             read.add(object);
             call.arguments.leaves.at(leaf) = std::move(read.leaves.at(0));
           })
      .def("move", [](Call& call, size_t leaf,
                      int64_t distance) { call.arguments.leaves.at(leaf).array.data += distance; })
      .def("let_go",
           [](Call& call) {  // Of the tensors, whose memory the caller keeps.
             for (Leaf& leaf : call.arguments.leaves) {
               if (leaf.is_tensor && leaf.array.element.size != 0) leaf.object.reset();
             }
           })
      .def("keep_order", [](Call& call) { call.configuration.keeps_order = true; })
      .def("run", &Call::run)
      .def("differentiate", &Call::differentiate);
}

}  // namespace
}  // namespace cuvee::python

NB_MODULE(_cuvee, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace cuvee;
  using namespace cuvee::python;
  nb::set_leak_warnings(
      false);  // Loaded code, and what refers to it, lasts as long as the process.
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<embedding::CompileFailure> compile_error(module, "CompileError", error);
  module.attr("version") = CUVEE_VERSION;
  module.def("resource_path", &embedding::resource_path);
  module.def("prefers_gpu", &embedding::prefers_gpu, Released());
  module.def("runtime_function", [](bool on_gpu, const std::string& name) {
    return number(embedding::runtime_function(on_gpu, name));
  });
  add_arrays(module);
  add_programs(module);
  add_plans(module);
  add_launchers(module);
}
