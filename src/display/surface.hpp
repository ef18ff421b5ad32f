#pragma once

#include <string>

#include "cuvee/display.hpp"

namespace cuvee {

struct WidgetModel;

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

  virtual void open_widget(WidgetModel&) {}
  virtual void update_widget(const WidgetModel&, const std::string& /*attribute*/) {}
  /// Names the request that output is now in answer to.
  virtual std::string request_identifier() { return ""; }
};

/// Differs from that of anything else in any session.
std::string new_identifier();

[[gnu::visibility("default")]] void write_file(const std::string& path, const std::string& bytes);

}  // namespace cuvee
