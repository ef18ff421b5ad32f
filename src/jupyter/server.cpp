#include "jupyter/server.hpp"

#include <csignal>
#include <thread>
#include <xeus-zmq/xserver_zmq.hpp>

namespace cuvee::jupyter {
namespace {

using namespace std::chrono_literals;

/// ZeroMQ's peers try to connect again within 200 ms, and what is sent before then is lost.
constexpr auto time_to_reconnect = 500ms;
constexpr auto time_to_deliver = 50ms;

nl::json to_json(const xeus::xmessage& message) {
  std::vector<std::vector<char>> identities;  // They need not be text.
  for (const std::string& identity : message.identities())
    identities.emplace_back(identity.begin(), identity.end());
  return {identities,         message.header(),  message.parent_header(),
          message.metadata(), message.content(), message.buffers()};
}

xeus::xmessage to_message(const nl::json& parts) {
  xeus::xmessage::guid_list identities;
  for (const auto& bytes : parts[0].get<xeus::buffer_sequence>())
    identities.emplace_back(bytes.begin(), bytes.end());
  return {identities, parts[1], parts[2],
          parts[3],   parts[4], parts[5].get<xeus::buffer_sequence>()};
}

}  // namespace

class Server::Sockets final : public xeus::xserver_zmq {
 public:
  Sockets(xeus::xcontext& context, const xeus::xconfiguration& configuration)
      : xserver_zmq(context, configuration, nl::json::error_handler_t::replace) {}

  using xserver_zmq::is_stopped;
  using xserver_zmq::stop_channels;

  /// Nothing if a signal came first.
  std::optional<message_channel> next() {
    try {
      return poll_channels(-1);
    } catch (const std::exception&) {
      return std::nullopt;
    }
  }

 private:
  void start_impl(xeus::xpub_message) override {
    // These threads would not survive having a system call interrupted.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    start_publisher_thread();
    start_heartbeat_thread();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }
  void stop_impl() override { set_request_stop(true); }
};

Server::Server(xeus::xcontext& context, const xeus::xconfiguration& configuration,
               CapturedOutput& output)
    : sockets_(std::make_unique<Sockets>(context, configuration)), output_(output) {
  sockets_->register_stdin_listener(
      [this](xeus::xmessage reply) { notify_stdin_listener(std::move(reply)); });
  sockets_->register_internal_listener(
      [this](nl::json request) { return notify_internal_listener(std::move(request)); });
}

Server::~Server() = default;

void Server::start_impl(xeus::xpub_message message) {
  sockets_->start({});
  on_start();
  if (inherited_.empty()) {
    publish(std::move(message), xeus::channel::SHELL);
  } else {
    std::this_thread::sleep_for(time_to_reconnect);
  }
  while (!sockets_->is_stopped()) {
    if (!inherited_.empty()) {
      xeus::xmessage request = std::move(inherited_.front());
      inherited_.pop_front();
      handle(std::move(request));
    } else if (auto next = sockets_->next()) {
      next->second == xeus::channel::SHELL ? handle(std::move(next->first))
                                           : notify_control_listener(std::move(next->first));
    }
  }
  output_.stop();
  sockets_->stop_channels();
}

void Server::handle(xeus::xmessage request) {
  in_hand_ = to_json(request);
  on_request(request);
  notify_shell_listener(std::move(request));
}

std::string Server::suspend() {
  output_.stop();
  std::this_thread::sleep_for(time_to_deliver);
  nl::json requests = nl::json::array({in_hand_});
  abort_queue([&](const xeus::xmessage& request) { requests.push_back(to_json(request)); }, 0);
  return requests.dump();
}

void Server::resume(const std::string& saved) {
  for (const nl::json& request : nl::json::parse(saved)) inherited_.push_back(to_message(request));
}

void Server::publish_impl(xeus::xpub_message message, xeus::channel channel) {
  const auto lock = output_.flush();
  sockets_->publish(std::move(message), channel);
}

void Server::abort_queue_impl(const listener& abort, long interval) {
  for (xeus::xmessage& request : std::exchange(inherited_, {})) abort(std::move(request));
  sockets_->abort_queue(abort, interval);
}

void Server::send_stdin_impl(xeus::xmessage message) {
  output_.flush();
  sockets_->send_stdin(std::move(message));
}

void Server::send_shell_impl(xeus::xmessage message) { sockets_->send_shell(std::move(message)); }
void Server::send_control_impl(xeus::xmessage message) {
  sockets_->send_control(std::move(message));
}
void Server::stop_impl() { sockets_->stop(); }

xeus::xcontrol_messenger& Server::get_control_messenger_impl() {
  return sockets_->get_control_messenger();
}

void Server::update_config_impl(xeus::xkernel_configuration& configuration) const {
  sockets_->update_config(configuration);
}

}  // namespace cuvee::jupyter
