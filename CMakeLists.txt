cmake_minimum_required(VERSION 3.28...4.0)
include(cmake/environment.cmake)
project(cuvee VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LINKER_TYPE LLD)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH "$ORIGIN/../lib")  # So that a bundle finds the libraries packed with it.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

include(cmake/llvm.cmake)
include(cmake/resources.cmake)
find_package(PNG REQUIRED)
find_package(TBB REQUIRED)
find_package(xeus REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/(cli|jupyter|python|device/cpu/builtins|autodiff/builtins)/")
add_library(libcuvee SHARED ${sources})
set_target_properties(libcuvee PROPERTIES OUTPUT_NAME cuvee)
target_include_directories(libcuvee PUBLIC src include)
target_include_directories(libcuvee SYSTEM PUBLIC ${cuda_root}/include)
target_compile_definitions(libcuvee PUBLIC CUVEE_VERSION="${PROJECT_VERSION}")
target_precompile_headers(libcuvee PRIVATE
  <llvm/IR/IRBuilder.h> <llvm/IR/InstIterator.h> <llvm/IR/IntrinsicsNVPTX.h> <llvm/IR/Module.h>
  <llvm/IR/PassManager.h> <llvm/IR/PatternMatch.h> <llvm/Analysis/LoopInfo.h> <format> <map> <mutex>)
target_link_libraries(libcuvee PRIVATE static_llvm PNG::PNG TBB::tbb)
# LLVM stays hidden: PyTorch, Triton and Numba bring their own into the same process.
target_link_options(libcuvee PRIVATE
  LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:-Bsymbolic LINKER:-z,defs)
# The hash is part of every key in the cache. Programs use libraries that Cuvee itself does not.
target_link_options(libcuvee PRIVATE LINKER:--build-id=fast LINKER:--no-as-needed)
# The functions of Clang that this file goes in front of.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/frontend/dialect.cpp)
file(READ src/frontend/dialect.cpp dialect)
string(REGEX MATCHALL "_ZN5clang[A-Za-z0-9_]+" wrapped "${dialect}")
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(libcuvee PRIVATE ${wrapped})
add_dependencies(libcuvee cpu_builtins autodiff_builtins)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(cuvee ${cli_sources})
target_include_directories(cuvee SYSTEM PRIVATE ${environment}/include)
target_link_libraries(cuvee PRIVATE libcuvee ${environment}/lib/libedit.so)

file(GLOB jupyter_sources CONFIGURE_DEPENDS src/jupyter/*.cpp)
add_executable(cuvee-jupyter ${jupyter_sources})
target_precompile_headers(cuvee-jupyter PRIVATE <xeus/xinterpreter.hpp>)
target_link_libraries(cuvee-jupyter PRIVATE libcuvee xeus ${environment}/lib/libxeus-zmq.so pthread)

include(cmake/python.cmake)
include(cmake/install.cmake)
