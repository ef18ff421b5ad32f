// Seeded inputs that are the same under every compiler and standard library.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace bench {

// SplitMix64's output function: independent bits for each counter value.
inline std::uint64_t scramble(std::uint64_t counter) {
  std::uint64_t bits = (counter + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

class Random {
 public:
  // In [low, high).
  int integer(int low, int high) {
    return low + static_cast<int>((next() >> 32) * (high - low) >> 32);
  }

  template <class T = int>
  std::vector<T> integers(int low, int high, std::size_t count) {
    std::vector<T> values(count);
    for (T& value : values) value = static_cast<T>(integer(low, high));
    return values;
  }

  // In (low, high). Computed in double, so that fused arithmetic does not change the floats.
  std::vector<float> uniform(double low, double high, std::size_t count) {
    std::vector<float> values(count);
    for (float& value : values) {
      double fraction = (integer(0, 1 << 23) + 0.5) / (1 << 23);
      value = static_cast<float>(low + (high - low) * fraction);
    }
    return values;
  }

 private:
  std::uint64_t next() { return scramble(counter_++); }

  std::uint64_t counter_ = std::uint64_t{1} << 40;  // clear of the counters that digests use
};

struct SparsePattern {
  std::vector<int> starts, columns;
};

// Rows of 4 to 28 entries near the diagonal, as in an unstructured mesh.
inline SparsePattern banded_pattern(Random& random, int rows) {
  constexpr int reach = 2048;
  SparsePattern pattern;
  pattern.starts.push_back(0);
  for (int row = 0; row < rows; ++row) {
    int entries = random.integer(4, 29), gap = 2 * reach / entries;
    for (int entry = 0; entry < entries; ++entry) {
      int column = row - reach + entry * gap + random.integer(0, gap);
      pattern.columns.push_back(std::clamp(column, 0, rows - 1));
    }
    pattern.starts.push_back(static_cast<int>(pattern.columns.size()));
  }
  return pattern;
}

// The centre of the i-th of `count` equal cells that cover [-1, 1].
inline double centre(int i, int count) { return (i + 0.5) * 2 / count - 1; }

// For each pixel, the (x, y) that a gentle ripple moves it to.
inline std::vector<float> rippled_points(int side) {
  std::vector<double> sway(side);
  for (int column = 0; column < side; ++column) {
    sway[column] = 0.03 * std::cos(5 * centre(column, side));
  }
  std::vector<float> points;
  points.reserve(std::size_t{2} * side * side);
  for (int row = 0; row < side; ++row) {
    double y = centre(row, side), shift = 0.03 * std::sin(7 * y);
    for (int column = 0; column < side; ++column) {
      points.push_back(static_cast<float>(centre(column, side) + shift));
      points.push_back(static_cast<float>(y + sway[column]));
    }
  }
  return points;
}

// For each pixel, the unit vector from a pinhole camera.
inline std::vector<float> ray_directions(int side) {
  std::vector<float> directions;
  for (int i = 0; i < side * side; ++i) {
    double x = centre(i % side, side), y = centre(i / side, side);
    double length = std::sqrt(x * x + y * y + 16);
    for (double part : {x, y, 4.0}) directions.push_back(static_cast<float>(part / length));
  }
  return directions;
}

}  // namespace bench
