#include "interpreter/session.hpp"

#include <csignal>
#include <filesystem>
#include <iostream>

#include "cuvee/detail/value_writer.hpp"
#include "support/activity.hpp"
#include "support/error.hpp"
#include "support/trace.hpp"

namespace cuvee {
namespace {

Session* the_session = nullptr;

void flush_output() {
  std::cout.flush();
  std::fflush(nullptr);
}

}  // namespace

Session::Session(const frontend::Options& options)
    : opener_(options, cache_, [choice = options.device] { return open_device(choice); }),
      options_(with_architecture(options)) {
  the_session = this;
  opener_.start();
  install_guard([this] {
    compiler_.interrupt();
    if (Device* device = device_in_use_) device->interrupt();
  });
  linker_.define("__cuvee_step", address_of(step));
  if (!options.libraries.empty() || llvm::any_of(options.files, is_library_file)) host();
}

frontend::Options Session::with_architecture(frontend::Options options) {
  options.architecture = opener_.likely_architecture();
  return options;
}

HostLinker& Session::host() {
  if (host_) return *host_;
  if (opener_.architecture() != options_.architecture) throw WrongArchitecture();
  runtime_.emplace(device(), cache_).is_interactive = true;
  linker_.define("cudaStreamBeginCapture", launches_.emplace(*runtime_).begin_capture());
  if (options_.check && !device().is_gpu()) device().set_checking(Checking::fails_kernel);
  device_in_use_ = &device();
  return host_.emplace(options_, *runtime_);
}

bool Session::step(void (*statement)()) {
  Session& session = *the_session;
  if (statement && session.statements_ == Statements::run) statement();
  session.linker_.reach_step(++session.steps_done_);
  return true;
}

void Session::before_result() {
  if (the_session->runtime_) the_session->runtime_->mirror_variables();
}

void Session::wait_for_device() {
  if (the_session->runtime_) CUVEE_CALL(the_session->device(), cudaDeviceSynchronize);
}

void detail::before_result() { Session::before_result(); }

std::optional<Failure> Session::call(const std::function<void()>& body) {
  const Trace trace("run");
  begin_interruptible();
  std::optional<Failure> failure = run_guarded(body);
  bool interrupted = end_interruptible();
  if (failure) Activity::end_all();
  if (launches_) {
    std::optional<Failure> on_device;
    begin_interruptible();
    if (interrupted) raise(SIGINT);  // Kernels in other streams must stop as well.
    const auto settle = [&] { on_device = launches_->settle(); };
    // The CPU's kernels do stop, however long that takes, so only a GPU is ever given up on.
    const bool is_stuck = device().is_gpu() && run_guarded(settle).has_value();
    if (!device().is_gpu()) settle();
    interrupted |= end_interruptible();
    if (is_stuck) {
      failure = launches_->give_up();
    } else if (interrupted) {
      launches_->settle();
      failure = {"Interrupted", "interrupted"};
    } else if (on_device) {
      if (failure) on_device->message = failure->message + "\n" + on_device->message;
      failure = on_device;
    }
  }
  flush_output();
  return failure;
}

std::optional<Failure> Session::run_cell(const std::string& name, const std::string& text,
                                         Statements statements) {
  const size_t depth = compiler_.depth();
  frontend::CellCompiler::Result cell;
  try {
    begin_interruptible();
    cell = compiler_.compile(name, text);
    if (end_interruptible()) fail("interrupted");
    cell.warnings += linker_.add(depth, cell);
  } catch (const Error& error) {
    rewind(depth);
    if (end_interruptible()) return Failure{"Interrupted", "interrupted"};
    return Failure{
        dynamic_cast<const frontend::CompileError*>(&error) ? "CompileError" : "LinkError",
        error.what()};
  }
  if (statements == Statements::run) std::fputs(cell.warnings.c_str(), stderr);
  statements_ = statements;
  linker_.reach_step(steps_done_ = 0);
  std::optional<Failure> failure = call([&] { linker_.run_initializers(); });
  if (steps_done_ < cell.host.variable_steps) {
    rewind(depth);  // Or there would be variables that were never constructed.
    return failure;
  }
  linker_.reach_step(cell.host.steps);
  if (cell.host.defines) journal_.push_back({Entry::Kind::cell, name, text, depth});
  return failure;
}

void Session::add_include_folder(const std::string& folder) {
  const size_t depth = compiler_.depth();
  const std::string path = std::filesystem::absolute(folder);
  compiler_.add_include_folder(path);
  journal_.push_back({Entry::Kind::include_folder, "%include", path, depth});
}

void Session::add_library(const std::string& name) {
  host().add_library(name);
  journal_.push_back({Entry::Kind::library, "%link", name});
}

std::optional<Failure> Session::replay(const Entry& entry) {
  if (entry.kind == Entry::Kind::cell) return run_cell(entry.name, entry.text, Statements::skip);
  entry.kind == Entry::Kind::library ? add_library(entry.text) : add_include_folder(entry.text);
  return std::nullopt;
}

void Session::rewind(size_t depth) {
  compiler_.rewind(depth);
  linker_.rewind(depth);
}

void Session::undo() {
  const auto last = llvm::find_if(llvm::reverse(journal_), [](const Entry& entry) {
    return entry.kind != Entry::Kind::library;
  });
  if (last == journal_.rend()) fail("there is nothing to undo");
  rewind(last->depth);
  journal_.erase(std::prev(last.base()));
}

}  // namespace cuvee
