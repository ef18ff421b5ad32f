#include "support/activity.hpp"

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <format>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "support/settings.hpp"

namespace cuvee {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// A forked copy has neither the drawing thread nor any right to the terminal.
const pid_t original_process = getpid();

bool has_terminal() {
  return tcgetpgrp(STDERR_FILENO) == getpgrp() && getpid() == original_process &&
         setting("TERM") != "dumb" && setting("CUVEE_TRACE").empty();
}

class StatusLine {
 public:
  uint64_t add(std::string description) {
    const std::scoped_lock lock(mutex_);
    // Short steps that follow each other are one wait.
    if (activities_.empty() && Clock::now() - last_end_ > 100ms) start_ = Clock::now();
    if (!has_thread_) start_thread();
    activities_.emplace(++count_, std::move(description));
    return count_;
  }

  void remove(uint64_t first, uint64_t last) {
    const std::scoped_lock lock(mutex_);
    activities_.erase(activities_.lower_bound(first), activities_.upper_bound(last));
    last_end_ = Clock::now();
    if (activities_.empty() && std::exchange(is_drawn_, false)) print("\033[K");
  }

 private:
  static void print(std::string_view text) {
    [[maybe_unused]] const ssize_t ignored = write(STDERR_FILENO, text.data(), text.size());
  }

  void start_thread() {
    // It must not take a signal that is meant for the program.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      std::thread([this] {
        do std::this_thread::sleep_for(200ms);
        while (draw());
      }).detach();
      has_thread_ = true;
    } catch (const std::system_error&) {
      has_thread_ = false;  // The work matters more than showing it.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  bool draw() {
    const std::scoped_lock lock(mutex_);
    has_thread_ = !activities_.empty();
    const auto seconds = (Clock::now() - start_) / 1s;
    if (has_thread_ && seconds > 0 && has_terminal()) {
      // Without wrapping or moving the cursor, so that a line that the program has begun survives.
      print(std::format("\0337\033[?7lcuvee: {} ({} s)\033[K\033[?7h\0338",
                        activities_.rbegin()->second, seconds));
      is_drawn_ = true;
    }
    return has_thread_;
  }

  std::mutex mutex_;
  std::map<uint64_t, std::string> activities_;
  uint64_t count_ = 0;
  Clock::time_point start_;
  Clock::time_point last_end_;
  bool has_thread_ = false;
  bool is_drawn_ = false;
};

StatusLine& status_line() {
  static auto& line = *new StatusLine;  // Its thread may still run at exit.
  return line;
}

}  // namespace

Activity::Activity(std::string description) {
  if (has_terminal()) number_ = status_line().add(std::move(description));
}

Activity::~Activity() {
  if (number_ != 0) status_line().remove(number_, number_);
}

void Activity::end_all() { status_line().remove(0, UINT64_MAX); }

}  // namespace cuvee
