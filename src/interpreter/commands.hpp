// What the `cuvee` program can ask of the library.
#pragma once

#include <span>
#include <string>

namespace cuvee {

/// Each takes the words after the command's name, and throws `Error` on failure.
[[noreturn, gnu::visibility("default")]] void run_command(std::span<const std::string> words);
[[gnu::visibility("default")]] std::string show_command(std::span<const std::string> words);
[[gnu::visibility("default")]] std::string info_command(std::span<const std::string> words);

}  // namespace cuvee
