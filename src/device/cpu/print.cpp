#include "device/cpu/print.hpp"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/MathExtras.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <string>

namespace cuvee::cpu {
namespace {

/// A GPU would overwrite older text at its limit. We write it out early instead.
constexpr size_t most_buffered_bytes = 1 << 20;

struct Output {
  std::mutex mutex;
  std::string text;
  std::atomic<bool> pending = false;
};

Output& output() {
  static Output& instance = *new Output;
  return instance;
}

class Formatter {
 public:
  explicit Formatter(const char* arguments) : arguments_(arguments) {}

  void format(llvm::StringRef rest) {
    while (!rest.empty()) {
      const llvm::StringRef plain =
          rest.take_until([](char character) { return character == '%'; });
      text += plain;
      rest = rest.drop_front(plain.size());
      const size_t end = rest.find_first_not_of("-+ #0123456789.*hlLjzt", 1);
      const llvm::StringRef conversion =
          end == llvm::StringRef::npos ? rest : rest.take_front(end + 1);
      if (!conversion.empty()) convert(conversion);
      rest = rest.drop_front(conversion.size());
    }
  }

  std::string text;
  int count = 0;

 private:
  template <class T>
  T next() {
    T value;
    offset_ = llvm::alignTo(offset_, sizeof value);
    std::memcpy(static_cast<void*>(&value), arguments_ + offset_, sizeof value);
    offset_ += sizeof value;
    ++count;
    return value;
  }

  template <class T>
  void append(const std::string& conversion, T value) {
    const int length = std::snprintf(nullptr, 0, conversion.c_str(), value);
    if (length <= 0) return;
    text.resize(text.size() + length);
    std::snprintf(&text[text.size() - length], length + 1, conversion.c_str(), value);
  }

  void convert(llvm::StringRef written) {
    const char kind = written.back();
    if (written.size() == 1 || !llvm::StringRef("diouxXcfFeEgGaAsp").contains(kind)) {
      text += written == "%%" ? "%" : written;
      return;
    }
    std::string conversion;
    for (const char character : written) {
      if (character == '*') {
        conversion += std::to_string(next<int>());
      } else if (character != 'L') {
        conversion += character;
      }
    }
    if (llvm::StringRef("fFeEgGaA").contains(kind)) return append(conversion, next<double>());
    if (kind == 's' || kind == 'p') return append(conversion, next<const char*>());
    if (written.find_first_of("ljzt") != llvm::StringRef::npos)
      return append(conversion, next<long>());
    append(conversion, next<int>());
  }

  const char* arguments_;
  size_t offset_ = 0;
};

}  // namespace

int print_from_kernel(const char* format, const char* arguments) {
  if (!format) return -1;
  Formatter formatter(arguments);
  formatter.format(format);  // Outside the lock, since a wild string pointer never comes back.
  std::unique_lock lock(output().mutex);
  output().text += formatter.text;
  output().pending = true;
  if (output().text.size() > most_buffered_bytes) {
    lock.unlock();
    flush_kernel_output();
  }
  return formatter.count;
}

void flush_kernel_output() {
  if (!output().pending) return;
  const std::scoped_lock lock(output().mutex);
  std::fwrite(output().text.data(), 1, output().text.size(), stdout);
  std::fflush(stdout);
  output().text.clear();
  output().pending = false;
}

}  // namespace cuvee::cpu
