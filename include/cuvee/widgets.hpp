// Controls for notebooks, which speak the protocol of ipywidgets 8. Outside a notebook they still
// hold values and call their observers.
#pragma once

#include <cuvee/display.hpp>
#include <functional>
#include <variant>

#pragma GCC visibility push(default)
namespace cuvee {

struct WidgetModel;

/// A handle: copies are the same widget, and it lives on after the last is gone.
class Widget {
 public:
  struct Bytes {
    std::string data;
    bool operator==(const Bytes&) const = default;
  };
  using Value = std::variant<bool, int64_t, double, std::string, std::vector<std::string>, Bytes>;
  using State = std::vector<std::pair<std::string, Value>>;

  /// Any of ipywidgets' controls, by the name of its model without "Model".
  Widget(const std::string& kind, const State& state);

  const Value& get(const std::string& attribute) const;
  void set(const std::string& attribute, Value value) const;
  /// Calls `observer` after each change of an attribute, whichever side made it.
  void observe(const std::string& attribute, std::function<void()> observer) const;

  const std::string& identifier() const;
  Rich rich() const;

 private:
  WidgetModel* model_;
};

template <class T>
class Slider : public Widget {
 public:
  /// It starts at `low` unless told otherwise. A step of 0 means 1, or a hundredth of a real range.
  Slider(const std::string& label, T low, T high, std::optional<std::type_identity_t<T>> start = {},
         std::type_identity_t<T> step = 0)
      : Widget(std::is_integral_v<T> ? "IntSlider" : "FloatSlider",
               {{"description", label},
                {"min", Stored(low)},
                {"max", Stored(high)},
                {"value", Stored(start.value_or(low))},
                {"step", step != 0               ? Stored(step)
                         : std::is_integral_v<T> ? 1
                                                 : Stored(high - low) / 100}}) {}

  T value() const { return T(std::get<Stored>(get("value"))); }
  void set_value(T value) const { set("value", Stored(value)); }
  void on_change(std::function<void()> observer) const { observe("value", std::move(observer)); }

 private:
  using Stored = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
};

template <class Low, class High, class... Rest>
Slider(std::string, Low, High, Rest...) -> Slider<std::common_type_t<Low, High, Rest...>>;

class Checkbox : public Widget {
 public:
  explicit Checkbox(const std::string& label, bool checked = false);

  bool value() const { return std::get<bool>(get("value")); }
  void set_value(bool checked) const { set("value", checked); }
  void on_change(std::function<void()> observer) const { observe("value", std::move(observer)); }
};

class Dropdown : public Widget {
 public:
  Dropdown(const std::string& label, const std::vector<std::string>& options, int index = 0);

  int index() const { return int(std::get<int64_t>(get("index"))); }
  std::string value() const;
  void set_value(const std::string& option) const;
  void on_change(std::function<void()> observer) const { observe("index", std::move(observer)); }
};

class Button : public Widget {
 public:
  explicit Button(const std::string& label);

  void on_click(std::function<void()> observer) const { observe("click", std::move(observer)); }
};

class ImageView : public Widget {
 public:
  ImageView();
  explicit ImageView(const Image& image) : ImageView() { set_value(image); }

  void set_value(const Image& image) const;
};

/// A place for what code prints and displays.
class Output : public Widget {
 public:
  Output();

  /// Replaces what is there by the output of `body`.
  void capture(const std::function<void()>& body) const;
};

struct HBox : Widget {
  HBox(std::initializer_list<Widget> children);
};

struct VBox : Widget {
  VBox(std::initializer_list<Widget> children);
};

/// Shows the controls, and calls `function` with their values now and after every change. What it
/// prints, or returns for `display`, appears beneath them.
template <class Function, class... Controls>
void interact(Function function, const Controls&... controls) {
  using Result = decltype(function(controls.value()...));
  constexpr bool gives_image = std::is_same_v<Result, Image>;
  const std::conditional_t<gives_image, ImageView, Output> view;
  const std::function<void()> update = [=]() mutable {
    if constexpr (gives_image) {
      view.set_value(function(controls.value()...));
    } else if constexpr (std::is_void_v<Result>) {
      view.capture([&] { function(controls.value()...); });
    } else if constexpr (requires(Result result) { result.rich(); }) {
      view.capture([&] { display(function(controls.value()...)); });
    } else {
      view.capture([&] { display(Rich{detail::to_text(function(controls.value()...))}); });
    }
  };
  (controls.on_change(update), ...);
  if (gives_image) update();
  display(VBox{controls..., view});
  if (!gives_image) update();
}

}  // namespace cuvee
#pragma GCC visibility pop
