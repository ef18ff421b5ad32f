// What a tape remembers: steps, and the contents of memory that they overwrote.
#pragma once

#include <variant>

#include "runtime/gradients/launch.hpp"

namespace cuvee::runtime {

/// An allocation or a variable that a tape has seen used.
struct Block {
  Extent extent;
  size_t number = 0;
  autodiff::Real real = autodiff::Real::none;
  std::unique_ptr<Buffer> shadow;
  bool has_adjoint = false;  ///< Whether its shadow may be other than zero.
};

/// Some of a block's bytes.
struct Part {
  Block* block;
  Extent extent = block->extent;
};

struct Step {
  enum class Kind : uint8_t { launch, copy, upload, fill, download };

  Kind kind;
  std::optional<Launch> launch;
  std::vector<Block*>
      roots;  ///< A launch's; a copy's target and source; or the one block of the rest.
  char* target = nullptr;
  const char* source = nullptr;
  size_t size = 0;
  std::string bytes;  ///< A fill's value; an upload's data, if it may have to be repeated.
  std::vector<Part> needs;
  std::vector<Part> writes;  ///< All that it may write, and often a little more.

  void repeat(Context& context) const;
};

/// What a part held at some time.
struct Image {
  Image(Context& context, const Part& part, cudaStream_t stream);
  void restore(Context& context) const;

  Part part;
  std::shared_ptr<Buffer> contents;
};

/// In the order in which they were taken, so that where they overlap the earliest counts.
using Images = std::vector<Image>;

/// Divides steps into segments, each with the earlier contents of what it overwrites. A segment is
/// one step until the budget is reached; then neighbours merge, and have to be run again later.
class History {
 public:
  struct Segment {
    size_t first;
    size_t end;
    Images before;
  };

  /// `restored` has just been put back, so what it holds needs no second copy.
  History(Context& context, size_t budget, const Images& restored = {});

  /// Call this just before the step runs in `stream`.
  void add(size_t index, const Step& step, cudaStream_t stream);
  /// Whether a step so far needs any of the present contents of this memory.
  bool is_needed(const Extent& extent) const {
    return needed_.find_overlap(extent.start, extent.size);
  }

  /// Makes the last segment part of the one before, which frees what both had saved.
  void merge_last();
  size_t bytes() const;

  std::vector<Segment> segments;

 private:
  void merge_neighbours();
  void set_needed(const Extent& extent, bool is_needed);

  Context& context_;
  size_t budget_;
  Images known_;
  RangeMap<std::monostate> needed_;
  size_t steps_per_segment_ = 1;
  size_t bytes_at_most_ = 0;
};

}  // namespace cuvee::runtime
