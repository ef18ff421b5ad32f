// Aggregates to pictures. They are small beside the data, so this is done on the host.
#pragma once

#include <cuvee/display.hpp>
#include <cuvee/raster/aggregates.hpp>

namespace cuvee::raster {

/// How values are spread over the colours. `equalise` gives each colour as many pixels.
enum class Spread : std::uint8_t { equalise, log, linear };

namespace detail {

/// Maps the least finite value to 0 and the greatest to 1. NaN stays.
inline std::vector<double> spread_out(std::vector<double> values, Spread spread) {
  std::vector<double> sorted = values;
  std::erase_if(sorted, [](double value) { return !std::isfinite(value); });
  if (sorted.empty()) return values;
  std::sort(sorted.begin(), sorted.end());
  const auto stretched = [&](double value) {
    if (spread == Spread::linear) return value;
    if (spread == Spread::log) return std::log1p(value - sorted.front());
    return double(std::upper_bound(sorted.begin(), sorted.end(), value) - sorted.begin());
  };
  const double low = stretched(sorted.front());
  const double range = stretched(sorted.back()) - low;
  for (double& value : values) {
    if (std::isnan(value)) continue;
    value =
        range > 0 ? (stretched(std::clamp(value, sorted.front(), sorted.back())) - low) / range : 1;
  }
  return values;
}

}  // namespace detail

/// Of any grid of numbers, with row 0 at the bottom. NaN is transparent.
Image shade(const ArrayLike auto& grid, Spread spread = Spread::equalise,
            ColourMap colours = ColourMap::viridis) {
  if (grid.rank() != 2) detail::reject("a grid of shape ", grid.shape(), " is not (height, width)");
  const std::vector<double> values = astype<double>(reverse(grid, 0)).to_vector();
  return {
      detail::spread_out(values, spread), int(grid.shape(1)), int(grid.shape(0)), {colours, 0, 1}};
}

/// Pixels that no row touched are transparent.
template <class Aggregate>
  requires(!ArrayLike<Aggregate> && !std::is_same_v<Aggregate, CountByCategory>)
Image shade(const Aggregate& aggregate, Spread spread = Spread::equalise,
            ColourMap colours = ColourMap::viridis) {
  const auto grid = aggregate.result();
  if constexpr (std::is_same_v<Aggregate, Count>) {
    return shade(where(grid > 0, grid, NAN), spread, colours);
  } else {
    return shade(grid, spread, colours);
  }
}

/// Mixes the categories' colours by their counts, and is the more opaque the greater the total.
/// Without colours, hues are spread evenly.
Image shade(const std::same_as<CountByCategory> auto& aggregate, Spread spread = Spread::equalise,
            std::vector<uchar3> colours = {}) {
  constexpr double faintest = 40;
  const auto grid = aggregate.result();
  const size_t categories = grid.shape(2);
  for (const bool is_default = colours.empty(); is_default && colours.size() < categories;) {
    const double hue = double(colours.size()) / double(categories);
    const auto level = [&](double peak) {
      return std::uint8_t(130 + 110 * std::cos(2 * M_PI * (hue - peak)));
    };
    colours.push_back({level(0), level(1. / 3), level(2. / 3)});
  }
  if (colours.size() < categories)
    detail::reject(colours.size(), " colours are too few for counts of shape ", grid.shape());

  const std::vector<double> counts = reverse(grid, 0).to_vector();
  std::vector<uchar4> pixels(counts.size() / categories);
  std::vector<double> totals(pixels.size(), NAN);
  for (size_t pixel = 0; pixel < pixels.size(); ++pixel) {
    double red = 0, green = 0, blue = 0, total = 0;
    for (size_t category = 0; category < categories; ++category) {
      const double count = counts[pixel * categories + category];
      red += count * colours[category].x;
      green += count * colours[category].y;
      blue += count * colours[category].z;
      total += count;
    }
    if (total == 0) continue;
    pixels[pixel] = make_uchar4(red / total, green / total, blue / total, 0);
    totals[pixel] = total;
  }
  totals = detail::spread_out(std::move(totals), spread);
  for (size_t pixel = 0; pixel < pixels.size(); ++pixel) {
    if (!std::isnan(totals[pixel]))
      pixels[pixel].w = std::uint8_t(faintest + (255 - faintest) * totals[pixel]);
  }
  return {std::move(pixels), int(grid.shape(1)), int(grid.shape(0))};
}

}  // namespace cuvee::raster
