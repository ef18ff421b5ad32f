#pragma once

#include <cstdint>
#include <string>

namespace cuvee {

/// An environment variable's value; empty if it is not set.
std::string setting(const char* name);

/// An environment variable that must be a whole number from 1 to `limit`, if it is set.
uint64_t numeric_setting(const char* name, uint64_t fallback, uint64_t limit);

}  // namespace cuvee
