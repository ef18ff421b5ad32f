#pragma once

#include <xeus/xinterpreter.hpp>

#include "display/surface.hpp"
#include "interpreter/interpreter.hpp"

namespace cuvee::jupyter {

/// Shows things, widgets among them, through Jupyter's messages.
class Notebook final : public Surface {
 public:
  Notebook(xeus::xinterpreter& kernel, Interpreter& interpreter)
      : kernel_(kernel), interpreter_(interpreter) {}

  void show(const Rich& content) override;
  void show_result(const Rich& content) override;
  void show_changing(const Rich& content, const std::string& identifier, Phase phase) override;
  void clear() override { kernel_.clear_output(true); }

  void open_widget(WidgetModel& model) override;
  void update_widget(const WidgetModel& model, const std::string& attribute) override;
  std::string request_identifier() override { return kernel_.parent_header().value("msg_id", ""); }

  /// Of the cell that is running. Nothing if its result is not to be shown.
  std::optional<int> execution_count;

 private:
  void receive(WidgetModel& model, const nl::json& data);

  xeus::xinterpreter& kernel_;
  Interpreter& interpreter_;
  std::map<std::string, xeus::xcomm> comms_;
};

}  // namespace cuvee::jupyter
