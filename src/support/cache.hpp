#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "support/record.hpp"
#include "support/resources.hpp"

namespace cuvee {

struct Digest {
  uint64_t low = 0;
  uint64_t high = 0;

  static Digest of(std::string_view bytes);
  std::string hex() const;
  bool operator==(const Digest&) const = default;
};

/// A key made of everything that affects a result. Cuvee's own version is always part of it.
template <class... Fields>
Digest cache_key(const Fields&... fields) {
  return Digest::of(RecordWriter(build_identity(), fields...).bytes());
}

/// Read-only bytes, from a mapped file or from memory, that are cheap to copy.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::string text);
  Bytes(std::shared_ptr<const void> owner, std::string_view view)
      : owner_(std::move(owner)), view_(view) {}

  std::string_view view() const { return view_; }
  Bytes part(std::string_view inside) const { return {owner_, inside}; }
  explicit operator bool() const { return owner_ != nullptr; }

 private:
  std::shared_ptr<const void> owner_;
  std::string_view view_;
};

/// The disk cache. Entries appear by an atomic rename and carry a checksum, so concurrent and
/// killed processes can do no harm. Any trouble with the disk is just a miss.
class Cache {
 public:
  /// Uses the folder and size limit that the environment names.
  Cache();

  Bytes load(const Digest& key) const;
  void store(const Digest& key, std::string_view bytes) const;
  Bytes load_or_build(const Digest& key, const std::function<std::string()>& build) const;

  /// Waits until no other process has the turn for this key. It lasts as long as the result.
  std::shared_ptr<void> take_turn(const Digest& key) const;

  const std::string& folder() const { return folder_; }
  bool writable() const { return writable_; }

 private:
  std::string path(const Digest& key) const;

  std::string folder_;
  uint64_t size_limit_;
  bool writable_ = false;
};

}  // namespace cuvee
