#include "jupyter/streams.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <bit>
#include <ext/stdio_sync_filebuf.h>
#include <iostream>
#include <thread>

namespace cuvee::jupyter {
namespace {

constexpr int pipe_bytes = 1 << 20;
constexpr auto between_messages = std::chrono::milliseconds(20);

/// The length without a last character that has only partly arrived.
size_t whole_characters(const std::string& text) {
  for (size_t back = 1; back <= std::min<size_t>(3, text.size()); ++back) {
    const size_t length = std::countl_one(uint8_t(text[text.size() - back]));
    if (length != 1) return length > back ? text.size() - back : text.size();
  }
  return text.size();
}

}  // namespace

void CapturedOutput::start(Sink sink) {
  sink_ = std::move(sink);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  for (Stream& stream : streams_) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category());
    stream.original = fcntl(stream.file, F_DUPFD_CLOEXEC, 0);
    stream.pipe = ends[0];
    fcntl(stream.pipe, F_SETFL, O_NONBLOCK);
    fcntl(stream.pipe, F_SETPIPE_SZ, pipe_bytes);
    dup2(ends[1], stream.file);
    close(ends[1]);
  }
  std::thread([this] {
    std::array<pollfd, 2> pipes = {{{streams_[0].pipe, POLLIN}, {streams_[1].pipe, POLLIN}}};
    for (;; std::this_thread::sleep_for(between_messages)) {
      poll(pipes.data(), pipes.size(), -1);
      const std::scoped_lock lock(mutex_);
      drain();
    }
  }).detach();
}

void CapturedOutput::drain() {
  static std::string chunk(pipe_bytes, '\0');
  draining = true;
  for (Stream& stream : streams_) {
    const ssize_t count = read(stream.pipe, chunk.data(), chunk.size());
    if (count <= 0) continue;
    stream.unsent.append(chunk, 0, count);
    const size_t length = whole_characters(stream.unsent);
    if (length > 0) sink_(stream.name, stream.unsent.substr(0, length));
    stream.unsent.erase(0, length);
  }
  draining = false;
}

std::unique_lock<std::recursive_mutex> CapturedOutput::flush() {
  // This comes before the lock, since a full pipe needs the other thread to empty it.
  if (!draining) std::fflush(stdout);
  std::unique_lock lock(mutex_);
  if (!draining && sink_) drain();
  return lock;
}

void CapturedOutput::stop() {
  const auto lock = flush();
  for (const Stream& stream : streams_) dup2(stream.original, stream.file);
}

void redirect_input(std::function<std::string()> ask) {
  static const std::function<std::string()> source = std::move(ask);
  cookie_io_functions_t functions{};
  functions.read = [](void*, char* buffer, size_t size) {
    static std::string unread;
    if (unread.empty()) unread = source();
    const size_t count = unread.copy(buffer, size);
    unread.erase(0, count);
    return ssize_t(count);
  };
  stdin = fopencookie(nullptr, "r", functions);
  std::cin.rdbuf(new __gnu_cxx::stdio_sync_filebuf<char>(stdin));
}

}  // namespace cuvee::jupyter
