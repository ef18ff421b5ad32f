#include "display/surface.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/raw_ostream.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>

#include "support/error.hpp"

namespace cuvee {
namespace {

Surface* chosen = nullptr;

std::string write_to_new_file(const char* extension, const std::string& bytes) {
  for (int number = 1;; ++number) {
    std::string path = std::format("cuvee-{}.{}", number, extension);
    if (std::filesystem::exists(path)) continue;
    write_file(path, bytes);
    return path;
  }
}

}  // namespace

Surface& Surface::current() {
  static Surface& plain = *new Surface;
  return chosen ? *chosen : plain;
}

void Surface::make_current() { chosen = this; }

void Surface::show(const Rich& content) {
  std::string text = content.text;
  if (!content.png.empty()) text += ", written to " + write_to_new_file("png", content.png);
  if (!content.svg.empty()) text += ", written to " + write_to_new_file("svg", content.svg);
  std::puts(text.c_str());
}

void Surface::show_changing(const Rich& content, const std::string&, Phase phase) {
  if (isatty(STDERR_FILENO)) std::fprintf(stderr, "\r");
  if (isatty(STDERR_FILENO) || phase == Phase::last) {
    std::fprintf(stderr, "%s%s", content.text.c_str(), phase == Phase::last ? "\n" : "");
  }
}

std::string new_identifier() {
  std::random_device random;
  return std::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

void write_file(const std::string& path, const std::string& bytes) {
  std::ofstream file(path, std::ios::binary);
  file << bytes << std::flush;
  if (!file) fail("cannot write '{}': {}", path, std::strerror(errno));
}

void display(const Rich& content) { Surface::current().show(content); }

void clear_output() { Surface::current().clear(); }

std::string escape_html(const std::string& text) {
  std::string escaped;
  llvm::raw_string_ostream stream(escaped);
  llvm::printHTMLEscaped(text, stream);
  return escaped;
}

}  // namespace cuvee
