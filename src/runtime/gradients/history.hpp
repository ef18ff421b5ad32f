// What a tape remembers: steps, and the contents of memory that they overwrote.
#pragma once

#include <set>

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
  std::set<Block*> needs;
  std::set<Block*> writes;

  void repeat(Context& context) const;
};

using Images = std::map<Block*, std::shared_ptr<Buffer>>;

/// Divides steps into segments, each with the earlier contents of what it overwrites. A segment is
/// one step until the budget is reached; then neighbours merge, and have to be run again later.
class History {
 public:
  struct Segment {
    size_t first;
    size_t end;
    Images before;
  };

  /// `known` has the present contents of some blocks, which then need no second copy.
  History(Context& context, size_t budget, Images known = {})
      : context_(context), budget_(budget), known_(std::move(known)) {}

  /// Call this just before the step runs in `stream`.
  void add(size_t index, const Step& step, cudaStream_t stream);
  /// Whether a step so far needs the block's present contents.
  bool is_needed(Block* block) const { return needed_.contains(block); }

  /// Makes the last segment part of the one before, which frees what both had saved.
  void merge_last();
  size_t bytes() const;

  std::vector<Segment> segments;

 private:
  void merge_neighbours();

  Context& context_;
  size_t budget_;
  Images known_;
  std::set<Block*> needed_;
  size_t steps_per_segment_ = 1;
  size_t bytes_at_most_ = 0;
};

std::shared_ptr<Buffer> take_image(Context& context, const Block& block, cudaStream_t stream);
void restore(Context& context, const Images& images);

}  // namespace cuvee::runtime
