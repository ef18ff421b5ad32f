#pragma once

#include <llvm/Support/Error.h>

#include <format>
#include <string_view>
#include <utility>

#include "cuvee/error.hpp"

template <>
struct std::formatter<llvm::StringRef> : std::formatter<std::string_view> {};

namespace cuvee {

template <class... Arguments>
[[noreturn]] void fail(std::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(std::format(format, std::forward<Arguments>(arguments)...));
}

/// Turns LLVM's errors into ours.
inline void check(llvm::Error error) {
  if (error) throw Error(llvm::toString(std::move(error)));
}

template <class T>
T take(llvm::Expected<T> result) {
  check(result.takeError());
  return std::forward<T>(*result);
}

}  // namespace cuvee
