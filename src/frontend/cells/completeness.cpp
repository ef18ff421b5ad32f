#include "frontend/cells/completeness.hpp"

#include <clang/Basic/IdentifierTable.h>
#include <clang/Basic/LangOptions.h>
#include <clang/Lex/Lexer.h>
#include <llvm/TargetParser/Triple.h>

#include "frontend/cells/tokens.hpp"
#include "support/target.hpp"

namespace cuvee::frontend {
namespace {

using namespace clang::tok;
using clang::Token;

/// The tokens of some text, without its directives. No macro is expanded.
struct RawText {
  explicit RawText(const std::string& text) {
    static const clang::LangOptions language = [] {
      clang::LangOptions options;
      std::vector<std::string> includes;
      clang::LangOptions::setLangDefaults(options, clang::Language::CUDA, llvm::Triple(host_triple),
                                          includes, clang::LangStandard::lang_gnucxx20);
      options.GNUKeywords = options.Bool = options.WChar = true;
      return options;
    }();
    static clang::IdentifierTable& words = *new clang::IdentifierTable(language);
    // Only a comment or raw string that is still open swallows the final mark.
    const std::string marked = text + "\n@";
    clang::Lexer lexer({}, language, marked.data(), marked.data(), marked.data() + marked.size());
    bool in_directive = false;
    for (Token token, last{}; lexer.LexFromRawLexer(token), token.isNot(eof); last = token) {
      if (token.isAtStartOfLine()) in_directive = token.is(hash);
      is_open = token.getLength() != 1 || !token.isAtStartOfLine() ||
                lexer.getCurrentBufferOffset() != marked.size();
      if (token.is(raw_identifier)) {
        const llvm::StringRef word = token.getRawIdentifier();
        if (last.is(hash) && last.isAtStartOfLine())
          conditionals += word.starts_with("if") - (word == "endif");
        token.setIdentifierInfo(&words.get(word));
        token.setKind(
            llvm::is_contained(
                {"__global__", "__device__", "__host__", "__constant__", "__managed__"}, word)
                ? kw_inline
                : token.getIdentifierInfo()->getTokenID());
      }
      has_directive |= in_directive;
      if (!in_directive) tokens.push_back(token);
    }
    if (!is_open && !tokens.empty()) tokens.pop_back();
  }

