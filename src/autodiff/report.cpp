#include "autodiff/report.hpp"

#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/Support/LineIterator.h>
#include <llvm/Support/MemoryBuffer.h>

#include "support/error.hpp"
#include "support/ir.hpp"

namespace cuvee::autodiff {

llvm::DebugLoc as_derivative(const llvm::DebugLoc& location) {
  if (!location) return {};
  return llvm::DILocation::get(location->getContext(), location.getLine(), 0, location.getScope(),
                               location.getInlinedAt());
}

void Report::note(const llvm::DebugLoc& location, const std::string& text) {
  const llvm::DILocation* own = users_location(location);
  if (own && own->getLine() != 0) notes_[{own->getFilename().str(), own->getLine()}].insert(text);
}

std::string Report::text() const {
  std::string text;
  for (const auto& [place, notes] : notes_) {
    text += std::format("{}:{}:", place.first, place.second);
    if (const auto file = llvm::MemoryBuffer::getFile(place.first)) {
      llvm::line_iterator line(**file, false);
      while (!line.is_at_end() && line.line_number() < place.second) ++line;
      if (!line.is_at_end()) text += " " + line->trim().str();
    }
    text += "\n";
    for (const std::string& note : notes) text += "    " + note + "\n";
  }
  return text + summary_;
}

}  // namespace cuvee::autodiff
