#include <algorithm>
#include <format>

#include "display/surface.hpp"

namespace cuvee {

Progress::Progress(size_t total, std::string label)
    : total_(total), label_(std::move(label)), identifier_(new_identifier()) {
  draw(true);
}

void Progress::update(size_t done) {
  constexpr auto between_drawings = std::chrono::milliseconds(50);
  done = std::min(done, total_);
  if (std::exchange(done_, done) == done) return;
  if (done == total_ || std::chrono::steady_clock::now() - drawn_ >= between_drawings) draw(false);
}

void Progress::draw(bool first) {
  constexpr size_t columns = 30;
  drawn_ = std::chrono::steady_clock::now();
  const std::string prefix = label_.empty() ? "" : label_ + " ";
  const std::string filled(total_ == 0 ? columns : done_ * columns / total_, '#');
  const Rich content = {
      .text = std::format("{}[{:{}}] {}/{}", prefix, filled, columns, done_, total_),
      .html = std::format(R"({0}<progress value="{1}" max="{2}"></progress> {1}/{2})",
                          escape_html(prefix), done_, total_)};
  using Phase = Surface::Phase;
  const Phase phase = first ? Phase::first : done_ == total_ ? Phase::last : Phase::later;
  Surface::current().show_changing(content, identifier_, phase);
}

}  // namespace cuvee
