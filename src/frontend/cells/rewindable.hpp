#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <string>

namespace cuvee::frontend {

/// A helper process that answers requests, and can go back to how it was before one. Clang cannot
/// take back what it has parsed, but a fork of it that was made earlier knows nothing of it.
/// Its *depth* is the number of requests whose effects it has kept.
class RewindableProcess {
 public:
  struct Answer {
    std::string bytes;
    bool keep = false;
  };
  using Handler = std::function<Answer(const std::string& request)>;
  using Serve = std::function<void(const Handler&)>;

  struct Reply {
    enum class Status : uint64_t { answered, behind, stopped } status;
    size_t depth;  ///< If it is behind, it needs the requests from this one on again.
    std::string bytes;
  };

  /// `main` runs in the new process. Once it is ready it calls `Serve`, which never returns.
  explicit RewindableProcess(const std::function<void(const Serve&)>& main);
  RewindableProcess(const RewindableProcess&) = delete;
  RewindableProcess& operator=(const RewindableProcess&) = delete;
  ~RewindableProcess();

  /// The request is for the process as it was at that depth.
  void send(size_t depth, const std::string& request) const;
  Reply receive() const;
  /// Stops work on the present request, if there is one.
  void interrupt() const;

 private:
  int socket_ = -1;
  pid_t group_ = 0;
};

}  // namespace cuvee::frontend
