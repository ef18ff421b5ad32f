// Turns points, lines and areas into grids of numbers and then pictures, as Datashader does.
// See docs/rasters.md.
#pragma once

#include <cuvee/array.hpp>
#include <cuvee/display.hpp>

// As in array.hpp.
#ifndef __CUDA_ARCH__
#pragma clang attribute push(__attribute__((minsize)), apply_to = function)
#endif

#include <cuvee/raster/aggregates.hpp>
#include <cuvee/raster/canvas.hpp>

#ifndef __CUDA_ARCH__
#pragma clang attribute pop
#endif

// This one has loops over the pixels.
#include <cuvee/raster/shade.hpp>
