#pragma once

#include <nanobind/nanobind.h>

namespace cuvee::python {

/// Adds `Dispatcher`, the base of kernels, and `Launcher`, which is `kernel[grid, block]`.
void add_launchers(nanobind::module_& module);

}  // namespace cuvee::python
