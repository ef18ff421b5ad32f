// What every .cu file sees before its first line: Clang's CUDA support, and the parts of nvcc's
// dialect that it lacks.
#pragma once

// Without __NVCC__, which would make NVIDIA's libraries rely on nvcc's built-ins.
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#define __CUDACC_VER_BUILD__ 88
#define __CUDACC_EXTENDED_LAMBDA__ 1
#define __CUDACC_RELAXED_CONSTEXPR__ 1

#include <__clang_cuda_runtime_wrapper.h>
#include <assert.h>
#include <stdio.h>
#include <time.h>

// Clang ignores the attribute behind this, so Cuvee finds such variables by their section.
#undef __managed__
#define __managed__ __attribute__((device, section("cuvee.managed")))

#include <cuvee/detail/host_math.hpp>
#include <cuvee/detail/intrinsics.hpp>
