#pragma once

#include <clang/Lex/Token.h>

#include <cstdint>
#include <string>
#include <vector>

namespace cuvee::frontend {

enum class Completeness : uint8_t { complete, incomplete, invalid };

/// A cell whose lines arrive one by one. Each is read once, however long the cell becomes.
class GrowingCell {
 public:
  void add(std::string_view lines);

  /// Whether more lines are needed.
  Completeness completeness() const;

  /// Whether a line can only be meant to go on from a cell that is complete without it, as `else`
  /// is.
  bool is_continued_by(const std::string& line) const;

  const std::vector<clang::Token>& tokens() const { return tokens_; }

 private:
  std::string unread_;      // Lines that end inside a comment or raw string, or with a backslash.
  bool is_joined_ = false;  // By a backslash, to the line to come.
  std::vector<clang::Token> tokens_;
  std::vector<clang::tok::TokenKind> closers_;
  int conditionals_ = 0;
  bool has_head_ = false;  // Of a `for` or an `if`.
  bool is_invalid_ = false;
};

Completeness judge_completeness(std::string_view text);

/// Whether there is nothing but comments and space.
bool is_blank(const std::string& text);

}  // namespace cuvee::frontend
