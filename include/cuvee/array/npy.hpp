// NumPy's .npy files.
#pragma once

#include <cuvee/array/array.hpp>
#include <cuvee/array/npy_header.hpp>
#include <fstream>
#include <string>

namespace cuvee {
namespace detail {

/// NumPy's name for a type, without its byte order.
template <Number T>
std::string npy_type() {
  static_assert(!std::is_same_v<T, __nv_bfloat16>, "NumPy has no bfloat16");
  return {std::is_same_v<T, bool> ? 'b'
          : Real<T>               ? 'f'
          : std::is_signed_v<T>   ? 'i'
                                  : 'u',
          char('0' + sizeof(T))};
}

}  // namespace detail

template <ArrayLike A, class T = detail::ValueOf<A>>
void save(const std::string& path, const A& source) {
  std::vector<char> bytes(source.size() * sizeof(T));
  detail::in_memory(source).to_host(reinterpret_cast<T*>(bytes.data()));
  std::ostringstream fields;
  fields.imbue(std::locale::classic());  // The program's own may write 1,000.
  fields << "{'descr': '<" << detail::npy_type<T>()
         << "', 'fortran_order': False, 'shape': " << source.shape() << ", }";
  std::string header = fields.str();
  header.append(63 - (header.size() + 10) % 64, ' ').push_back('\n');  // Aligns the data.
  std::ofstream file(path, std::ios::binary);
  file << detail::npy_magic << '\1' << '\0' << char(header.size()) << char(header.size() >> 8)
       << header;
  if (!file.write(bytes.data(), std::streamsize(bytes.size())).flush())
    detail::reject("cannot write '", path, "'");
}

/// The file's elements must be of type T.
template <class T = float>
Array<T> load(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) detail::reject("cannot open '", path, "'");
  const detail::NpyHeader header(file, path);
  if (header.type != detail::npy_type<T>())
    detail::reject("'", path, "' holds elements of type ", header.type, ", not ",
                   detail::npy_type<T>());
  detail::validate(header.shape, sizeof(T));
  const std::streamoff start = file.tellg();
  const auto size = std::streamsize(header.shape.count() * sizeof(T));
  if (std::streamoff(file.seekg(0, std::ios::end).tellg()) - start < size)
    detail::reject("'", path, "' is too short for its shape ", header.shape);
  std::vector<char> bytes(size);
  if (!file.seekg(start).read(bytes.data(), size)) detail::reject("cannot read '", path, "'");
  for (auto element = bytes.begin(); header.is_big_endian && element != bytes.end();
       element += sizeof(T))
    std::reverse(element, element + sizeof(T));
  const auto* values = reinterpret_cast<const T*>(bytes.data());
  if (!header.is_column_major) return Array<T>::from_host(values, header.shape);
  std::vector<Index> transposed = header.shape;
  std::reverse(transposed.begin(), transposed.end());
  return Array<T>::from_host(values, transposed).transpose().copy();
}

}  // namespace cuvee
