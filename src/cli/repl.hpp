#pragma once

#include <span>
#include <string>

namespace cuvee {

/// Reads cells from standard input, with line editing if that is a terminal.
void repl_command(std::span<const std::string> words);

}  // namespace cuvee
