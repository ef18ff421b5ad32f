// Reads other libraries' arrays without copying them.
#pragma once

#include <cuda_runtime_api.h>
#include <nanobind/nanobind.h>

#include <array>
#include <cstdint>

#include "embedding/embedding.hpp"

struct DLPackExchangeAPI;

namespace cuvee::python {

namespace nb = nanobind;

inline constexpr int most_axes = 16;
inline constexpr int on_host = -1;
/// Two small numbers can be added in 32 bits.
inline constexpr int64_t most_small = (1 << 30) - 1;

/// An element type. The package gives out the numbers, and alone knows what they mean.
struct Element {
  uint32_t number;
  uint32_t size;
};

struct Array {
  enum Flag : uint8_t { writable = 1, row_major = 2, column_major = 4, small = 8, on_gpu = 16 };

  embedding::Span span() const;
  int64_t count() const;
  /// `small` is said of every extent, of the count, and of every distance in elements.
  uint8_t flags() const;
  void make_row_major();

  char* data;
  Element element;
  int rank;
  int gpu;  ///< Its number, or `on_host`.
  bool is_writable;
  bool has_stream;  ///< Whether the producer named one.
  cudaStream_t stream;
  std::array<int64_t, most_axes> shape;
  std::array<int64_t, most_axes> strides;  ///< In bytes.
};

/// An attribute's name, made once.
struct Name : nb::handle {
  explicit Name(const char* text) : handle(PyUnicode_InternFromString(text)) {}
};

/// What cuvee._arguments has for this module, which imports it at the first launch.
nb::handle package_member(const char* name);

/// For a NumPy dtype, an array interface's type, or DLPack's code and bits as one integer.
Element element_for(nb::handle key);

void read_sizes(nb::handle shape, nb::handle strides, Array& array);

void read_numpy(nb::handle object, Array& array);
void read_cupy(nb::handle object, Array& array);
void read_exchanged(nb::handle object, const DLPackExchangeAPI& api, Array& array);
/// By __cuda_array_interface__ or __dlpack__. Returns what must outlive the use of the array, which
/// is null if the object has neither.
nb::object read_by_protocol(nb::handle object, Array& array);

}  // namespace cuvee::python
