#pragma once

#include <string>

#include "cuvee/display.hpp"

namespace cuvee {

/// Where displayed things go. This one writes files and text; a notebook overrides it.
class [[gnu::visibility("default")]] Surface {
 public:
  Surface() = default;
  Surface(const Surface&) = delete;
  Surface& operator=(const Surface&) = delete;
  virtual ~Surface() = default;

  static Surface& current();
  void make_current();

  virtual void show(const Rich& content);
  /// The value of a cell's last expression.
  virtual void show_result(const Rich& content) { show(content); }

  enum class Phase : uint8_t { first, later, last };
  /// Shows something that takes the place of what was last shown under its identifier.
  virtual void show_changing(const Rich& content, const std::string& identifier, Phase phase);
  virtual void clear() {}
};

/// Differs from that of anything else in any session.
std::string new_identifier();

void write_file(const std::string& path, const std::string& bytes);

}  // namespace cuvee
