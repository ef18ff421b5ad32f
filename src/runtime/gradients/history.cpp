#include "runtime/gradients/history.hpp"

#include "support/error.hpp"

namespace cuvee::runtime {

void Step::repeat(Context& context) const {
  if (kind == Kind::launch) launch.value().run(context);
  if (kind == Kind::fill) CUVEE_CALL(context.device, cudaMemset, target, bytes[0], size);
  if (kind == Kind::copy || kind == Kind::upload) {
    CUVEE_CALL(context.device, cudaMemcpy, target, kind == Kind::copy ? source : bytes.data(), size,
               cudaMemcpyDefault);
  }
}

std::shared_ptr<Buffer> take_image(Context& context, const Block& block, cudaStream_t stream) {
  try {
    auto image = std::make_shared<Buffer>(context.device, block.extent.size, stream);
    image->leave_stream();
    image->copy_from(block.extent.start, stream);
    return image;
  } catch (const RuntimeFailure& failure) {
    if (failure.status != cudaErrorMemoryAllocation) throw;
    fail(
        "the device has no memory left for what the tape must save; give the tape a budget, as in "
        "cuvee::Tape(1 << 30)");
  }
}

void restore(Context& context, const Images& images) {
  for (const auto& [block, image] : images) {
    if (Storage* variable = context.variables.find(block->extent.start)) variable->exposed = true;
    image->copy_to(block->extent.start, nullptr);
  }
}

void History::add(size_t index, const Step& step, cudaStream_t stream) {
  size_t growth = 0;
  for (const Block* block : step.writes) growth += block->extent.size;
  const auto is_last_full = [&] {
    return segments.empty() || segments.back().end - segments.back().first >= steps_per_segment_;
  };
  // Three may always be kept, or a segment that is run again could come out whole once more.
  if (is_last_full() && segments.size() > 2 && bytes_at_most_ + growth > budget_)
    merge_neighbours();
  if (is_last_full()) segments.push_back({index, index, {}});
  Segment& segment = segments.back();
  segment.end = index + 1;
  needed_.insert(step.needs.begin(), step.needs.end());
  for (Block* block : step.writes) {
    const auto known = known_.extract(block);
    if (!needed_.erase(block) || segment.before.contains(block)) continue;
    segment.before[block] = known ? known.mapped() : take_image(context_, *block, stream);
    bytes_at_most_ += known ? 0 : block->extent.size;
  }
}

void History::merge_neighbours() {
  CUVEE_CALL(context_.device, cudaDeviceSynchronize);
  std::vector<Segment> old = std::exchange(segments, {});
  for (auto [index, segment] : llvm::enumerate(old)) {
    segments.push_back(std::move(segment));
    if (index % 2 == 1) merge_last();
  }
  steps_per_segment_ *= 2;
  bytes_at_most_ = bytes();
}

void History::merge_last() {
  Segment& earlier = segments[segments.size() - 2];
  earlier.end = segments.back().end;
  earlier.before.merge(segments.back().before);
  segments.pop_back();
}

size_t History::bytes() const {
  size_t total = 0;
  for (const Segment& segment : segments) {
    for (const auto& [block, image] : segment.before)
      total += image.use_count() == 1 ? image->size() : 0;
  }
  return total;
}

}  // namespace cuvee::runtime
