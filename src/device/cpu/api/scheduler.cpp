#include "device/cpu/api/scheduler.hpp"

#include <llvm/ADT/SmallVector.h>

#include <deque>
#include <map>
#include <thread>

#include "device/cpu/api/api.hpp"
#include "device/cpu/print.hpp"

namespace cuvee::cpu {
namespace {

using Tickets = llvm::SmallVector<Ticket, 2>;

struct Job {
  Tickets before;
  std::packaged_task<void()> task;
};

struct Stream {
  StreamSettings settings;
  Ticket last;
  std::deque<Job> queue;
  bool has_thread = false;
};

class Streams {
 public:
  static Streams& instance() {
    static Streams& streams = *new Streams;
    return streams;
  }

  cudaStream_t create(unsigned flags, int priority) {
    // Handles are never reused, so a stale one is always noticed.
    auto* handle = std::bit_cast<cudaStream_t>(++last_id_ << 4);
    streams_[handle] = std::make_shared<Stream>(StreamSettings{flags, priority, last_id_});
    return handle;
  }

  const std::shared_ptr<Stream>& find(cudaStream_t handle) {
    if (!handle || handle == cudaStreamLegacy) return legacy_;
    if (handle == cudaStreamPerThread) {
      thread_local cudaStream_t own = nullptr;
      if (!streams_.contains(own)) own = create(cudaStreamDefault, 0);
      handle = own;
    }
    const auto found = streams_.find(handle);
    require(found != streams_.end(), cudaErrorInvalidResourceHandle);
    return found->second;
  }

  /// Its work goes on, and still counts when the device or the default stream is waited for.
  void destroy(cudaStream_t handle) {
    const auto found = streams_.find(handle);
    require(found != streams_.end(), cudaErrorInvalidResourceHandle);
    std::erase_if(destroyed_, [](const auto& stream) { return is_done(stream->last); });
    destroyed_.push_back(std::move(found->second));
    streams_.erase(found);
  }

  void clear() { streams_.clear(); }

  /// The unfinished work that new work in a stream must follow; for null, all of it.
  Tickets before(const Stream* stream) const {
    Tickets tickets;
    const auto blocks = [](const Stream& other) {
      return !(other.settings.flags & cudaStreamNonBlocking);
    };
    const auto add = [&](const Stream& other) {
      if (!is_done(other.last) &&
          (!stream || &other == stream || (blocks(other) && blocks(*stream)))) {
        tickets.push_back(other.last);
      }
    };
    add(*legacy_);
    if (stream && stream != legacy_.get()) {
      add(*stream);
      return tickets;
    }
    for (const auto& [handle, other] : streams_) add(*other);
    for (const auto& other : destroyed_) add(*other);
    return tickets;
  }

  std::mutex mutex;

 private:
  std::shared_ptr<Stream> legacy_ = std::make_shared<Stream>(StreamSettings{.id = 1});
  std::map<cudaStream_t, std::shared_ptr<Stream>> streams_;
  std::vector<std::shared_ptr<Stream>> destroyed_;
  unsigned long long last_id_ = 1;
};

template <class Action>
auto with_streams(Action action) {
  const std::scoped_lock lock(Streams::instance().mutex);
  return action(Streams::instance());
}

void drain(Stream& stream) {
  std::unique_lock lock(Streams::instance().mutex);
  while (!stream.queue.empty()) {
    Job job = std::move(stream.queue.front());
    stream.queue.pop_front();
    lock.unlock();
    for (const Ticket& ticket : job.before) ticket.wait();
    job.task();
    lock.lock();
  }
  stream.has_thread = false;
}

Tickets unfinished_in(cudaStream_t handle) {
  return with_streams([&](Streams& streams) { return streams.before(streams.find(handle).get()); });
}

void wait_for_all(const Tickets& tickets) {
  for (const Ticket& ticket : tickets) ticket.wait();
  flush_kernel_output();
  require(sticky_error == cudaSuccess, sticky_error);
}

}  // namespace

bool is_done(const Ticket& ticket) {
  return !ticket.valid() || ticket.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

cudaStream_t create_stream(unsigned flags, int priority) {
  return with_streams([&](Streams& streams) { return streams.create(flags, priority); });
}

void destroy_stream(cudaStream_t stream) {
  with_streams([&](Streams& streams) { streams.destroy(stream); });
}

void destroy_all_streams() {
  with_streams([](Streams& streams) { streams.clear(); });
}

StreamSettings settings_of(cudaStream_t stream) {
  return with_streams([&](Streams& streams) { return streams.find(stream)->settings; });
}

Ticket submit(cudaStream_t handle, std::function<void()> work, bool may_wait, Ticket also) {
  std::unique_lock lock(Streams::instance().mutex);
  const std::shared_ptr<Stream> stream = Streams::instance().find(handle);
  Job job = {Streams::instance().before(stream.get()), std::packaged_task<void()>(std::move(work))};
  if (!is_done(also)) job.before.push_back(std::move(also));
  Ticket ticket = stream->last = job.task.get_future();
  if (job.before.empty() && !may_wait) {
    lock.unlock();
    job.task();
    ticket.get();
    return ticket;
  }
  stream->queue.push_back(std::move(job));
  if (!std::exchange(stream->has_thread, true)) std::thread([stream] { drain(*stream); }).detach();
  return ticket;
}

bool is_idle(cudaStream_t stream) { return unfinished_in(stream).empty(); }

void wait_for(const Ticket& ticket) { wait_for_all(ticket.valid() ? Tickets{ticket} : Tickets{}); }

void wait_for_stream(cudaStream_t stream) { wait_for_all(unfinished_in(stream)); }

void wait_for_device() {
  wait_for_all(with_streams([](Streams& streams) { return streams.before(nullptr); }));
}

}  // namespace cuvee::cpu
