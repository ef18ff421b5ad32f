// Runs a glyph over its items. Every aggregate comes down to inputs, each of which adds to or
// raises one channel of a pixel. A pass draws on fresh layers that keep a pixel's channels side by
// side, and then merges them into the aggregates.
#pragma once

#include <cuvee/array.hpp>
#include <cuvee/detail/gradient_calls.hpp>

namespace cuvee::raster {
namespace detail {

using namespace cuvee::detail;  // NOLINT(google-build-using-namespace)

/// What a channel holds until it is touched. No sum gives it, and its bits are the least key.
inline constexpr double blank = -0.0;

/// Turns a double's bits into an integer of the same order, and back.
__device__ inline long long ordered(long long bits) { return bits < 0 ? bits ^ INT64_MAX : bits; }

/// How much of a pixel a line covers, and how much of that the segment before already did.
struct Coverage {
  double whole = 1;
  double earlier = 0;
};

/// What an input does to a pixel. It does nothing if the value is NaN.
struct Mark {
  double value;
  int channel;
  bool raises;
};

/// An input, which has `read(row)` and `mark(value, coverage)`, with the place of its channels.
template <class Input>
struct Placed {
  __device__ auto fetch(Index row) const {
    return [this, value = input.read(row)](const Coverage& coverage) {
      Mark mark = input.mark(value, coverage);
      mark.channel += first_channel;
      return mark;
    };
  }

  Input input;
  int first_channel;
};

struct Layers {
  int width, height, channels;
  int cache_bits;
  __host__ __device__ int size() const { return width * height * channels; }
};

/// For the CPU, where each block has a layer of its own. Whole counts take half the cache.
template <class Cell>
struct OwnLayer {
  __device__ void put(int cell, const Mark& mark) const {
    if constexpr (std::is_integral_v<Cell>) {
      atomicAdd_block(cells + cell, 1);
    } else if (mark.raises) {
      atomicMax_block(reinterpret_cast<long long*>(cells + cell),
                      ordered(__double_as_longlong(mark.value)));
    } else {
      atomicAdd_block(cells + cell, mark.value);
    }
  }

  Cell* cells;
};

inline constexpr int free_slot = -1;
inline constexpr size_t slot_bytes = sizeof(double) + sizeof(int);

/// For the GPU, where all blocks share a layer. Atomics on one address run one after another, so
/// each block keeps sums in shared memory for the cells that reach it first, as crowded ones will.
/// Who comes first could not be replayed, so under a tape nothing `Caches`.
template <bool Caches>
struct CommonLayer {
  __device__ void put(int cell, const Mark& mark) const {
    if (mark.raises) {
      auto* key = reinterpret_cast<long long*>(cells + cell);
      const long long wanted = ordered(__double_as_longlong(mark.value));
      if (*key < wanted) atomicMax(key, wanted);
      return;
    }
    if constexpr (!Caches) return void(atomicAdd(cells + cell, mark.value));
    // Fibonacci hashing keeps neighbouring pixels apart.
    const unsigned slot = (unsigned(cell / 2) * 0x9e3779b1U >> (33 - bits)) * 2 + cell % 2;
    int owner = owners[slot];
    if (owner == free_slot) owner = atomicCAS(owners + slot, free_slot, cell);
    if (owner == free_slot || owner == cell) {
      atomicAdd(sums + slot, mark.value);
    } else {
      atomicAdd(cells + cell, mark.value);
    }
  }

  double* cells;
  double* sums;
  int* owners;
  int bits;
};

/// One member of the pack that a glyph hands on.
template <class Layer, class Fetch>
struct Pen {
  __device__ void operator()(Index row, int x, int y) const {
    const Mark mark = fetch(row)(coverage);
    const bool inside =
        (unsigned(x) < unsigned(layers.width)) & (unsigned(y) < unsigned(layers.height));
    if (inside & (mark.value == mark.value))
      layer.put((y * layers.width + x) * layers.channels + mark.channel, mark);
  }

  __device__ Pen covering(const Coverage& part) const { return {layer, layers, fetch, part}; }

  /// A pen for one row, whose value is already on its way from memory.
  __device__ auto loaded(Index row) const {
    const auto same = [fetched = fetch(row)](Index) { return fetched; };
    return Pen<Layer, decltype(same)>{layer, layers, same, coverage};
  }

