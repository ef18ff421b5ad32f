#include "jupyter/notebook.hpp"

#include <xeus/xbase64.hpp>

#include "display/widget_model.hpp"

namespace cuvee::jupyter {
namespace {

constexpr const char* widget_target = "jupyter.widget";

nl::json to_bundle(const Rich& content) {
  nl::json bundle = content.bundle.empty() ? nl::json::object() : nl::json::parse(content.bundle);
  bundle.emplace("text/plain", content.text);
  if (!content.html.empty()) bundle["text/html"] = content.html;
  if (!content.svg.empty()) bundle["image/svg+xml"] = content.svg;
  if (!content.png.empty()) bundle["image/png"] = xeus::base64encode(content.png);
  if (!content.widget.empty()) {
    bundle["application/vnd.jupyter.widget-view+json"] = {
        {"model_id", content.widget}, {"version_major", 2}, {"version_minor", 0}};
  }
  return bundle;
}

/// Bytes travel beside the rest of a widget's state.
struct StateMessage {
  /// For one attribute, or for all if it is empty.
  StateMessage(const WidgetModel& model, const std::string& attribute) {
    for (const auto& [name, value] : model.state) {
      if (attribute.empty() || name == attribute)
        std::visit([&](const auto& held) { add(name, held); }, value);
    }
    if (!attribute.empty()) return;
    const bool is_output = model.kind == "Output";
    for (const auto& [part, suffix] :
         {std::pair<std::string, std::string>("_model", "Model"), {"_view", "View"}}) {
      add(part + "_name", model.kind + suffix);
      add(part + "_module", is_output ? "@jupyter-widgets/output" : "@jupyter-widgets/controls");
      add(part + "_module_version", is_output ? "1.0.0" : "2.0.0");
    }
  }

  template <class T>
  void add(const std::string& name, const T& value) {
    data["state"][name] = value;
  }
  void add(const std::string& name, const Widget::Bytes& bytes) {
    data["buffer_paths"].push_back(nl::json::array({name}));
    buffers.emplace_back(bytes.data.begin(), bytes.data.end());
  }

  nl::json data = {{"state", nl::json::object()}, {"buffer_paths", nl::json::array()}};
  xeus::buffer_sequence buffers;
};

/// An attribute keeps its type: JavaScript does not tell 1.0 from 1.
bool assign(Widget::Value& attribute, const nl::json& value) {
  return std::visit(
      [&]<class T>(T& held) {
        if constexpr (std::is_same_v<T, Widget::Bytes>) {
          return false;
        } else {
          return !value.is_null() && std::exchange(held, value.get<T>()) != value.get<T>();
        }
      },
      attribute);
}

}  // namespace

void Notebook::show(const Rich& content) {
  kernel_.display_data(to_bundle(content), nl::json::object(), nl::json::object());
}

void Notebook::show_result(const Rich& content) {
  if (execution_count)
    kernel_.publish_execution_result(*execution_count, to_bundle(content), nl::json::object());
}

void Notebook::show_changing(const Rich& content, const std::string& identifier, Phase phase) {
  const auto send = phase == Phase::first ? &xeus::xinterpreter::display_data
                                          : &xeus::xinterpreter::update_display_data;
  (kernel_.*send)(to_bundle(content), nl::json::object(), {{"display_id", identifier}});
}

void Notebook::open_widget(WidgetModel& model) {
  xeus::xcomm_manager& manager = kernel_.comm_manager();
  if (comms_.empty())
    manager.register_comm_target(widget_target, [](xeus::xcomm&&, const xeus::xmessage&) {});
  xeus::xcomm& comm = comms_
                          .try_emplace(model.identifier, manager.target(widget_target),
                                       xeus::xguid(model.identifier))
                          .first->second;
  comm.on_message([this, &model](const xeus::xmessage& message) {
    receive(model, message.content().at("data"));
  });
  StateMessage state(model, "");
  comm.open({{"version", "2.1.0"}}, std::move(state.data), std::move(state.buffers));
}

void Notebook::update_widget(const WidgetModel& model, const std::string& attribute) {
  StateMessage state(model, attribute);
  state.data["method"] = "update";
  comms_.at(model.identifier)
      .send(nl::json::object(), std::move(state.data), std::move(state.buffers));
}

void Notebook::receive(WidgetModel& model, const nl::json& data) {
  const std::string method = data.value("method", "");
  if (method == "request_state") return update_widget(model, "");
  std::vector<std::string> changes;
  if (method == "custom") changes.push_back(data.at("content").value("event", ""));
  if (method == "update") {
    for (const auto& [name, value] : data.at("state").items()) {
      if (model.state.contains(name) && assign(model.state[name], value)) changes.push_back(name);
    }
  }
  for (const std::string& change : changes) {
    if (const auto failure = interpreter_.call([&] { model.notify(change); })) {
      kernel_.publish_execution_error(failure->kind, failure->message, {failure->message});
    }
  }
}

}  // namespace cuvee::jupyter
