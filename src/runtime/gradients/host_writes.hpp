#pragma once

#include "runtime/kernel.hpp"

namespace cuvee::runtime {

/// Notices the host's writes to managed memory, which no call announces, by digests of its
/// contents. Both functions ignore other memory, and for managed memory wait for the device.
class HostWrites {
 public:
  explicit HostWrites(Device& device) : device_(device) {}

  /// Takes the present contents for known.
  void accept(const Extent& extent);
  /// Throws if they have changed since.
  void check(const Extent& extent);

  /// Whether there is anything to accept after a write.
  bool watches(const Extent& extent) const {
    const auto known = digests_.find(extent.start);
    return known != digests_.end() && known->second;
  }

  void clear() { digests_.clear(); }

 private:
  Digest digest(const Extent& extent);

  Device& device_;
  std::map<const char*, std::optional<Digest>> digests_;  // Nothing where it is not managed.
  std::string copy_;
};

}  // namespace cuvee::runtime
