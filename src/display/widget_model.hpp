#pragma once

#include <map>

#include "cuvee/widgets.hpp"

namespace cuvee {

struct [[gnu::visibility("default")]] WidgetModel {
  std::string identifier;
  std::string kind;
  std::map<std::string, Widget::Value> state;
  std::multimap<std::string, std::function<void()>> observers;  ///< By attribute, or by event.

  void notify(const std::string& attribute) const;
};

}  // namespace cuvee
