#include <llvm/ADT/ScopeExit.h>

#include <algorithm>

#include "display/surface.hpp"
#include "display/widget_model.hpp"
#include "support/error.hpp"

namespace cuvee {
namespace {

using Texts = std::vector<std::string>;

Texts references_to(std::initializer_list<Widget> widgets) {
  Texts references;
  for (const Widget& widget : widgets) references.push_back("IPY_MODEL_" + widget.identifier());
  return references;
}

/// A slider's value stays within its range, as it does in the browser.
Widget::Value within_range(const WidgetModel& model, const Widget::Value& value) {
  const auto low = model.state.find("min");
  const auto high = model.state.find("max");
  if (low == model.state.end() || high == model.state.end()) return value;
  return std::visit(
      [&]<class T>(const T& wanted) -> Widget::Value {
        if constexpr (std::is_arithmetic_v<T>) {
          const T least = std::get<T>(low->second);
          const T most = std::get<T>(high->second);
          if (least > most) fail("a slider cannot go from {} up to {}", least, most);
          return std::clamp(wanted, least, most);
        } else {
          return wanted;
        }
      },
      value);
}

}  // namespace

void WidgetModel::notify(const std::string& attribute) const {
  const auto [first, last] = observers.equal_range(attribute);
  for (auto observer = first; observer != last; ++observer) observer->second();
}

Widget::Widget(const std::string& kind, const State& state)
    : model_(new WidgetModel{new_identifier(), kind, {state.begin(), state.end()}}) {
  if (model_->state.contains("value")) model_->state["value"] = within_range(*model_, get("value"));
  Surface::current().open_widget(*model_);
}

const Widget::Value& Widget::get(const std::string& attribute) const {
  const auto found = model_->state.find(attribute);
  if (found == model_->state.end()) fail("this {} has no attribute '{}'", model_->kind, attribute);
  return found->second;
}

void Widget::set(const std::string& attribute, Value value) const {
  const auto old = model_->state.find(attribute);
  if (old != model_->state.end() && old->second.index() != value.index()) {
    fail("the attribute '{}' of a {} cannot change its type", attribute, model_->kind);
  }
  if (attribute == "value") value = within_range(*model_, value);
  if (old != model_->state.end() && old->second == value) return;
  model_->state[attribute] = std::move(value);
  Surface::current().update_widget(*model_, attribute);
  model_->notify(attribute);
}

void Widget::observe(const std::string& attribute, std::function<void()> observer) const {
  model_->observers.emplace(attribute, std::move(observer));
}

const std::string& Widget::identifier() const { return model_->identifier; }

Rich Widget::rich() const {
  return {.text = std::format("a widget for notebooks: {}", model_->kind), .widget = identifier()};
}

Checkbox::Checkbox(const std::string& label, bool checked)
    : Widget("Checkbox", {{"description", label}, {"value", checked}}) {}

Dropdown::Dropdown(const std::string& label, const Texts& options, int index)
    : Widget("Dropdown",
             {{"description", label}, {"_options_labels", options}, {"index", int64_t{index}}}) {
  if (size_t(index) >= options.size())
    fail("a dropdown of {} has no option {}", options.size(), index);
}

std::string Dropdown::value() const { return std::get<Texts>(get("_options_labels")).at(index()); }

void Dropdown::set_value(const std::string& option) const {
  const auto& options = std::get<Texts>(get("_options_labels"));
  const auto found = std::ranges::find(options, option);
  if (found == options.end()) fail("the dropdown has no option '{}'", option);
  set("index", int64_t{found - options.begin()});
}

Button::Button(const std::string& label) : Widget("Button", {{"description", label}}) {}

ImageView::ImageView() : Widget("Image", {{"format", std::string("png")}, {"value", Bytes()}}) {}

void ImageView::set_value(const Image& image) const {
  set("width", std::to_string(image.width()));
  set("value", Bytes{image.png()});
}

Output::Output() : Widget("Output", {{"msg_id", std::string()}}) {}

void Output::capture(const std::function<void()>& body) const {
  // The browser diverts to this widget whatever answers that request.
  set("msg_id", Surface::current().request_identifier());
  const llvm::scope_exit stop([&] { set("msg_id", std::string()); });
  clear_output();
  try {
    body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
}

HBox::HBox(std::initializer_list<Widget> children)
    : Widget("HBox", {{"children", references_to(children)}}) {}

VBox::VBox(std::initializer_list<Widget> children)
    : Widget("VBox", {{"children", references_to(children)}}) {}

}  // namespace cuvee
