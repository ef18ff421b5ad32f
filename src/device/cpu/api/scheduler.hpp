#pragma once

#include <driver_types.h>

#include <functional>
#include <future>

namespace cuvee::cpu {

/// Becomes ready when a piece of work is done. An invalid one counts as ready.
using Ticket = std::shared_future<void>;

bool is_done(const Ticket& ticket);

struct StreamSettings {
  unsigned flags = cudaStreamDefault;
  int priority = 0;
  unsigned long long id = 0;
};

cudaStream_t create_stream(unsigned flags, int priority);
void destroy_stream(cudaStream_t stream);
StreamSettings settings_of(cudaStream_t stream);

/// Orders work in a stream, and after `also`. Where nothing stands before it, it is done at once
/// by the caller. Work that may wait for the host must say so, and always gets another thread.
Ticket submit(cudaStream_t stream, std::function<void()> work, bool may_wait = false,
              Ticket also = {});

bool is_idle(cudaStream_t stream);

/// These wait, write out what kernels printed, and throw if a kernel has faulted.
void wait_for(const Ticket& ticket);
void wait_for_stream(cudaStream_t stream);
void wait_for_device();

void destroy_all_streams();

}  // namespace cuvee::cpu
