// What every .cu file sees before its first line: Clang's CUDA support, and the parts of nvcc's
// dialect that it lacks.
#pragma once

// For __NVCC__, see src/frontend/dialect.cpp.
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#define __CUDACC_VER_BUILD__ 88
#define __CUDACC_EXTENDED_LAMBDA__ 1
#define __CUDACC_RELAXED_CONSTEXPR__ 1

// From C++20 <math.h> exports std::lerp, which clashes with the lerp of NVIDIA's helper_math.h.
#include <__clang_cuda_math_forward_declares.h>
#define __CUDACC__
#include <cmath>
#define lerp fabs
#include <math.h>
#undef lerp
#undef __CUDACC__

// Cuvee has its own device runtime, in place of NVIDIA's stubs.
#define __CUDACC_INTERNAL_NO_STUBS__

// Members of cudaDeviceProp that CUDA 13 dropped go before its reserved space, which they are to
// the runtime. See src/runtime/intercepts/device.cpp.
#define hostNumaMultinodeIpcSupported                                       \
  hostNumaMultinodeIpcSupported, clockRate, memoryClockRate, deviceOverlap, \
      kernelExecTimeoutEnabled, computeMode

#include <cuvee/detail/texture_handler.hpp>
// Which must come before this.
#include <__clang_cuda_runtime_wrapper.h>
#include <assert.h>
#include <stdio.h>
#include <time.h>

#undef hostNumaMultinodeIpcSupported

// Clang ignores the attribute behind this, so Cuvee finds such variables by their section.
#undef __managed__
#define __managed__ __attribute__((device, section("cuvee.managed")))

#include <cuvee/detail/device_runtime.hpp>
#include <cuvee/detail/host_math.hpp>
#include <cuvee/detail/intrinsics.hpp>
#include <cuvee/detail/retired.hpp>