  std::vector<Token> tokens;
  int conditionals = 0;
  bool has_directive = false;
  bool is_open = true;
};

bool is_name(const Token& token) {
  return token.getIdentifierInfo() &&
         !token.isOneOf(kw_new, kw_delete, kw_sizeof, kw_throw, kw_return, kw_else, kw_do);
}

/// Without knowing which names are types, a declaration is a type with a name straight after it.
bool looks_like_declaration(Tokens tokens) {
  if (starts_only_declarations(tokens)) return true;
  if (!is_name(tokens[0]) && tokens[0].isNot(coloncolon)) return false;
  int angles = 0;
  for (size_t index = 1; index < tokens.size(); ++index) {
    const Token& token = tokens[index];
    const Token& before = tokens[index - 1];
    if (token.is(less)) {
      ++angles;
    } else if (angles > 0) {
      if (token.isOneOf(greater, greatergreater, greatergreatergreater))
        angles -= int(token.getLength());
    } else if (token.isOneOf(star, amp)) {
      return before.isNot(identifier) && !before.isOneOf(kw_true, kw_false);
    } else if (is_name(token) && before.isNot(coloncolon)) {
      return true;
    } else if (!token.isOneOf(coloncolon, identifier)) {
      return false;
    }
  }
  return false;
}

/// Of a last statement that has no semicolon.
bool is_whole_expression(Tokens tokens) {
  if (tokens[0].isOneOf(kw_if, kw_for, kw_while, kw_do, kw_switch, kw_try)) return false;
  const Token& last = tokens.back();
  return last.isLiteral() || last.isOneOf(identifier, r_paren, r_square, r_brace, plusplus,
                                          minusminus, kw_true, kw_false, kw_nullptr, unknown);
}

/// Of a declaration that has no semicolon: `int x = 1` and `Point p{1, 2}` lack nothing else.
bool is_whole_variable(Tokens tokens) {
  int depth = 0;
  for (const Token& token : tokens) {
    if (depth == 0 &&
        token.isOneOf(kw_template, kw_operator, kw_struct, kw_class, kw_union, kw_enum, l_paren))
      return false;
    if (depth == 0 && token.isOneOf(equal, l_brace)) return is_whole_expression(tokens);
    depth += nesting_change(token);
  }
  return false;
}

/// `T* f() {...}` passes for an expression, and is over at its brace all the same.
size_t item_length(Tokens tokens) {
  const bool declares = looks_like_declaration(tokens);
  const size_t length = declares ? outline_declaration(tokens).length : statement_length(tokens);
  if (length <= tokens.size()) return length;
  return (declares ? is_whole_variable(tokens) : is_whole_expression(tokens)) ? tokens.size()
                                                                              : length;
}

}  // namespace

void GrowingCell::add(std::string_view lines) {
  llvm::StringRef added = lines;
  added.consume_back("\n");
  added.consume_back("\r");
  const bool was_in_comment_or_string = !unread_.empty() && !is_joined_;
  unread_ += lines;
  is_joined_ = added.rtrim(" \t\f\v").ends_with("\\");
  const bool may_close = added.contains("*/") || (added.contains(')') && added.contains('"'));
  if (is_joined_ || (was_in_comment_or_string && !may_close)) return;
  const RawText raw(unread_);
  if (raw.is_open) return;
  unread_.clear();
  conditionals_ += raw.conditionals;
  for (const Token& token : raw.tokens) {
    tokens_.push_back(token);
    has_head_ |= token.isOneOf(kw_for, kw_if);
    is_invalid_ |= token.is(unknown);
    if (nesting_change(token) > 0)
      closers_.push_back(token.is(l_paren) ? r_paren : token.is(l_square) ? r_square : r_brace);
    if (nesting_change(token) < 0) {
      is_invalid_ |= closers_.empty() || token.isNot(closers_.back());
      if (!is_invalid_) closers_.pop_back();
    }
  }
}

Completeness GrowingCell::completeness() const {
  if (!unread_.empty() || conditionals_ > 0) return Completeness::incomplete;
  if (is_invalid_) return Completeness::invalid;
  if (!closers_.empty()) {
    // Only a `for` has semicolons in its parentheses, so `f(1;` will never be put right.
    const bool hopeless = closers_.back() != r_brace && tokens_.back().is(semi) && !has_head_;
    return hopeless ? Completeness::invalid : Completeness::incomplete;
  }
  for (Tokens rest = tokens_; !rest.empty();) {
    const size_t length = item_length(rest);
    if (length > rest.size()) return Completeness::incomplete;
    rest = rest.drop_front(length);
  }
  return Completeness::complete;
}

Completeness judge_completeness(std::string_view text) {
  GrowingCell cell;
  cell.add(text);
  return cell.completeness();
}

bool is_blank(const std::string& text) {
  const RawText raw(text);
  return raw.tokens.empty() && !raw.has_directive && !raw.is_open;
}

bool GrowingCell::is_continued_by(const std::string& line) const {
  const std::vector<Token> next = RawText(line).tokens;
  const Tokens before = tokens_;
  if (next.empty() || before.empty()) return false;
  if (next[0].isOneOf(kw_else, kw_catch)) return true;
  if (next[0].is(l_brace)) return before.back().is(r_paren);
  if (before.back().is(semi)) return false;
  // These may also start an expression, but then have no space after them.
  if (next[0].isOneOf(plus, minus, star, amp)) return next.size() > 1 && next[1].hasLeadingSpace();
  if (isStringLiteral(next[0].getKind()) && isStringLiteral(before.back().getKind()))
    return llvm::any_of(before, [](const Token& token) { return token.isOneOf(equal, lessless); });
  return next[0].isOneOf(lessless, lesslessless, period, arrow, question, colon, clang::tok::pipe,
                         pipepipe, ampamp, slash, caret, comma, semi, equal, equalequal,
                         exclaimequal, less, greater, lessequal, greaterequal, greatergreater);
}

}  // namespace cuvee::frontend
