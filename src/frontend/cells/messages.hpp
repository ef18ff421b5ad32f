// What the interpreter asks of the compiler of each side, and what it gets back.
#pragma once

#include <string>
#include <vector>

#include "frontend/clang.hpp"
#include "support/record.hpp"

namespace cuvee::frontend {

struct CellRequest {
  enum class Kind : uint64_t { compile, include_folder, complete };

  Kind kind = Kind::compile;
  uint64_t number = 0;
  std::string name;  ///< As diagnostics give it.
  std::string text;  ///< For completion, only what comes before the word.
  std::string word;  ///< What completions must start with.
  /// Whether a redefined template is instantiated as the old one was, for the old one's callers.
  bool update_instances = true;
};

/// One definition of a function or variable that may be defined again.
struct Version {
  std::string symbol;
  std::string family;  ///< Equal for definitions that can stand in for one another.
  uint64_t order = 0;  ///< The greatest in a family is the one in force.
  uint64_t step = 0;   ///< It takes effect when this many of its cell's steps have run.
};

/// Host code reaches a version through the pointer with this name.
inline std::string slot_symbol(const std::string& symbol) { return symbol + ".slot"; }

/// Host code refers to a string literal by the undefined symbol PREFIX + its bytes in hexadecimal.
inline constexpr std::string_view literal_symbol_prefix = "cuvee.literal.";

struct Completion {
  std::string name;
  std::string declaration;
};

/// A cell's *steps* are its statements, and the ends of its variables' initialisers.
struct CompiledCell {
  bool failed = false;
  bool failed_in_old_instances = false;
  bool defines = false;  ///< Whether it has anything but statements.
  uint64_t steps = 0;
  uint64_t variable_steps = 0;  ///< How many must run for all its variables to have values.
  std::vector<Diagnostic> diagnostics;
  std::string code;  ///< An object file, or the device's bitcode. Empty if there is nothing in it.
  std::vector<Version> versions;
  std::vector<Completion> completions;
};

std::string encode(const CellRequest& request);
std::string encode(const CompiledCell& cell);
CellRequest decode_request(std::string_view bytes);
CompiledCell decode_cell(std::string_view bytes);

inline std::string unit_name(uint64_t cell_number) { return "cell" + std::to_string(cell_number); }

}  // namespace cuvee::frontend
