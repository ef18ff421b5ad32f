#include <llvm/ADT/StringExtras.h>

#include "frontend/cells/completeness.hpp"
#include "frontend/cells/tokens.hpp"
#include "fuzz.hpp"

using namespace cuvee::frontend;

void fuzz(const std::string& input) {
  GrowingCell cell;
  for (const llvm::StringRef line : llvm::split(input, '\n')) {
    cell.is_continued_by(line.str());
    cell.add(line.str() + '\n');
    cell.completeness();
  }
  // The parser cuts up whatever it is given, complete or not.
  for (Tokens rest = cell.tokens(); !rest.empty();) {
    const size_t statement = statement_length(rest);
    const size_t declaration = outline_declaration(rest).length;
    expect(statement > 0 && declaration > 0);
    const bool declares = starts_only_declarations(rest) && !is_lone_call(rest);
    const Tokens item = rest.take_front(declares ? declaration : statement);
    capture_globals(item, !declares,
                    [](const clang::Token& token) { return token.is(clang::tok::identifier); });
    rest = rest.drop_front(item.size());
  }
  // Clang also takes these as a line's end or as a mark at its start, and ends a malformed raw
  // string at any quote.
  if (input.find_first_of("\r\xEF") == input.npos && input.find("R\"") == input.npos)
    expect(cell.completeness() == judge_completeness(input + '\n'));
}
