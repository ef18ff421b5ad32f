// The text of an asm statement, as a list of statements.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cuvee::kernel::ptx {

struct Operand {
  enum class Kind : uint8_t {
    name,     ///< A register, special register or label. "$0" is the statement's first operand.
    number,   ///< `text` is the literal.
    list,     ///< "{a, b}"
    pair,     ///< "a|b"
    address,  ///< "[a + offset]", or "[texture, {x, y}]"
  };

  Kind kind = Kind::name;
  std::string text;
  bool negated = false;  ///< By "!" or "-".
  std::vector<Operand> parts;
};

struct Statement {
  enum class Kind : uint8_t { instruction, declaration, label, open_scope, close_scope };

  Kind kind = Kind::instruction;
  std::vector<std::string> words;  ///< "add.s32" is {"add", "s32"}; a label has just its name.
  std::vector<Operand> operands;   ///< For a declaration, the names that it declares.
  Operand guard;                   ///< From "@p"; its text is empty if there is none.

  std::string spelling() const;
};

/// Throws `Error` on anything that is not PTX.
std::vector<Statement> parse(std::string_view text);

}  // namespace cuvee::kernel::ptx
