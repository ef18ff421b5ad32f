#include "support/settings.hpp"

#include <cstdlib>

#include "support/error.hpp"

namespace cuvee {

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

uint64_t numeric_setting(const char* name, uint64_t fallback, uint64_t limit) {
  const std::string text = setting(name);
  if (text.empty()) return fallback;
  uint64_t value = 0;
  if (llvm::StringRef(text).getAsInteger(10, value) || value == 0 || value > limit) {
    fail("{} must be a whole number from 1 to {}, not '{}'", name, limit, text);
  }
  return value;
}

}  // namespace cuvee
