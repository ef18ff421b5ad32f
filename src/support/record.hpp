// The format inside cache entries: a sequence of plain values and length-prefixed strings.
#pragma once

#include <cstdint>
#include <cstring>
#include <ranges>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace cuvee {

template <class T>
concept PlainValue = std::has_unique_object_representations_v<T> && !std::is_pointer_v<T> &&
                     !std::is_convertible_v<T, std::string_view>;

class RecordWriter {
 public:
  template <class... Fields>
  explicit RecordWriter(const Fields&... fields) {
    (add(fields), ...);
  }

  template <PlainValue T>
  void add(const T& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  void add(std::string_view text) {
    add(text.size());
    bytes_.append(text);
    // Keeps what follows aligned, as bitcode and object files want, and ends text with a zero.
    bytes_.append(8 - bytes_.size() % 8, '\0');
  }

  template <std::ranges::sized_range Texts>
    requires std::is_same_v<std::ranges::range_value_t<Texts>, std::string>
  void add(const Texts& items) {
    add(items.size());
    for (const std::string& item : items) add(item);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

/// Reads fields in the order that they were added. The cache has checked the bytes already.
class RecordReader {
 public:
  explicit RecordReader(std::string_view bytes) : bytes_(bytes) {}

  template <PlainValue T>
  T value() {
    T result;
    std::memcpy(&result, bytes_.data() + position_, sizeof result);
    position_ += sizeof result;
    return result;
  }

  std::string_view text() {
    const auto size = value<size_t>();
    const std::string_view result = bytes_.substr(position_, size);
    position_ += size;
    position_ += 8 - position_ % 8;
    return result;
  }

  std::vector<std::string> texts() {
    std::vector<std::string> result(value<size_t>());
    for (std::string& item : result) item = text();
    return result;
  }

 private:
  std::string_view bytes_;
  size_t position_ = 0;
};

}  // namespace cuvee
