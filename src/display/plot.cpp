#include <algorithm>
#include <array>
#include <cmath>

#include "display/surface.hpp"
#include "support/error.hpp"

namespace cuvee {
namespace {

constexpr int width = 640;
constexpr int height = 360;
constexpr int left = 70;
constexpr int right = width - 20;
constexpr int top = 30;
constexpr int bottom = height - 30;
constexpr std::array colours = {"#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b"};

class Axis {
 public:
  Axis(int start, int end) : start_(start), end_(end) {}

  void cover(const std::vector<double>& values) {
    for (const double value : values) {
      if (!std::isfinite(value)) continue;
      low_ = std::min(low_, value);
      high_ = std::max(high_, value);
    }
  }

  /// Widens the range to round numbers, and returns those within it.
  std::vector<double> choose_ticks() {
    if (low_ > high_) low_ = high_ = 0;
    if (high_ - low_ <= std::abs(low_) * 1e-12) {
      const double margin = low_ == 0 ? 1 : std::abs(low_) / 10;
      low_ -= margin;
      high_ += margin;
    }
    const double rough = high_ / 6 - low_ / 6;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    const double step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : 2);
    const double first = std::floor(low_ / step);
    const double last = std::ceil(high_ / step);
    std::vector<double> ticks;
    for (int index = 0; index <= last - first; ++index) ticks.push_back((first + index) * step);
    low_ = first * step;
    high_ = last * step;
    return ticks;
  }

  double position(double value) const {
    return start_ + (end_ - start_) * ((value - low_) / (high_ - low_));
  }

 private:
  double start_;
  double end_;
  double low_ = HUGE_VAL;
  double high_ = -HUGE_VAL;
};

std::string label(double x, double y, const char* anchor, const std::string& text,
                  const char* colour = "#333") {
  return std::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}" fill="{}">{}</text>)", x, y,
                     anchor, colour, escape_html(text));
}

std::string path(const std::string& steps, const char* colour, double thickness) {
  return std::format(R"(<path d="{}" fill="none" stroke="{}" stroke-width="{}"/>)", steps, colour,
                     thickness);
}

}  // namespace

Plot& Plot::line(std::vector<double> xs, std::vector<double> ys, std::string label) {
  if (xs.size() != ys.size()) fail("a line has {} x values but {} y values", xs.size(), ys.size());
  lines_.push_back({std::move(xs), std::move(ys), std::move(label)});
  return *this;
}

std::string Plot::svg() const {
  Axis across(left, right);
  Axis up(bottom, top);
  for (const Line& line : lines_) {
    across.cover(line.xs);
    up.cover(line.ys);
  }
  std::string text = std::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="{}" font-family="sans-serif" )"
      R"(font-size="12"><rect width="100%" height="100%" fill="white"/>)",
      width, height);
  text += label(width / 2.0, top - 12, "middle", title_);
  for (const double tick : across.choose_ticks()) {
    text += path(std::format("M{:.1f} {}V{}", across.position(tick), top, bottom), "#ddd", 1);
    text += label(across.position(tick), bottom + 18, "middle", std::format("{:g}", tick));
  }
  for (const double tick : up.choose_ticks()) {
    text += path(std::format("M{} {:.1f}H{}", left, up.position(tick), right), "#ddd", 1);
    text += label(left - 6, up.position(tick) + 4, "end", std::format("{:g}", tick));
  }
  for (size_t number = 0; number < lines_.size(); ++number) {
    const Line& line = lines_[number];
    std::string steps;
    bool drawing = false;
    for (size_t index = 0; index < line.xs.size(); ++index) {
      const double x = across.position(line.xs[index]);
      const double y = up.position(line.ys[index]);
      const bool continues = std::exchange(drawing, std::isfinite(x) && std::isfinite(y));
      if (drawing) steps += std::format("{}{:.1f} {:.1f}", continues ? 'L' : 'M', x, y);
    }
    const char* colour = colours[number % colours.size()];
    text += path(steps, colour, 1.5);
    text += label(right - 8, top + 16 * double(number + 1), "end", line.label, colour);
  }
  return text + "</svg>";
}

void Plot::save(const std::string& path) const {
  if (!path.ends_with(".svg")) fail("a plot is saved as SVG, so '{}' should end in .svg", path);
  write_file(path, svg());
}

Rich Plot::rich() const { return {.text = "a plot", .svg = svg()}; }

}  // namespace cuvee
