#include "jupyter/kernel.hpp"

#include <unistd.h>

#include <iostream>
#include <thread>
#include <xeus-zmq/xzmq_context.hpp>
#include <xeus/xhelper.hpp>
#include <xeus/xinput.hpp>
#include <xeus/xkernel.hpp>

#include "jupyter/notebook.hpp"
#include "jupyter/server.hpp"

namespace cuvee::jupyter {
namespace {

bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }

/// Jupyter counts characters, and the interpreter bytes.
size_t to_bytes(const std::string& text, int characters) {
  for (size_t offset = 0; offset < text.size(); ++offset) {
    if (starts_character(text[offset]) && characters-- == 0) return offset;
  }
  return text.size();
}

int to_characters(const std::string& text, size_t bytes) {
  return int(std::ranges::count_if(text.substr(0, bytes), starts_character));
}

/// A Jupyter that is killed cannot shut its kernels down.
void end_with_jupyter() {
  if (!std::getenv("JPY_PARENT_PID")) return;
  std::thread([parent = getppid()] {
    while (getppid() == parent) std::this_thread::sleep_for(std::chrono::seconds(1));
    std::_Exit(1);
  }).detach();
}

class Kernel final : public xeus::xinterpreter {
 public:
  Kernel(Interpreter& interpreter, CapturedOutput& output)
      : interpreter_(interpreter), output_(output) {
    notebook_.make_current();
    redirect_input([this] { return ask(); });
  }

  /// Output belongs to the last request that could run the user's code.
  void note_request(const xeus::xmessage& request) {
    if (request.header().value("msg_type", "").starts_with("comm_"))
      set_request_context({request.header(), request.identities()});
  }

 private:
  void set_request_context(xeus::xrequest_context context) override {
    const auto lock = output_.flush();
    context_ = std::move(context);
  }
  const xeus::xrequest_context& get_request_context() const noexcept override { return context_; }

  std::string ask() const {
    try {
      return may_ask_ ? xeus::blocking_input_request("", false) + "\n" : "";
    } catch (const std::exception&) {
      return "";  // It was interrupted.
    }
  }

  void configure_impl() override { xeus::register_interpreter(this); }

  void execute_request_impl(send_reply_callback reply, int count, const std::string& code,
                            xeus::execute_request_config config, nl::json) override {
    notebook_.execution_count = config.silent ? std::nullopt : std::optional(count);
    std::clearerr(stdin);
    std::cin.clear();
    may_ask_ = config.allow_stdin;
    const bool is_resumed = std::exchange(interpreter_.saved_by_face, std::nullopt).has_value();
    const std::optional<Failure> failure =
        is_resumed ? interpreter_.finish_restart() : interpreter_.execute(code);
    may_ask_ = false;
    if (!failure) return reply(xeus::create_successful_reply());
    const std::vector<std::string> lines = {failure->text(true)};
    if (!config.silent) publish_execution_error(failure->kind, failure->message, lines);
    reply(xeus::create_error_reply(failure->kind, failure->message, lines));
  }

  nl::json complete_request_impl(const std::string& code, int cursor) override {
    const auto [start, names] = interpreter_.complete(code, to_bytes(code, cursor));
    return xeus::create_complete_reply(names, to_characters(code, start), cursor);
  }

  nl::json inspect_request_impl(const std::string& code, int cursor, int) override {
    const std::string text = interpreter_.inspect(code, to_bytes(code, cursor));
    return text.empty() ? xeus::create_inspect_reply()
                        : xeus::create_inspect_reply(true, {{"text/plain", text}});
  }

  nl::json is_complete_request_impl(const std::string& code) override {
    constexpr std::array names = {"complete", "incomplete", "invalid"};
    return xeus::create_is_complete_reply(names[size_t(Interpreter::judge(code))]);
  }

  nl::json kernel_info_request_impl() override {
    return xeus::create_info_reply("cuvee", CUVEE_VERSION, "c++", "20", "text/x-c++src", ".cu",
                                   "cuda", std::string("text/x-c++src"), "",
                                   "Cuvee: live CUDA. %help lists the commands.");
  }

  nl::json shutdown_request_impl(bool restart) override {
    return xeus::create_shutdown_reply(restart);
  }
  nl::json interrupt_request_impl() override { return xeus::create_interrupt_reply(); }

  Interpreter& interpreter_;
  CapturedOutput& output_;
  Notebook notebook_{*this, interpreter_};
  xeus::xrequest_context context_;
  bool may_ask_ = false;
};

}  // namespace

void run_kernel(const std::string& connection_file, std::span<const std::string> flags) {
  const xeus::xconfiguration configuration = xeus::load_configuration(connection_file);
  Interpreter& interpreter = Interpreter::start(flags);
  end_with_jupyter();
  CapturedOutput output;
  auto owned = std::make_unique<Kernel>(interpreter, output);
  Kernel& kernel = *owned;
  const auto make_server = [&](xeus::xcontext& context, const xeus::xconfiguration& chosen, auto) {
    auto server = std::make_unique<Server>(context, chosen, output);
    server->on_start = [&] {
      output.start([&](const char* stream, const std::string& text) {
        kernel.publish_stream(stream, text);
      });
    };
    server->on_request = [&](const xeus::xmessage& request) { kernel.note_request(request); };
    if (interpreter.saved_by_face) server->resume(*interpreter.saved_by_face);
    interpreter.save_for_restart = [&running = *server] { return running.suspend(); };
    return server;
  };
  xeus::xkernel running(configuration, xeus::get_user_name(), xeus::make_zmq_context(),
                        std::move(owned), make_server);
  running.start();
  // The cells' destructors could send messages, but the channels have closed.
  std::fflush(nullptr);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // For the last reply to leave.
  std::_Exit(0);
}

}  // namespace cuvee::jupyter
