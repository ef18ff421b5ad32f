// NumPy's .npy files.
#pragma once

#include <cuvee/array/array.hpp>
#include <fstream>
#include <string>

namespace cuvee {
namespace detail {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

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

struct NpyHeader {
  NpyHeader(std::istream& file, const std::string& path) : path(path) {
    unsigned char start[8] = {};
    file.read(reinterpret_cast<char*>(start), sizeof start);
    require(file && std::memcmp(start, npy_magic.data(), npy_magic.size()) == 0);
    std::uint32_t length = 0;
    file.read(reinterpret_cast<char*>(&length), start[6] == 1 ? 2 : 4);
    require(length < 1 << 20);
    text.resize(length);
    require(bool(file.read(text.data(), length)));

    type = field("'descr'", '\'', '\'');
    require(type.size() >= 2);
    is_column_major = field("'fortran_order'", ':', ',').find("True") != std::string::npos;
    std::istringstream extents(field("'shape'", '(', ')'));
    for (Index extent = 0; extents >> extent; extents.ignore(1)) shape.push_back(extent);
    require(extents.eof());
  }

  void require(bool holds) const {
    if (!holds) reject("'", path, "' is not a .npy file");
  }

  std::string field(std::string_view key, char open, char close) const {
    const size_t named = text.find(key);
    require(named != std::string::npos);
    const size_t first = text.find(open, named + key.size());
    const size_t last = text.find(close, first + 1);
    require(first != std::string::npos && last != std::string::npos);
    return text.substr(first + 1, last - first - 1);
  }

  std::string path, text, type;
  bool is_column_major;
  Shape shape;
};

}  // namespace detail

template <ArrayLike A, class T = detail::ValueOf<A>>
void save(const std::string& path, const A& source) {
  std::vector<char> bytes(source.size() * sizeof(T));
  detail::in_memory(source).to_host(reinterpret_cast<T*>(bytes.data()));
  std::ostringstream fields;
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
  if (header.type.substr(1) != detail::npy_type<T>())
    detail::reject("'", path, "' holds elements of type ", header.type.substr(1), ", not ",
                   detail::npy_type<T>());
  detail::validate(header.shape, sizeof(T));
  const std::streamoff start = file.tellg();
  const auto size = std::streamsize(header.shape.count() * sizeof(T));
  if (std::streamoff(file.seekg(0, std::ios::end).tellg()) - start < size)
    detail::reject("'", path, "' is too short for its shape ", header.shape);
  std::vector<char> bytes(size);
  if (!file.seekg(start).read(bytes.data(), size)) detail::reject("cannot read '", path, "'");
  for (auto element = bytes.begin(); header.type[0] == '>' && element != bytes.end();
       element += sizeof(T))
    std::reverse(element, element + sizeof(T));
  const auto* values = reinterpret_cast<const T*>(bytes.data());
  if (!header.is_column_major) return Array<T>::from_host(values, header.shape);
  std::vector<Index> transposed = header.shape;
  std::reverse(transposed.begin(), transposed.end());
  return Array<T>::from_host(values, transposed).transpose().copy();
}

}  // namespace cuvee
