// What comes before the elements in a .npy file: a version, and a Python dictionary.
#pragma once

#include <cuvee/array/shape.hpp>
#include <istream>
#include <string>
#include <string_view>

namespace cuvee::detail {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

class NpyHeader {
 public:
  /// Leaves the file at its first element.
  NpyHeader(std::istream& file, const std::string& path) : path_(path) {
    const std::string text = read_text(file);
    rest_ = text;
    unsigned seen = 0;
    for (require(accept("{")); !accept("}"); accept(",")) {
      const std::string key = quoted();
      require(accept(":"));
      if (key == "descr") {
        read_type();
        seen |= 1;
      } else if (key == "fortran_order") {
        is_column_major = accept("True");
        require(is_column_major || accept("False"));
        seen |= 2;
      } else {
        require(key == "shape");
        read_shape();
        seen |= 4;
      }
    }
    require(seen == 7);
  }

  std::string type;  ///< Such as "f4".
  bool is_big_endian = false;
  bool is_column_major = false;
  Shape shape;

 private:
  static constexpr std::uint32_t most_bytes = 1 << 20;

  void require(bool holds) const {
    if (!holds) reject("'", path_, "' is not a .npy file");
  }

  std::string read_text(std::istream& file) const {
    char start[8] = {};
    file.read(start, sizeof start);
    if (start[0] == 'P' && start[1] == 'K')
      reject("'", path_, "' is an archive, as .npz files are: unzip it, and load a .npy file");
    require(std::string_view(start, sizeof start).starts_with(npy_magic));
    const int version = std::uint8_t(start[6]);
    if (file && (version < 1 || version > 3))
      reject("'", path_, "' is of version ", version, ", and only 1 to 3 can be read");
    std::uint32_t length = 0;
    file.read(reinterpret_cast<char*>(&length), version == 1 ? 2 : 4);
    if (length > most_bytes) reject("'", path_, "' has a header of more than 1 MiB");
    std::string text(length, ' ');
    if (!file.read(text.data(), length)) reject("'", path_, "' is too short for its header");
    return text;
  }

  bool accept(std::string_view word) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    const bool found = rest_.starts_with(word);
    if (found) rest_.remove_prefix(word.size());
    return found;
  }

  std::string quoted() {
    const bool is_single = accept("'");
    require(is_single || accept("\""));
    const size_t length = rest_.find(is_single ? '\'' : '"');
    require(length != rest_.npos);
    std::string text(rest_.substr(0, length));
    rest_.remove_prefix(length + 1);
    return text;
  }

  void read_type() {
    if (accept("[")) reject("'", path_, "' holds records, not numbers");
    type = quoted();
    is_big_endian = type.starts_with('>');
    if (type.find_first_of("<>|=") == 0) type.erase(0, 1);
  }

  void read_shape() {
    shape = {};
    for (require(accept("(")); !accept(")");) {
      if (shape.rank() == max_rank) reject("'", path_, "' has more than 8 axes");
      const size_t digits = rest_.find_first_not_of("0123456789");
      require(digits > 0 && digits < 19);
      shape.push_back(std::stoll(std::string(rest_.substr(0, digits))));
      rest_.remove_prefix(digits);
      accept("L");  // As Python 2 wrote them.
      require(accept(",") || rest_.starts_with(')'));
    }
  }

  std::string path_;
  std::string_view rest_;
};

}  // namespace cuvee::detail
