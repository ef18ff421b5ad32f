// Prints arrays as NumPy's `print` does. Of a large one, only the corners leave the device.
#pragma once

#include <charconv>
#include <cmath>
#include <cuvee/array/array.hpp>
#include <string>

namespace cuvee {
namespace detail {

inline constexpr Index most_printed = 1000;
inline constexpr Index printed_edge = 3;
inline constexpr size_t printed_line = 75;
inline constexpr int printed_digits = 8;

/// A finite number, with the fewest digits that identify it.
struct Digits {
  template <class T>
  Digits(T value, bool scientific, int most_digits) {
    const double wide = convert<double>(value);
    const auto format = scientific ? std::chars_format::scientific : std::chars_format::fixed;
    char buffer[400];
    std::string text;
    for (int digits = 0; digits <= most_digits; ++digits) {
      text.assign(buffer, std::to_chars(buffer, std::end(buffer), wide, format, digits).ptr);
      if (convert<double>(convert<T>(std::strtod(text.c_str(), nullptr))) == wide) break;
    }
    const size_t mark = least(text.find('e'), text.size());
    const size_t point = least(text.find('.'), mark);
    whole = text.substr(0, point);
    fraction = text.substr(point, mark - point).erase(0, 1);
    fraction.erase(fraction.find_last_not_of('0') + 1);
    exponent = text.substr(mark);
  }

  std::string whole, fraction, exponent;
};

inline std::string name_of_non_finite(double value) {
  return value != value ? "nan" : value < 0 ? "-inf" : "inf";
}

template <Real T>
std::vector<std::string> words_for(const std::vector<T>& values) {
  double low = INFINITY, high = 0;
  for (const T value : values) {
    const double size = std::fabs(convert<double>(value));
    if (std::isfinite(size) && size > 0) low = least(low, size), high = most(high, size);
  }
  const double limit = sizeof(T) == 8 ? 1e8 : sizeof(T) == 4 ? 1e6 : 1e3;
  const bool scientific =
      high >= limit || low < convert<double>(convert<T>(1e-4)) || high / low > 1000;
  size_t fraction = 0, exponent = 0;
  for (const T value : values) {
    if (!std::isfinite(convert<double>(value))) continue;
    const Digits digits(value, scientific, printed_digits);
    fraction = most(fraction, digits.fraction.size());
    exponent = most(exponent, digits.exponent.size());
  }
  std::vector<std::string> words;
  for (const T value : values) {
    if (!std::isfinite(convert<double>(value))) {
      words.push_back(name_of_non_finite(convert<double>(value)));
      continue;
    }
    // In scientific notation, all show as many of their digits as the longest.
    Digits digits = scientific ? Digits(convert<double>(value), true, int(fraction))
                               : Digits(value, false, printed_digits);
    digits.fraction.resize(fraction, scientific ? '0' : ' ');
    if (scientific) digits.exponent.insert(2, exponent - digits.exponent.size(), '0');
    words.push_back(digits.whole + '.' + digits.fraction + digits.exponent);
  }
  return words;
}

template <std::integral T>
std::vector<std::string> words_for(const std::vector<T>& values) {
  std::vector<std::string> words;
  words.reserve(values.size());
  for (const T value : values)
    words.push_back(std::is_same_v<T, bool> ? value ? " True" : "False" : std::to_string(value));
  return words;
}

template <class T>
std::string word_for_scalar(T value) {
  if constexpr (Real<T>) {
    const double size = std::fabs(convert<double>(value));
    if (!std::isfinite(size)) return name_of_non_finite(convert<double>(value));
    const double limit = sizeof(T) == 8 ? 1e16 : sizeof(T) == 4 ? 1e6 : 1e3;
    const bool scientific = size >= limit || (size > 0 && size < 1e-4);
    const Digits digits(value, scientific, 24);
    const char* none = scientific ? "" : ".0";
    return digits.whole + (digits.fraction.empty() ? none : '.' + digits.fraction) +
           digits.exponent;
  } else {
    return std::is_same_v<T, bool> ? value ? "True" : "False" : std::to_string(value);
  }
}

class Printer {
 public:
  Printer(const Shape& shape, std::vector<std::string> words)
      : shape_(shape), words_(std::move(words)) {
    for (const std::string& word : words_) width_ = most(width_, word.size());
  }

  static bool skips(const Shape& shape, int axis) {
    return shape.count() > most_printed && shape[axis] > 2 * printed_edge;
  }

  std::string text(int axis = 0) {
    const bool is_last = axis == shape_.rank() - 1;
    const std::string indent(axis + 1, ' ');
    const Index items = skips(shape_, axis) ? 2 * printed_edge + 1 : shape_[axis];
    std::string out = "[";
    size_t column = indent.size();
    for (Index item = 0; item < items; ++item) {
      const bool is_gap = skips(shape_, axis) && item == printed_edge;
      const std::string part = is_gap ? "..." : is_last ? next_word() : text(axis + 1);
      if (item > 0 && (!is_last || column + 1 + part.size() > printed_line - shape_.rank())) {
        out.erase(out.find_last_not_of(' ') + 1);
        out.append(most(shape_.rank() - axis - 1, 1), '\n').append(indent);
        column = indent.size();
      } else if (item > 0) {
        out += ' ';
        ++column;
      }
      out += part;
      column += part.size();
    }
    return out + ']';
  }

 private:
  std::string next_word() {
    std::string& word = words_[next_++];
    return word.insert(0, width_ - word.size(), ' ');
  }

  Shape shape_;
  std::vector<std::string> words_;
  size_t width_ = 0;
  size_t next_ = 0;
};

/// Appends the printed elements of `part`, which is `shape` without the axes before `axis`. Plain
/// copies fetch them, since compiling a kernel would take longer.
template <class T>
void fetch_printed(std::vector<T>& values, const Array<T>& part, const Shape& shape, int axis) {
  if (part.is_contiguous() && (shape.count() <= most_printed || axis == shape.rank())) {
    std::vector<std::conditional_t<std::is_same_v<T, bool>, char, T>> fetched(part.size());
    copy_bytes(fetched.data(), part.data(), fetched.size() * sizeof(T), cudaMemcpyDeviceToHost);
    values.insert(values.end(), fetched.begin(), fetched.end());
    return;
  }
  for (Index index = 0; index < shape[axis]; ++index) {
    if (index == printed_edge && Printer::skips(shape, axis)) index = shape[axis] - printed_edge;
    fetch_printed(values, part[index], shape, axis + 1);
  }
}

}  // namespace detail

template <ArrayLike A, detail::Number T = detail::ValueOf<A>>
std::string to_string(const A& source) {
  const Array<T> array = detail::in_memory(source);
  if (array.empty()) return "[]";
  if (array.rank() == 0) return detail::word_for_scalar(array.item());
  std::vector<T> values;
  detail::fetch_printed(values, array, array.shape(), 0);
  return detail::Printer(array.shape(), detail::words_for(values)).text();
}

template <ArrayLike A>
  requires detail::Number<detail::ValueOf<A>>
std::ostream& operator<<(std::ostream& out, const A& source) {
  return out << to_string(source);
}

}  // namespace cuvee
