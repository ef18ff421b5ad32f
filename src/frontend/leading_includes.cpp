#include "frontend/leading_includes.hpp"

#include <clang/Basic/LangOptions.h>
#include <clang/Lex/Lexer.h>

#include <optional>

namespace cuvee::frontend {
namespace {

constexpr size_t most_groups = 3;

/// One directive or alias, or a whole conditional that holds only those.
struct Piece : IncludeGroup {
  bool has_include = false;
};

class Scanner {
 public:
  explicit Scanner(std::string_view source)
      : source_(source),
        lexer_(clang::SourceLocation(), language_, source.begin(), source.begin(), source.end()) {
    advance();
  }

  std::optional<Piece> next_piece() {
    Piece piece;
    int depth = 0;
    do {
      if (!(token_.is(clang::tok::hash) ? read_directive(piece, depth) : read_alias(piece)))
        return std::nullopt;
    } while (depth > 0);
    return depth == 0 ? std::optional(piece) : std::nullopt;
  }

 private:
  static clang::LangOptions language_options() {
    clang::LangOptions options;
    options.CPlusPlus = options.CPlusPlus11 = options.CPlusPlus14 = true;
    options.LineComment = options.RawStringLiterals = true;
    return options;
  }

  void advance() {
    previous_end_ = lexer_.getCurrentBufferOffset();
    lexer_.LexFromRawLexer(token_);
  }

  bool at_line_end() const { return token_.isAtStartOfLine() || token_.is(clang::tok::eof); }

  size_t token_start() { return lexer_.getCurrentBufferOffset() - token_.getLength(); }

  /// Such as `namespace cg = cooperative_groups;`, which often stands among the includes.
  bool read_alias(Piece& piece) {
    using namespace clang::tok;
    const size_t start = token_start();
    if (token_.isNot(raw_identifier) ||
        !llvm::is_contained({"namespace", "using", "typedef"}, token_.getRawIdentifier())) {
      return false;
    }
    while (token_.isOneOf(raw_identifier, coloncolon, equal, star)) advance();
    if (token_.isNot(semi)) return false;
    advance();
    piece.text.append(source_.substr(start, previous_end_ - start)).push_back('\n');
    piece.end = previous_end_;
    return true;
  }

  bool read_directive(Piece& piece, int& depth) {
    const size_t start = token_start();
    advance();
    if (at_line_end() || token_.isNot(clang::tok::raw_identifier)) return false;
    const llvm::StringRef name = token_.getRawIdentifier();
    advance();
    if (name == "include") {
      if (!token_.isOneOf(clang::tok::less, clang::tok::string_literal)) return false;
      piece.has_include = true;
      piece.has_quoted_include |= token_.is(clang::tok::string_literal);
    } else if (name == "if" || name == "ifdef" || name == "ifndef") {
      ++depth;
    } else if (name == "endif") {
      --depth;
    } else if (name != "define" && name != "undef" && name != "else" && name != "elif") {
      return false;
    }
    while (!at_line_end()) advance();
    const std::string_view text = source_.substr(start, previous_end_ - start);
    // These would mean something else in another file.
    const bool conditional = name.contains("if");
    if (conditional &&
        (text.find("__LINE__") != text.npos || text.find("__INCLUDE_LEVEL__") != text.npos)) {
      return false;
    }
    piece.has_quoted_include |= conditional && text.find('"') != text.npos;
    piece.text.append(text).push_back('\n');
    piece.end = previous_end_;
    return true;
  }

  std::string_view source_;
  clang::LangOptions language_ = language_options();
  clang::Lexer lexer_;
  clang::Token token_{};
  size_t previous_end_ = 0;
};

void extend(IncludeGroup& group, const IncludeGroup& more) {
  group.text += more.text;
  group.end = more.end;
  group.has_quoted_include |= more.has_quoted_include;
}

}  // namespace

std::vector<IncludeGroup> find_leading_includes(std::string_view source) {
  std::vector<IncludeGroup> groups;
  IncludeGroup pending;
  bool after_system_include = false;
  Scanner scanner(source);
  while (const std::optional<Piece> piece = scanner.next_piece()) {
    const bool only_system_include = pending.text.empty() && !piece->has_quoted_include;
    extend(pending, *piece);
    if (!piece->has_include) continue;
    const bool boundary = after_system_include && !only_system_include;
    if (groups.empty() || (boundary && groups.size() < most_groups)) groups.emplace_back();
    extend(groups.back(), std::exchange(pending, {}));
    after_system_include = !piece->has_quoted_include;
  }
  return groups;
}

std::string blank_out(std::string_view source, size_t count) {
  std::string result(source);
  for (size_t index = 0; index < count; ++index) {
    if (result[index] != '\n' && result[index] != '\r') result[index] = ' ';
  }
  return result;
}

}  // namespace cuvee::frontend
