#pragma once

#include <array>
#include <functional>
#include <mutex>
#include <string>

namespace cuvee::jupyter {

/// Takes all that is written to the process's standard output and error, by the GPU's driver too.
class CapturedOutput {
 public:
  using Sink = std::function<void(const char* stream, const std::string& text)>;

  /// From now on `sink` gets the text as it comes, on another thread, with `mutex` held.
  void start(Sink sink);
  /// Passes on what has been written so far, and holds back the rest while the lock lives.
  std::unique_lock<std::recursive_mutex> flush();
  /// Gives the process its own streams again.
  void stop();

 private:
  struct Stream {
    const char* name;
    int file;
    int original = -1;
    int pipe = -1;
    std::string unsent;
  };

  void drain();

  std::array<Stream, 2> streams_ = {{{"stdout", 1}, {"stderr", 2}}};
  Sink sink_;
  std::recursive_mutex mutex_;
  static inline thread_local bool draining = false;
};

/// Makes `stdin` and `std::cin` read lines from `ask`, which gives an empty string at the end.
void redirect_input(std::function<std::string()> ask);

}  // namespace cuvee::jupyter