  Layer layer;
  Layers layers;
  Fetch fetch;
  Coverage coverage;
};

template <class Layer, class Fetch>
__device__ Pen<Layer, Fetch> make_pen(const Layer& layer, const Layers& layers,
                                      const Fetch& fetch) {
  return {layer, layers, fetch, {}};
}

/// Operand 0 is the row of the columns, and operand 1 the vertex of a line.
using Item = Offsets<2>;

template <class Cell, class Glyph, class... Inputs>
__global__ void draw_tiles(Cell* cells, Glyph glyph, Tiles<2> tiles, Layers layers,
                           Placed<Inputs>... inputs) {
  const OwnLayer<Cell> layer = {cells + Index(blockIdx.x) * layers.size()};
#pragma nounroll
  for (Index tile = blockIdx.x; tile < tiles.count; tile += gridDim.x) {
    tiles.for_each(tile, [&](const Item& item) {
      [&](const auto&... pens) {
        // Derivatives do not go through a warp's votes, but whole counts have none.
        if constexpr (std::is_integral_v<Cell> && requires { glyph.draw_as_warp(item, pens...); }) {
          glyph.draw_as_warp(item, pens...);
        } else {
          glyph(item, pens...);
        }
      }(make_pen(layer, layers, [&](Index row) { return inputs.fetch(row); })...);
    });
  }
}

/// Calls `use` with a pen for each two inputs, of which a thread takes its `second` or the first.
template <class Use, class First, class... Rest>
__device__ void with_shared_pens(const auto& layer, const Layers& layers, bool second,
                                 const Use& use, const First& first, const Rest&... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    use(make_pen(layer, layers, [&](Index row) {
      return [second, fetched = first.fetch(row)](const Coverage& coverage) {
        const Mark mark = fetched(coverage);
        return Mark{second ? NAN : mark.value, mark.channel, mark.raises};
      };
    }));
  } else {
    [&](const auto& other, const auto&... later) {
      const auto pen = make_pen(layer, layers, [&](Index row) {
        return [second, one = first.fetch(row), two = other.fetch(row)](const Coverage& coverage) {
          const Mark a = one(coverage), b = two(coverage);
          return Mark{second ? b.value : a.value, second ? b.channel : a.channel,
                      second ? b.raises : a.raises};
        };
      });
      if constexpr (sizeof...(later) == 0) {
        use(pen);
      } else {
        with_shared_pens(
            layer, layers, second, [&](const auto&... pens) { use(pen, pens...); }, later...);
      }
    }(rest...);
  }
}

inline constexpr int draw_threads = 1024;

/// Two neighbouring threads draw each item, with half of the inputs each. Their atomics then fall
/// in one sector with one instruction, and cost the cache no more than one would.
template <bool Caches, class Glyph, class... Inputs>
__global__ void __launch_bounds__(draw_threads)
    draw_items(double* cells, Glyph glyph, Walk<2> items, Index count, Layers layers,
               Placed<Inputs>... inputs) {
  extern __shared__ double raster_cache[];
  const int slots = Caches ? 1 << layers.cache_bits : 0;
  const CommonLayer<Caches> layer = {
      cells, raster_cache, reinterpret_cast<int*>(raster_cache + slots), layers.cache_bits};
  for (int slot = int(threadIdx.x); slot < slots; slot += int(blockDim.x)) {
    layer.sums[slot] = blank;
    layer.owners[slot] = free_slot;
  }
  __syncthreads();

  constexpr int sharers = sizeof...(Inputs) > 1 ? 2 : 1;
  const int side_by_side = int(blockDim.x) / sharers;
  const auto draw_all = [&](const auto&... pens) {
    constexpr bool loads_ahead = requires { glyph.load(Item()); };
    constexpr int turns = !loads_ahead ? 1 : sizeof...(pens) == 1 ? 8 : 4;
#pragma nounroll
    for (Index first = Index(blockIdx.x) * side_by_side * turns + threadIdx.x / sharers;
         first < count; first += Index(gridDim.x) * side_by_side * turns) {
      if constexpr (loads_ahead) {
        const auto loaded = make_batch<turns>([&](int turn) {
          const Item item = {{least(first + turn * side_by_side, count - 1), 0}};
          return [draw = glyph.load(item), ... ready = pens.loaded(item[0])] { draw(ready...); };
        });
#pragma unroll
        for (int turn = 0; turn < turns; ++turn) {
          if (first + turn * side_by_side < count) loaded.at[turn]();
        }
      } else {
        glyph(items.locate(first, {}), pens...);
      }
    }
  };
  with_shared_pens(layer, layers, threadIdx.x % sharers == 1, draw_all, inputs...);

  __syncthreads();
  for (int slot = int(threadIdx.x); slot < slots; slot += int(blockDim.x)) {
    if (layer.owners[slot] != free_slot) atomicAdd(cells + layer.owners[slot], layer.sums[slot]);
  }
}

/// `totals` has `channels` for each pixel, which start at `first_channel` of each layer's.
template <bool Raises, class Cell>
__global__ void merge_layers(double* totals, int channels, const Cell* cells, Layers layers,
                             int count, int first_channel) {
  const int pixel = int(blockIdx.x * blockDim.x + threadIdx.x);
  if (pixel >= layers.width * layers.height) return;
  const Index first = Index(pixel) * layers.channels + first_channel;
  for (int channel = 0; channel < channels; ++channel) {
    double total = totals[Index(pixel) * channels + channel];
    for (Index layer = 0; layer < count; ++layer) {
      const double part = cells[layer * layers.size() + first + channel];
      if constexpr (Raises) {
        total = __double_as_longlong(part) > __double_as_longlong(total) ? part : total;
      } else {
        total += part;
      }
    }
    totals[Index(pixel) * channels + channel] = total;
  }
}

/// An input, and the aggregate's memory that it ends in: (height, width, channels).
template <class Input>
struct Feed {
  Input input;
  std::shared_ptr<const Array<double>> totals;
  std::optional<Index> rows;           ///< Of its column, if it has one.
  std::shared_ptr<const void> column;  ///< Keeps that alive.
};

template <class Aggregate>
auto feeds_of(const Aggregate& aggregate) {
  if constexpr (requires { aggregate.of_all(); }) {
    return aggregate.of_all();
  } else {
    static_assert(requires { std::get<0>(aggregate).totals; }, "pass `aggregate.of(column)`");
    return aggregate;
  }
}

template <class Glyph, class... Inputs>
void draw_on_gpu(double* cells, const Glyph& glyph, const Loops<2>& items, const Layers& layers,
                 const Placed<Inputs>&... inputs) {
  bool is_taped = false;
  cuvee_tape_any_recording(&is_taped);
  const auto kernel =
      is_taped ? draw_items<false, Glyph, Inputs...> : draw_items<true, Glyph, Inputs...>;
  const size_t bytes = is_taped ? 0 : slot_bytes << layers.cache_bits;
  check(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel),
                             cudaFuncAttributeMaxDynamicSharedMemorySize, int(bytes)));
  // Few items may be long ones, so they are spread over small blocks.
  const Index count = items.count();
  const int threads = count < Index{draw_threads} * hardware().processors / 4 ? 128 : draw_threads;
  const Index blocks = least<Index>(divide_up(count, threads / 2), hardware().processors);
  launch(kernel, {blocks, dim3(threads), 1, bytes}, cells, glyph, items, count, layers, inputs...);
}

