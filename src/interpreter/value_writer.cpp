#include "cuvee/detail/value_writer.hpp"

#include <llvm/ADT/APInt.h>
#include <llvm/ADT/StringExtras.h>

#include <format>
#include <sstream>

#include "display/surface.hpp"

namespace cuvee::detail {

ValueWriter::ValueWriter() : stream_(new std::ostringstream) {}
ValueWriter::~ValueWriter() { delete stream_; }

std::ostream& ValueWriter::stream() { return *stream_; }
void ValueWriter::text(const char* text) { *stream_ << text; }
void ValueWriter::number(float value) { *stream_ << std::format("{}", value); }
void ValueWriter::number(double value) { *stream_ << std::format("{}", value); }
void ValueWriter::number(long double value) { *stream_ << std::format("{}", value); }

void ValueWriter::integer(__int128 value) {
  *stream_ << llvm::toString(llvm::APInt(128, {uint64_t(value), uint64_t(value >> 64)}), 10, true);
}

void ValueWriter::address(const void* pointer) {
  *stream_ << (pointer ? std::format("{}", pointer) : "nullptr");
}

void ValueWriter::quoted(std::string_view text, char quote) {
  *stream_ << quote;
  for (const char character : text) {
    if (character == quote || character == '\\') {
      *stream_ << '\\' << character;
    } else if (character == '\n' || character == '\t') {
      *stream_ << (character == '\n' ? "\\n" : "\\t");
    } else if (uint8_t(character) < ' ') {
      *stream_ << std::format("\\x{:02x}", int{character});
    } else {
      *stream_ << character;
    }
  }
  *stream_ << quote;
}

void ValueWriter::separate() {
  const std::string_view so_far = stream_->view();
  if (!so_far.empty() && !so_far.ends_with('{') && !so_far.ends_with(' ')) *stream_ << ", ";
}

void ValueWriter::struct_part(std::string_view format) {
  if (format == "%s%s") separate();  // A base class follows.
  if (format.ends_with("{\n")) *stream_ << '{';
  if (format.ends_with("}\n")) *stream_ << '}';
}

void ValueWriter::field(const char* name) {
  separate();
  *stream_ << name << " = ";
}

void ValueWriter::show() { show_result({.text = stream_->str()}); }

void show_bundle(std::string_view json) {
  show_result({.text = "something for notebooks", .bundle = std::string(json)});
}

void show_result(const Rich& content) { Surface::current().show_result(content); }

}  // namespace cuvee::detail
