#pragma once

#include "interpreter/interpreter.hpp"

namespace cuvee {

void open_terminal(Interpreter& interpreter);

/// Prompts until a cell is complete. Nothing means that the user is leaving.
std::optional<std::string> read_typed_cell();

}  // namespace cuvee