/// An item touches a pixel twice at most, so an `int` can count this many, with room to spare.
inline constexpr Index most_items_in_layer = 1 << 28;

/// `light_items` is about how many items cost as much as clearing and merging a layer.
template <class Glyph, class... Inputs>
void draw_pass(const Glyph& glyph, const Loops<2>& items, Index light_items, Index rows, int width,
               int height, const Feed<Inputs>&... feeds) {
  static_assert(sizeof...(Inputs) > 0, "name at least one aggregate to draw into");
  Index channels = 0;
  const auto place = [&]<class Input>(const Feed<Input>& feed) {
    const Shape& shape = feed.totals->shape();
    if (shape[0] != height || shape[1] != width)
      reject("an aggregate of shape ", shape.without(2), " does not fit a canvas of ",
             Shape{height, width});
    if (feed.rows && *feed.rows != rows)
      reject("a column of ", *feed.rows, " values does not fit ", rows, " rows of coordinates");
    return int(std::exchange(channels, channels + shape[2]));
  };
  const int firsts[] = {place(feeds)...};
  const bool is_cpu = hardware().is_cpu;
  if (!is_cpu && channels > 1) channels += channels % 2;
  if (channels * width * height > INT32_MAX)
    reject("aggregates of shape ", Shape{height, width, channels},
           " are too large to draw at once");
  const Index count = items.count();
  if (count == 0) return;

  const int cache_bits = bits_for(Index(hardware().shared_bytes / slot_bytes) + 1) - 1;
  const Layers layers = {width, height, int(channels), cache_bits};
  [&]<size_t... Place>(std::index_sequence<Place...>) {
    const auto draw_on = [&]<class Cell>(Cell empty, Index layer_count, const auto& draw) {
      const Array<Cell> cells = full({layer_count, height, width, channels}, empty);
      draw(cells.data(), Placed<Inputs>{feeds.input, firsts[Place]}...);
      (launch(merge_layers<Inputs::raises, Cell>, {divide_up(Index{width} * height, block_threads)},
              feeds.totals->data(), int(feeds.totals->shape()[2]), cells.data(), layers,
              int(layer_count), firsts[Place]),
       ...);
    };
    if (!is_cpu) {
      return draw_on(blank, 1, [&](double* cells, const auto&... inputs) {
        draw_on_gpu(cells, glyph, items, layers, inputs...);
      });
    }
    using Cell = std::conditional_t<(Inputs::counts && ...) && requires {
      Glyph::covers_whole_pixels;
    }, int, double>;
    const Index layer_count =
        most(least<Index>(divide_up(count, light_items), hardware().processors),
             divide_up(count, most_items_in_layer));
    const Tiles<2> tiles =
        tiles_for_lanes(items, std::clamp<Index>(count / layer_count / 256, 1, 256) * warp_lanes);
    draw_on(Cell(blank), layer_count, [&](Cell* cells, const auto&... inputs) {
      launch(draw_tiles<Cell, Glyph, Inputs...>, {layer_count, warp_lanes}, cells, glyph, tiles,
             layers, inputs...);
    });
  }(std::index_sequence_for<Inputs...>());
}

}  // namespace detail

/// Adds row `i` of the columns to a pixel of every aggregate. Outside the canvas it does nothing.
template <class... Rest>
__device__ void append(Index i, int x, int y, const Rest&... rest) {
  (rest(i, x, y), ...);
}

}  // namespace cuvee::raster
