#include "interpreter/device_opener.hpp"

#include "support/error.hpp"
#include "support/settings.hpp"

namespace cuvee {

DeviceOpener::DeviceOpener(const frontend::Options& options, const Cache& cache, Open open)
    : cache_(cache),
      open_(std::move(open)),
      key_(cache_key("architecture", options.device, setting("CUVEE_DEVICE"))),
      requested_(options.architecture) {
  if (const Bytes last = cache_.load(key_)) remembered_ = RecordReader(last.view()).value<int>();
}

void DeviceOpener::start() {
  if (device_.valid()) return;
  std::packaged_task opening(open_);
  device_ = opening.get_future();
  warming_ =
      std::async(std::launch::async, [device = device_, opening = std::move(opening)]() mutable {
        opening();
        device.get()->warm_up();
      });
}

Device& DeviceOpener::device() {
  start();
  return *device_.get();
}

int DeviceOpener::likely_architecture() {
  return requested_ != 0 ? requested_ : remembered_ != 0 ? remembered_ : architecture();
}

int DeviceOpener::architecture() {
  const int actual = device().architecture();
  if (requested_ > actual && device().is_gpu()) {
    fail("-arch asks for sm_{}, but the GPU is sm_{}", requested_, actual);
  }
  if (requested_ != 0) return requested_;
  if (std::exchange(remembered_, actual) != actual)
    cache_.store(key_, RecordWriter(actual).bytes());
  return actual;
}

}  // namespace cuvee
