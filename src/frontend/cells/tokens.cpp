#include "frontend/cells/tokens.hpp"

#include <clang/Basic/IdentifierTable.h>
#include <llvm/ADT/STLExtras.h>

namespace cuvee::frontend {
namespace {

using namespace clang::tok;
using Form = DeclaredName::Form;

/// The index after the template arguments that open at `index`, or just after a less-than sign.
size_t skip_angles(Tokens tokens, size_t start) {
  int depth = 0;
  for (size_t index = start; index < tokens.size(); index = skip(tokens, index)) {
    const TokenKind kind = tokens[index].getKind();
    if (kind == semi) break;
    depth += kind == less                    ? 1
             : kind == greater               ? -1
             : kind == greatergreater        ? -2
             : kind == greatergreatergreater ? -3
                                             : 0;
    if (depth <= 0) return index + 1;
  }
  return start + 1;
}

size_t skip_to_semicolon(Tokens tokens, size_t index) {
  while (index < tokens.size() && tokens[index].isNot(semi)) index = skip(tokens, index);
  return index + 1;
}

/// Of one that has no statement inside it, unless in braces.
size_t skip_simple_statement(Tokens tokens, size_t index) {
  if (tokens[index].is(l_brace)) return skip(tokens, index);
  if (tokens[index].isNot(kw_try)) return skip_to_semicolon(tokens, index);
  index = skip(tokens, index + 1);
  do index = skip(tokens, skip(tokens, index + 1));
  while (kind_at(tokens, index) == kw_catch);
  return index;
}

class Outliner {
 public:
  explicit Outliner(Tokens tokens) : tokens_(tokens) {}

  DeclarationOutline run() {
    if (!read_block()) read_declaration();
    result_.length = at_;
    return std::move(result_);
  }

 private:
  bool is(std::initializer_list<TokenKind> kinds, size_t ahead = 0) const {
    return llvm::is_contained(kinds, kind_at(tokens_, at_ + ahead));
  }
  void advance() {
    const bool has_angles = is({identifier, kw_template}) && is({less}, 1);
    at_ = has_angles ? skip_angles(tokens_, at_ + 1) : skip(tokens_, at_);
  }
  std::string word() const { return tokens_[at_].getIdentifierInfo()->getName().str(); }

  bool skip_attribute() {
    if (is({kw___attribute, kw_alignas, kw_decltype, kw_noexcept, kw_asm, kw_typeof}) &&
        is({l_paren}, 1)) {
      ++at_;
    } else if (!is({l_square}) || !is({l_square}, 1)) {
      return false;
    }
    advance();
    return true;
  }

  bool read_block() {
    if (is({kw_extern}) && is({string_literal}, 1)) {
      at_ = 2;
    } else if (is({kw_namespace}) || (is({kw_inline}) && is({kw_namespace}, 1))) {
      for (; !is({l_brace, equal, semi, eof}); advance()) {
        if (is({identifier})) result_.block_scope += word() + "::";
      }
    }
    if (at_ == 0 || !is({l_brace})) {
      at_ = 0;
      return false;
    }
    result_.block_start = at_ + 1;
    advance();
    return true;
  }

  void read_declaration() {
    while (!is({semi, eof})) {
      if (skip_attribute()) continue;
      if (is({l_brace}) && has_parameters_) {
        advance();
        if (is({comma, l_brace, kw_catch, ellipsis})) continue;
        if (!pending_.empty())
          add(pending_, is_specialisation_ || is_member_ ? Form::body : Form::definition);
        return;
      }
      read_part();
    }
    finish_declarator();
    ++at_;
  }

  void read_part() {
    if (is({kw_template})) {
      is_specialisation_ |= !is({less}, 1) || is({greater}, 2);
    } else if (is({kw_extern})) {
      is_extern_ = !is({string_literal}, 1);
    } else if (is({kw_requires})) {
      return skip_requires();
    } else if (is({kw_struct, kw_class, kw_union, kw_enum}) && !has_parameters_) {
      return read_tag();
    } else if (is({equal})) {
      has_parameters_ = is_extern_ = false;
      while (!is({comma, semi, eof})) advance();
      return;
    } else if (is({comma}) && !in_initialisers_) {
      finish_declarator();
    } else if (is({colon})) {
      in_initialisers_ = has_parameters_;
    } else if (!has_parameters_) {
      return read_declarator();
    }
    advance();
  }

  void read_declarator() {
    const TokenKind before = kind_at(tokens_, at_ - 1);
    if (is({identifier, kw_operator})) {
      pending_ = word();
      is_member_ = before == coloncolon || before == tilde;
      if (is({kw_operator})) {
        for (at_ += 2; !is({l_paren, semi, eof});) ++at_;
        return;
      }
    } else if (is({l_paren}) && is({star, amp}, 1) && is({identifier}, 2)) {
      add(tokens_[at_ + 2].getIdentifierInfo()->getName().str(), Form::definition);
      pending_.clear();
    } else if (is({l_paren})) {
      has_parameters_ = true;
    } else if (is({l_square}) && llvm::is_contained({kw_auto, amp, ampamp}, before)) {
      add_list();
    }
    advance();
  }

