#include "runtime/gradients/history.hpp"

#include "support/error.hpp"

namespace cuvee::runtime {
namespace {

bool overlap(const Extent& one, const Extent& other) {
  return one.start < other.start + other.size && other.start < one.start + one.size;
}

bool covers(const Image& image, const Extent& extent) {
  const Extent& own = image.part.extent;
  return own.start <= extent.start && extent.start + extent.size <= own.start + own.size;
}

bool any_covers(const Images& images, const Extent& extent) {
  return llvm::any_of(images, [&](const Image& image) { return covers(image, extent); });
}

}  // namespace

void Step::repeat(Context& context) const {
  if (kind == Kind::launch) launch.value().run(context);
  if (kind == Kind::fill) CUVEE_CALL(context.device, cudaMemset, target, bytes[0], size);
  if (kind == Kind::copy || kind == Kind::upload) {
    CUVEE_CALL(context.device, cudaMemcpy, target, kind == Kind::copy ? source : bytes.data(), size,
               cudaMemcpyDefault);
  }
}

Image::Image(Context& context, const Part& part, cudaStream_t stream) : part(part) {
  try {
    contents = std::make_shared<Buffer>(context.device, part.extent.size, stream);
    contents->leave_stream();
    contents->copy_from(part.extent.start, stream);
  } catch (const RuntimeFailure& failure) {
    if (failure.status != cudaErrorMemoryAllocation) throw;
    throw RuntimeFailure(
        failure.status,
        "the device has no memory left for what the tape must save; give the tape a budget, as in "
        "cuvee::Tape(1 << 30)");
  }
}

void Image::restore(Context& context) const {
  if (Storage* variable = context.variables.find(part.extent.start)) variable->exposed = true;
  contents->copy_to(part.extent.start, nullptr);
}

History::History(Context& context, size_t budget, const Images& restored)
    : context_(context), budget_(budget) {
  for (const auto& [index, image] : llvm::enumerate(restored)) {
    const auto hides = [&](const Image& earlier) {
      return overlap(earlier.part.extent, image.part.extent);
    };
    if (llvm::none_of(llvm::ArrayRef(restored).take_front(index), hides)) known_.push_back(image);
  }
}

void History::set_needed(const Extent& extent, bool is_needed) {
  char* const end = extent.start + extent.size;
  while (const auto* old = needed_.find_overlap(extent.start, extent.size)) {
    char* const first = std::bit_cast<char*>(old->start);
    char* const last = first + old->size;
    needed_.erase(first);
    if (first < extent.start) needed_.insert(first, extent.start - first, {});
    if (end < last) needed_.insert(end, last - end, {});
  }
  if (is_needed) needed_.insert(extent.start, extent.size, {});
}

void History::add(size_t index, const Step& step, cudaStream_t stream) {
  size_t growth = 0;
  for (const Part& part : step.writes) growth += part.extent.size;
  const auto is_last_full = [&] {
    return segments.empty() || segments.back().end - segments.back().first >= steps_per_segment_;
  };
  // Three may always be kept, or a segment that is run again could come out whole once more.
  if (is_last_full() && segments.size() > 2 && bytes_at_most_ + growth > budget_)
    merge_neighbours();
  if (is_last_full()) segments.push_back({index, index, {}});
  Segment& segment = segments.back();
  segment.end = index + 1;
  for (const Part& part : step.needs) set_needed(part.extent, true);
  for (const Part& part : step.writes) {
    if (is_needed(part.extent) && !any_covers(segment.before, part.extent)) {
      const auto known =
          llvm::find_if(known_, [&](const Image& image) { return covers(image, part.extent); });
      bytes_at_most_ += known == known_.end() ? part.extent.size : 0;
      segment.before.push_back(known == known_.end() ? Image(context_, part, stream) : *known);
    }
    set_needed(part.extent, false);
    std::erase_if(known_,
                  [&](const Image& image) { return overlap(image.part.extent, part.extent); });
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
  for (Image& image : segments.back().before) {
    if (!any_covers(earlier.before, image.part.extent)) earlier.before.push_back(std::move(image));
  }
  segments.pop_back();
}

size_t History::bytes() const {
  size_t total = 0;
  for (const Segment& segment : segments) {
    for (const Image& image : segment.before)
      total += image.contents.use_count() == 1 ? image.contents->size() : 0;
  }
  return total;
}

}  // namespace cuvee::runtime
