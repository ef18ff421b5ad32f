// One process is awake and reads the socket. Each of its snapshots sleeps on a pipe that only later
// processes hold open, so when it ends, for whatever reason, the latest snapshot takes over.
#include "frontend/cells/rewindable.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <vector>

#include "support/error.hpp"

namespace cuvee::frontend {
namespace {

using Status = RewindableProcess::Reply::Status;

/// The first state, the present one, and the one before it. Any other is reached from the first.
constexpr size_t most_snapshots = 3;

struct Header {
  Status status;
  size_t depth;
  size_t size;
};

bool receive_all(int socket, void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = recv(socket, static_cast<char*>(data) + done, size - done, 0);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    done += std::max<ssize_t>(count, 0);
  }
  return true;
}

void send_message(int socket, Status status, size_t depth, const std::string& bytes = "") {
  const Header header = {status, depth, bytes.size()};
  const std::string all =
      std::string(reinterpret_cast<const char*>(&header), sizeof header) + bytes;
  for (size_t done = 0; done < all.size();) {
    const ssize_t count = ::send(socket, &all[done], all.size() - done, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;  // The next read finds that the other side is gone.
    done += std::max<ssize_t>(count, 0);
  }
}

bool receive_message(int socket, Header& header, std::string& bytes) {
  if (!receive_all(socket, &header, sizeof header)) return false;
  bytes.resize(header.size);
  return receive_all(socket, bytes.data(), bytes.size());
}

volatile sig_atomic_t working = 0;

class Server {
 public:
  explicit Server(int socket) : socket_(socket) {}

  [[noreturn]] void serve(const RewindableProcess::Handler& handler) {
    for (;;) {
      take_snapshot();
      std::string request;
      wait_for_request(request);
      *owes_reply_ = true;
      working = 1;
      const RewindableProcess::Answer answer = handler(request);
      working = 0;
      *owes_reply_ = false;
      send_message(socket_, Status::answered, depth_, answer.bytes);
      if (!answer.keep) _exit(0);
      ++depth_;
    }
  }

 private:
  void wait_for_request(std::string& request) {
    for (;;) {
      Header header{};
      if (recv(socket_, &header, sizeof header, MSG_PEEK) <= 0) _exit(0);
      if (header.depth < depth_) {  // It is left in the socket for an earlier snapshot.
        discard(snapshots_.size() - 1);
        _exit(0);
      }
      if (!receive_message(socket_, header, request)) _exit(0);
      if (header.depth == depth_) return;
      send_message(socket_, Status::behind, depth_);
    }
  }

  void take_snapshot() {
    if (snapshots_.size() == most_snapshots) discard(1);
    for (;;) {
      std::array<int, 2> ends{};
      if (pipe(ends.data()) != 0) _exit(1);
      const pid_t child = fork();
      if (child < 0) _exit(1);
      close(ends[child == 0 ? 1 : 0]);
      if (child != 0) return snapshots_.push_back(ends[1]);
      char discarded = 0;
      if (read(ends[0], &discarded, 1) != 0) _exit(0);
      close(ends[0]);
      if (pollfd peer = {socket_, POLLRDHUP}; poll(&peer, 1, 0) > 0) _exit(0);
      if (owes_reply_->exchange(false)) send_message(socket_, Status::stopped, depth_);
    }
  }

  /// A snapshot that is woken may still list one that was discarded after it was taken.
  void discard(size_t index) {
    [[maybe_unused]] const ssize_t ignored = write(snapshots_[index], "", 1);
    close(snapshots_[index]);
    snapshots_.erase(snapshots_.begin() + index);
  }

  const int socket_;
  size_t depth_ = 0;
  std::vector<int> snapshots_;
  std::atomic<bool>* const owes_reply_ =
      new (mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
          std::atomic<bool>;
};

/// Whoever reads our parent's output, or another helper's socket, must not wait for us as well.
void close_inherited_files(int kept) {
  std::vector<int> files;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    files.push_back(std::stoi(entry.path().filename()));
  }
  const int nothing = open("/dev/null", O_RDWR);
  dup2(nothing, STDIN_FILENO);
  dup2(nothing, STDOUT_FILENO);
  for (const int file : files) {
    if (file > STDERR_FILENO && file != kept) close(file);
  }
}

[[noreturn]] void supervise(int socket,
                            const std::function<void(const RewindableProcess::Serve&)>& main) {
  setpgid(0, 0);
  close_inherited_files(socket);
  signal(SIGINT, [](int) {
    if (working) _exit(0);
  });
  signal(SIGPIPE, SIG_IGN);
  signal(SIGCHLD, SIG_IGN);
  // Snapshots outlive their parents, and a container may have nobody else to collect them.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (fork() == 0) {
    try {
      main([&](const RewindableProcess::Handler& handler) { Server(socket).serve(handler); });
    } catch (const std::exception& error) {
      std::fprintf(stderr, "cuvee: error: %s\n", error.what());
    }
    _exit(1);
  }
  close(socket);
  signal(SIGHUP, [](int) { kill(0, SIGKILL); });
  prctl(PR_SET_PDEATHSIG, SIGHUP);  // Even in the middle of a request.
  while (wait(nullptr) > 0 || errno == EINTR) continue;
  _exit(0);
}

}  // namespace

RewindableProcess::RewindableProcess(const std::function<void(const Serve&)>& main) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0)
    group_ = fork();
  else
    group_ = -1;
  if (group_ < 0) fail("cannot start the compiler: {}", std::strerror(errno));
  if (group_ == 0) supervise(ends[1], main);
  close(ends[1]);
  socket_ = ends[0];
}

RewindableProcess::~RewindableProcess() {
  close(socket_);
  waitpid(group_, nullptr, 0);
}

void RewindableProcess::send(size_t depth, const std::string& request) const {
  send_message(socket_, {}, depth, request);
}

RewindableProcess::Reply RewindableProcess::receive() const {
  Header header{};
  std::string bytes;
  if (!receive_message(socket_, header, bytes)) fail("the compiler has ended: try %restart");
  return {header.status, header.depth, std::move(bytes)};
}

void RewindableProcess::interrupt() const { kill(-group_, SIGINT); }

}  // namespace cuvee::frontend
