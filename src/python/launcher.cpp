#include "python/launcher.hpp"

#include <nanobind/stl/vector.h>

#include "python/call.hpp"

namespace cuvee::python {
namespace {

/// Remembers a plan for each key, whose first word tells whether the grid is small. A subclass
/// supplies `_plan(key)`, and `_run(call)` for launches that are not direct.
struct Dispatcher {
  std::map<Key, nb::object> plans;
};

struct Launcher {
  Call bind(const nb::tuple& given, Arguments empty) const {
    Call call = {configuration, std::move(empty)};
    const LaunchShape& shape = configuration.shape;
    call.arguments.key.push_back(int64_t{shape.grid.x} * shape.block.x <= most_small);
    for (const nb::handle object : given) call.arguments.add(object);
    std::map<Key, nb::object>& plans = nb::inst_ptr<Dispatcher>(kernel)->plans;
    const auto known = plans.find(call.arguments.key);
    if (known != plans.end()) {
      call.plan = known->second;
    } else {
      call.plan = kernel.attr("_plan")(call.arguments.key);
      plans[call.arguments.key] = call.plan;
    }
    return call;
  }

  void launch(const nb::tuple& given) const {
    static Arguments& spare = *new Arguments;  // For its memory. The GIL guards it.
    Call call = bind(given, std::exchange(spare, {}));
    if (!nb::inst_ptr<Plan>(call.plan)->is_direct || call.arguments.requires_grad) {
      static const Name run("_run");
      kernel.attr(run)(std::move(call));
      return;
    }
    call.run();
    call.arguments.clear();
    spare = std::move(call.arguments);
  }

  nb::object kernel;
  Configuration configuration;
};

/// For a type's own slots, which take a tenth less of a launch's time than methods do.
template <class Work>
PyObject* guarded(Work work) {
  try {
    try {
      return work().release().ptr();
    } catch (...) {  // nanobind translates only what its own functions throw.
      nb::cpp_function([thrown = std::current_exception()] { std::rethrow_exception(thrown); })();
    }
  } catch (nb::python_error& error) {
    error.restore();
  }
  return nullptr;
}

PyObject* launch(PyObject* self, PyObject* given, PyObject* keywords) {
  return guarded([&] {
    if (keywords && PyDict_Size(keywords) != 0)
      throw nb::type_error("a kernel takes its arguments by position");
    nb::cast<const Launcher&>(nb::handle(self)).launch(nb::borrow<nb::tuple>(given));
    return nb::none();
  });
}

PyObject* configure(PyObject* self, PyObject* items) {
  return guarded([&] {
    if (!nb::inst_ready(self)) throw nb::type_error("the kernel has not been initialised");
    return nb::cast(Launcher{nb::borrow(self), read_configuration(items)});
  });
}

}  // namespace

void add_launchers(nb::module_& module) {
  static const std::array<PyType_Slot, 2> calling = {
      {{Py_tp_call, reinterpret_cast<void*>(launch)}}};
  static const std::array<PyType_Slot, 2> indexing = {
      {{Py_mp_subscript, reinterpret_cast<void*>(configure)}}};
  nb::class_<Launcher>(module, "Launcher", nb::type_slots(calling.data()))
      .def_ro("kernel", &Launcher::kernel)
      .def("bind",
           [](const Launcher& self, const nb::args& given) { return self.bind(given, {}); });
  nb::class_<Dispatcher>(module, "Dispatcher", nb::type_slots(indexing.data())).def(nb::init<>());
}

}  // namespace cuvee::python
