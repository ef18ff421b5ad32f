# Builds `_cuvee`, the native half of the package in python/cuvee.
set(Python_ROOT_DIR ${environment})
# Python kernels are translated from bytecode, which changes with every version.
find_package(Python 3.12 EXACT REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind REQUIRED HINTS ${Python_SITELIB}/nanobind/cmake)

file(GLOB python_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/python/*.cpp)
nanobind_add_module(_cuvee NOMINSIZE NB_SUPPRESS_WARNINGS ${python_sources})
target_include_directories(_cuvee SYSTEM PRIVATE ${environment}/include)
target_link_libraries(_cuvee PRIVATE libcuvee)