  void finish_declarator() {
    if (!pending_.empty() && pending_ != tag_ && !is_member_ && !is_specialisation_ &&
        !is_extern_) {
      add(pending_, has_parameters_ ? Form::maybe_prototype : Form::definition);
    }
    pending_.clear();
    has_parameters_ = false;
  }

  void skip_requires() {
    ++at_;
    if (!is({kw_requires, l_paren, l_brace}) || is({kw_requires})) return;
    const bool is_expression =
        kind_at(tokens_, at_ - 2) == kw_requires || kind_at(tokens_, at_ - 2) == ampamp;
    if (is({l_paren})) advance();
    if (is_expression && is({l_brace})) advance();
  }

  void read_tag() {
    const bool has_open_enumerators = is({kw_enum}) && !is({kw_class, kw_struct}, 1);
    while (is({kw_struct, kw_class, kw_union, kw_enum})) ++at_;
    while (skip_attribute()) continue;
    bool is_plain = true;
    for (bool named = false; is({coloncolon}) || (is({identifier}) && !named); advance()) {
      named = is({identifier});
      is_plain &= named && !is({less}, 1);
      if (named) tag_ = word();
    }
    if (is({identifier}) && word() == "final") ++at_;
    if (!is({l_brace, colon, semi})) return;
    if (is_plain && !tag_.empty() && !is_specialisation_) add(tag_, Form::definition);
    while (!is({l_brace, semi, eof})) advance();
    if (!is({l_brace})) return;
    if (has_open_enumerators) add_list();
    advance();
  }

  /// Enumerators or structured bindings.
  void add_list() {
    const size_t end = std::min(skip(tokens_, at_), tokens_.size());
    for (size_t index = at_ + 1; index < end; index = skip(tokens_, index)) {
      if (tokens_[index].is(identifier) && (index == at_ + 1 || tokens_[index - 1].is(comma))) {
        add(tokens_[index].getIdentifierInfo()->getName().str(), Form::definition);
      }
    }
  }

  void add(std::string name, Form form) { result_.names.push_back({std::move(name), form}); }

  Tokens tokens_;
  size_t at_ = 0;
  DeclarationOutline result_;
  std::string pending_;  // The last name, which is the one declared unless another follows.
  std::string tag_;
  bool has_parameters_ = false;
  bool in_initialisers_ = false;
  bool is_member_ = false;
  bool is_specialisation_ = false;
  bool is_extern_ = false;
};

}  // namespace

int nesting_change(const clang::Token& token) {
  return token.isOneOf(l_paren, l_square, l_brace) - token.isOneOf(r_paren, r_square, r_brace);
}

size_t skip(Tokens tokens, size_t index) {
  int depth = 0;
  do {
    if (index >= tokens.size()) return index + 1;
    depth += nesting_change(tokens[index++]);
  } while (depth > 0);
  return index;
}

size_t statement_length(Tokens tokens) {
  std::vector<TokenKind> open;  // Each `if` and `do` whose inner statement is being read.
  for (size_t at = 0; at < tokens.size();) {
    const TokenKind first = tokens[at].getKind();
    if (first == kw_if || first == kw_do) open.push_back(first);
    if (first == kw_do || first == annot_pragma_loop_hint) {
      ++at;
    } else if (llvm::is_contained({kw_if, kw_for, kw_while, kw_switch}, first)) {
      at = skip(tokens, at + (kind_at(tokens, at + 1) == kw_constexpr ? 2 : 1));
    } else {
      at = skip_simple_statement(tokens, at);
      for (; !open.empty(); open.pop_back()) {
        if (open.back() == kw_do) {
          at = skip_to_semicolon(tokens, at);
        } else if (kind_at(tokens, at) == kw_else) {
          break;
        }
      }
      if (open.empty()) return at;
      open.pop_back();
      ++at;
    }
  }
  return tokens.size() + 1;
}

bool starts_only_declarations(Tokens tokens) {
  const clang::Token& first = tokens.front();
  return first.isOneOf(kw_template, kw_namespace, kw_extern, kw_inline, kw_static, kw_using,
                       kw_typedef, kw_struct, kw_class, kw_union, kw_enum, kw_const, kw_constexpr,
                       kw___attribute, kw_static_assert, semi) ||
         (first.is(l_square) && kind_at(tokens, 1) == l_square);
}

bool is_lone_call(Tokens statement) {
  size_t index = 0;
  while (kind_at(statement, index) == identifier || kind_at(statement, index) == coloncolon) {
    if (index > 0 && statement[index].is(identifier) && statement[index - 1].isNot(coloncolon))
      return false;
    ++index;
    if (kind_at(statement, index) == less) index = skip_angles(statement, index);
  }
  return index > 0 && kind_at(statement, index) == l_paren &&
         llvm::is_contained({semi, eof, period}, kind_at(statement, skip(statement, index)));
}

DeclarationOutline outline_declaration(Tokens tokens) { return Outliner(tokens).run(); }

}  // namespace cuvee::frontend
