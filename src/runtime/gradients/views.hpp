#pragma once

#include <cstdint>
#include <mutex>
#include <set>

namespace cuvee::runtime {

/// The textures that were made with a resource view. A GPU reports one for every texture.
class Views {
 public:
  void note(uint64_t handle, bool has_view) {
    const std::scoped_lock lock(mutex_);
    has_view ? void(handles_.insert(handle)) : void(handles_.erase(handle));
  }

  bool has(uint64_t handle) {
    const std::scoped_lock lock(mutex_);
    return handles_.contains(handle);
  }

 private:
  std::mutex mutex_;
  std::set<uint64_t> handles_;
};

inline Views& views() {
  static Views& instance = *new Views;
  return instance;
}

}  // namespace cuvee::runtime
