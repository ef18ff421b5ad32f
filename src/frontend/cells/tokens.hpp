// What can be told of a cell from its tokens alone.
#pragma once

#include <clang/Lex/Token.h>
#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/STLFunctionalExtras.h>

#include <string>
#include <vector>

namespace cuvee::frontend {

using Tokens = llvm::ArrayRef<clang::Token>;

/// An index past the end gives `eof`.
inline clang::tok::TokenKind kind_at(Tokens tokens, size_t index) {
  return index < tokens.size() ? tokens[index].getKind() : clang::tok::eof;
}

/// 1 for an opening bracket, -1 for a closing one, and otherwise 0.
int nesting_change(const clang::Token& token);

/// The index after the token at `index`, or after its partner if it opens a bracket.
size_t skip(Tokens tokens, size_t index);

/// The length of the statement that the tokens start with. More than all, if it is unfinished.
size_t statement_length(Tokens tokens);

/// Whether a token can start a declaration and never a statement.
bool starts_only_declarations(Tokens tokens);

/// Whether a statement is just `T(...)`, which C++ could take for a declaration but nobody means
/// so.
bool is_lone_call(Tokens statement);

struct DeclaredName {
  enum class Form : uint8_t {
    definition,
    maybe_prototype,  ///< Either `int f(int);` or `int x(5);`.
    body,             ///< Of a member or an explicit specialisation that is already declared.
  };

  std::string name;  ///< Just "operator" for any operator.
  Form form = Form::definition;
};

struct DeclarationOutline {
  size_t length = 0;  ///< More than all the tokens, if it is unfinished.
  std::vector<DeclaredName> names;
  /// For a namespace or `extern "C"` block, the index after its opening brace.
  size_t block_start = 0;
  std::string block_scope;  ///< Such as "a::b::".
};

/// Outlines the declaration that the tokens start with.
DeclarationOutline outline_declaration(Tokens tokens);

/// A cell's variables are global, but users capture them as if they were local. This rewrites the
/// lambdas' capture lists to mean that. Outside a function there is nothing else to capture.
std::vector<clang::Token> capture_globals(
    Tokens tokens, bool in_function,
    llvm::function_ref<bool(const clang::Token&)> is_cell_variable);

}  // namespace cuvee::frontend
