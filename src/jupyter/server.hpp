#pragma once

#include <deque>
#include <xeus/xeus_context.hpp>
#include <xeus/xserver.hpp>

#include "jupyter/streams.hpp"

namespace cuvee::jupyter {

/// xeus-zmq's server, but each message waits for the output that was written before it, and
/// requests survive `%restart`.
class Server final : public xeus::xserver {
 public:
  Server(xeus::xcontext& context, const xeus::xconfiguration& configuration,
         CapturedOutput& output);
  ~Server() override;

  /// The request in hand and those that wait, for `resume` in the next process.
  std::string suspend();
  void resume(const std::string& saved);

  std::function<void()> on_start;
  std::function<void(const xeus::xmessage&)> on_request;

 private:
  class Sockets;

  xeus::xcontrol_messenger& get_control_messenger_impl() override;
  void send_shell_impl(xeus::xmessage message) override;
  void send_control_impl(xeus::xmessage message) override;
  void send_stdin_impl(xeus::xmessage message) override;
  void publish_impl(xeus::xpub_message message, xeus::channel channel) override;
  void start_impl(xeus::xpub_message message) override;
  void abort_queue_impl(const listener& abort, long interval) override;
  void stop_impl() override;
  void update_config_impl(xeus::xkernel_configuration& configuration) const override;

  void handle(xeus::xmessage request);

  std::unique_ptr<Sockets> sockets_;
  CapturedOutput& output_;
  nl::json in_hand_;
  std::deque<xeus::xmessage> inherited_;
};

}  // namespace cuvee::jupyter
