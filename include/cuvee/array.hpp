// N-dimensional arrays in device memory, with NumPy's rules. See docs/arrays.md.
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <cuvee/error.hpp>
#include <fstream>
#include <memory>
#include <optional>
#include <sstream>
#include <vector>

// The host only plans launches. This tells Cuvee to spend little time on optimising that.
#ifndef __CUDA_ARCH__
#pragma clang attribute push(__attribute__((minsize)), apply_to = function)
#endif

#include <cuvee/array/array.hpp>
#include <cuvee/array/create.hpp>
#include <cuvee/array/operators.hpp>
#include <cuvee/array/print.hpp>
#include <cuvee/array/rearrange.hpp>
#include <cuvee/array/reduce.hpp>
#include <cuvee/array/scan.hpp>
#include <cuvee/array/sort.hpp>

#ifndef __CUDA_ARCH__
#pragma clang attribute pop
#endif

// This one has loops over the elements.
#include <cuvee/array/npy.hpp>
