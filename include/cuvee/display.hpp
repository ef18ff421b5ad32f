// Images, plots, tables and progress bars. They appear in a notebook, and elsewhere become files or
// text.
#pragma once

#include <cuda_runtime_api.h>

#include <chrono>
#include <cstdint>
#include <cuvee/error.hpp>
#include <iterator>
#include <optional>
#include <sstream>
#include <string>
#include <type_traits>
#include <vector>

#pragma GCC visibility push(default)
namespace cuvee {

/// One thing to show, in each of the forms that it has.
struct Rich {
  std::string text;
  std::string html;
  std::string svg;
  std::string png;
  std::string widget;  ///< The identifier of a widget's model.
  std::string bundle;  ///< Further forms, as a JSON object by MIME type.
};

/// Outside a notebook, a picture goes to a new file in the current folder, whose name is printed.
void display(const Rich& content);

template <class T>
  requires requires(const T& value) { value.rich(); }
void display(const T& value) {
  display(value.rich());
}

/// Clears a notebook cell's output as soon as there is something to replace it.
void clear_output();

std::string escape_html(const std::string& text);

enum class ColourMap : uint8_t { grey, viridis, magma, coolwarm };

struct Shading {
  ColourMap map = ColourMap::viridis;
  std::optional<double> low;   ///< By default the least finite value.
  std::optional<double> high;  ///< By default the greatest.
};

/// Pixels in rows from the top down.
class Image {
 public:
  Image(std::vector<uchar4> pixels, int width, int height);
  /// NaN is transparent.
  Image(const std::vector<double>& values, int width, int height, const Shading& shading);

  int width() const { return width_; }
  int height() const { return height_; }
  const std::vector<uchar4>& pixels() const { return pixels_; }

  std::string png() const;
  void save(const std::string& path) const;
  Rich rich() const;

 private:
  std::vector<uchar4> pixels_;
  int width_;
  int height_;
};

namespace detail {

size_t pixel_count(int width, int height);

/// From the memory of either the host or the device, once kernels have finished.
template <class T>
std::vector<T> fetch(const T* data, size_t count) {
  std::vector<T> copy(count);
  cudaError_t status = cudaDeviceSynchronize();
  if (status == cudaSuccess) {
    status = cudaMemcpy(copy.data(), data, count * sizeof(T), cudaMemcpyDefault);
  }
  if (status != cudaSuccess) {
    throw Error(std::string("cannot read the values to show: ") + cudaGetErrorString(status));
  }
  return copy;
}

template <class Channel>
unsigned char to_byte(Channel value) {
  if constexpr (std::is_floating_point_v<Channel>) {
    return value > 0 ? static_cast<unsigned char>(value < 1 ? (value * 510 + 1) / 2 : 255) : 0;
  } else {
    return value;
  }
}

template <class Range>
std::vector<double> to_doubles(const Range& values) {
  return {std::begin(values), std::end(values)};
}

template <class T>
std::string to_text(const T& value) {
  std::ostringstream stream;
  stream << std::boolalpha << value;
  return stream.str();
}

}  // namespace detail

/// Numbers go through a colour map. `uchar3` and `uchar4` are colours as they stand, and `float3`
/// and `float4` are colours from 0 to 1. The pointer may be the host's or the device's.
template <class T>
Image image(const T* data, int width, int height, const Shading& shading = {}) {
  const std::vector<T> values = detail::fetch(data, detail::pixel_count(width, height));
  if constexpr (requires(T colour) { colour.z; }) {
    std::vector<uchar4> pixels;
    pixels.reserve(values.size());
    for (const T& colour : values) {
      using detail::to_byte;
      pixels.push_back({to_byte(colour.x), to_byte(colour.y), to_byte(colour.z), 255});
      if constexpr (requires { colour.w; }) pixels.back().w = to_byte(colour.w);
    }
    return {std::move(pixels), width, height};
  } else {
    return {detail::to_doubles(values), width, height, shading};
  }
}

template <class T>
Image image(const std::vector<T>& values, int width, int height, const Shading& shading = {}) {
  if (values.size() != detail::pixel_count(width, height)) {
    throw Error("an image needs width * height values, not " + std::to_string(values.size()));
  }
  return image(values.data(), width, height, shading);
}

/// Lines on shared axes. A value that is not finite leaves a gap.
class Plot {
 public:
  explicit Plot(std::string title = "") : title_(std::move(title)) {}

  Plot& line(std::vector<double> xs, std::vector<double> ys, std::string label = "");

  template <class Xs, class Ys>
    requires(!std::is_convertible_v<Ys, std::string>)
  Plot& line(const Xs& xs, const Ys& ys, std::string label = "") {
    return line(detail::to_doubles(xs), detail::to_doubles(ys), std::move(label));
  }

  /// Against the values' indices.
  template <class Ys>
  Plot& line(const Ys& ys, std::string label = "") {
    std::vector<double> xs(std::size(ys));
    for (size_t index = 0; index < xs.size(); ++index) xs[index] = double(index);
    return line(std::move(xs), detail::to_doubles(ys), std::move(label));
  }

  std::string svg() const;
  void save(const std::string& path) const;
  Rich rich() const;

 private:
  struct Line {
    std::vector<double> xs;
    std::vector<double> ys;
    std::string label;
  };

  std::string title_;
  std::vector<Line> lines_;
};

/// A plot of one line, from the arguments of `Plot::line`.
template <class... Arguments>
Plot plot(const Arguments&... arguments) {
  return Plot().line(arguments...);
}

class Table {
 public:
  explicit Table(std::vector<std::string> headings) : rows_{std::move(headings)} {}

  template <class... Cells>
  Table& row(const Cells&... cells) {
    return add_row({detail::to_text(cells)...});
  }
  Table& add_row(std::vector<std::string> cells);
  Rich rich() const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

/// A bar that appears when it is made. Updates are cheap, since only some are drawn.
class Progress {
 public:
  explicit Progress(size_t total, std::string label = "");

  void update(size_t done);
  void advance(size_t steps = 1) { update(done_ + steps); }

 private:
  void draw(bool first);

  size_t total_;
  size_t done_ = 0;
  std::string label_;
  std::string identifier_;
  std::chrono::steady_clock::time_point drawn_;
};

}  // namespace cuvee
#pragma GCC visibility pop
