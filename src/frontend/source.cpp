#include "frontend/source.hpp"

#include <clang/Basic/SourceManager.h>
#include <llvm/Support/MemoryBuffer.h>

#include "support/error.hpp"

namespace cuvee::frontend {

std::string without_byte_order_mark(std::string_view name, std::string_view text) {
  if (const char* encoding = clang::SrcMgr::ContentCache::getInvalidBOM(text))
    fail("'{}' is in {}: save it as UTF-8", name, encoding);
  llvm::StringRef rest = text;
  rest.consume_front("\xEF\xBB\xBF");
  return rest.str();
}

std::string read_source(const std::string& file) {
  const auto contents = llvm::MemoryBuffer::getFileAsStream(file);
  if (!contents) fail("cannot read '{}': {}", file, contents.getError().message());
  return without_byte_order_mark(file, (*contents)->getBuffer());
}

}  // namespace cuvee::frontend
