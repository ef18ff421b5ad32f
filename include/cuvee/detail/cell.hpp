// What the interpreter's cells see besides the prelude, and how their values are shown.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cuvee/detail/value_writer.hpp>
#include <iostream>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

extern "C" bool __cuvee_step(void (*statement)());

namespace cuvee::detail {

template <class T>
void write_value(ValueWriter& out, T&& value);

/// Takes the calls of `__builtin_dump_struct`, which are meant for `printf`.
struct FieldWriter {
  template <class... Arguments>
  void operator()(const char* format, Arguments... arguments) const {
    if constexpr (sizeof...(arguments) >= 3) {
      field(format, arguments...);
    } else {
      out.struct_part(format);
    }
  }

  void field(const char*, const char*, const char*, const char* name) const { out.field(name); }

  template <class T>
  void field(const char* format, const char*, const char*, const char* name, T value) const {
    out.field(name);
    if constexpr (std::is_pointer_v<T> && std::is_object_v<std::remove_pointer_t<T>>) {
      if constexpr (requires { sizeof(*value); }) {
        if (__builtin_strchr(format, '*')) return write_value(out, *value);
      }
    }
    write_value(out, value);
  }

  template <class T>
  void field(const char*, const char*, const char*, const char* name, size_t, T bits) const {
    out.field(name);
    write_value(out, bits);
  }

  ValueWriter& out;
};

template <class Range>
void write_elements(ValueWriter& out, Range& range) {
  constexpr size_t most_shown = 100;
  size_t count = 0;
  out.text("{");
  for (auto&& element : range) {
    if (count > 0) out.text(", ");
    if (count++ == most_shown) {
      out.text("...");
      break;
    }
    if constexpr (requires { typename Range::mapped_type; }) {
      write_value(out, element.first);
      out.text(": ");
      write_value(out, element.second);
    } else if constexpr (std::is_same_v<std::remove_const_t<Range>, std::vector<bool>>) {
      write_value(out, bool(element));
    } else {
      write_value(out, element);
    }
  }
  out.text("}");
}

template <class Tuple, size_t... indices>
void write_tuple(ValueWriter& out, Tuple& tuple, std::index_sequence<indices...>) {
  out.text("(");
  ((out.text(indices == 0 ? "" : ", "), write_value(out, get<indices>(tuple))), ...);
  out.text(")");
}

template <class T>
void write_object(ValueWriter& out, T& value) {
  using Plain = std::remove_cv_t<T>;
  // Only a free function counts, or whatever converts to bool would be shown as one.
  if constexpr (requires { operator<<(out.stream(), value); }) {
    out.stream() << value;
  } else if constexpr (requires { std::begin(value) != std::end(value); }) {
    write_elements(out, value);
  } else if constexpr (requires { std::tuple_size<Plain>::value, get<0>(value); }) {
    write_tuple(out, value, std::make_index_sequence<std::tuple_size_v<Plain>>());
  } else if constexpr (requires { value.has_value(), *value; }) {
    value.has_value() ? write_value(out, *value) : out.text("nullopt");
  } else if constexpr (requires { value.valueless_by_exception(); }) {
    visit([&](auto& held) { write_value(out, held); }, value);
  } else if constexpr (requires { value.to_vector(); }) {
    write_value(out, value.to_vector());
  } else if constexpr (requires { value.load(), value.is_lock_free(); }) {
    write_value(out, value.load());
  } else if constexpr (!std::is_aggregate_v<Plain> && requires { value.operator float(); }) {
    out.number(float(value));
  } else {
    __builtin_dump_struct(&value, FieldWriter{out});
  }
}

template <class T>
void write_value(ValueWriter& out, T&& value) {
  using Plain = std::remove_cvref_t<T>;
  if constexpr (std::is_same_v<Plain, bool>) {
    out.text(value ? "true" : "false");
  } else if constexpr (std::is_same_v<Plain, char>) {
    out.quoted({const_cast<const char*>(&value), 1}, '\'');
  } else if constexpr (std::is_same_v<Plain, cudaError_t>) {
    out.text(cudaGetErrorName(value));
  } else if constexpr (std::is_floating_point_v<Plain>) {
    out.number(value);
  } else if constexpr (std::is_integral_v<Plain>) {
    out.integer(value);
  } else if constexpr (std::is_enum_v<Plain>) {
    out.integer(static_cast<std::underlying_type_t<Plain>>(value));
  } else if constexpr (std::is_null_pointer_v<Plain>) {
    out.address(nullptr);
  } else if constexpr (std::is_array_v<Plain> && std::is_convertible_v<T, const char*>) {
    out.quoted({value, strnlen(value, sizeof value)}, '"');
  } else if constexpr (std::is_same_v<Plain, const char*> || std::is_same_v<Plain, char*>) {
    value ? out.quoted(value, '"') : out.address(nullptr);
  } else if constexpr (std::is_same_v<Plain, std::string> ||
                       std::is_same_v<Plain, std::string_view>) {
    out.quoted(value, '"');
  } else if constexpr (std::is_array_v<Plain>) {
    write_elements(out, value);
  } else if constexpr (std::is_pointer_v<Plain> || std::is_function_v<Plain>) {
    out.address((const void*)value);
  } else if constexpr (std::is_class_v<Plain> || std::is_union_v<Plain>) {
    write_object(out, value);
  } else {
    out.text("(cannot be shown)");
  }
}

/// Stands before a comma and a cell's last expression. If that is void, the comma is the plain one.
struct Result {
  Result() { before_result(); }

  template <class T>
  void operator,([[maybe_unused]] T&& value) const {
#ifndef __CUDA_ARCH__
    if constexpr (requires { show_result(value.rich()); }) {
      show_result(value.rich());
    } else if constexpr (requires { mime_bundle_repr(value).dump(); }) {
      show_bundle(mime_bundle_repr(value).dump());  // As xeus's other C++ kernels do.
    } else if constexpr (!std::is_base_of_v<std::ios_base, std::remove_cvref_t<T>>) {
      ValueWriter out;
      write_value(out, value);
      out.show();
    }
#endif
  }
};

/// Likewise, for a value that must be computed although nothing uses it.
struct Kept {
  template <class T>
  void operator,(T&& value) const {
    asm volatile("" : : "r"(__builtin_addressof(value)) : "memory");
  }
};

}  // namespace cuvee::detail

using __cuvee_result = cuvee::detail::Result;
