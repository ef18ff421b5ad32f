#include <clang/Basic/IdentifierTable.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/STLExtras.h>

#include "frontend/cells/tokens.hpp"

namespace cuvee::frontend {
namespace {

using namespace clang::tok;
using clang::Token;
using IsVariable = llvm::function_ref<bool(const Token&)>;

bool starts_lambda(Tokens tokens, size_t index) {
  return tokens[index].is(l_square) && kind_at(tokens, index + 1) != l_square &&
         (index == 0 || tokens[index - 1].isOneOf(equal, l_paren, comma, l_brace, semi, kw_return,
                                                  question, colon));
}

Token punctuation(TokenKind kind, const Token& near) {
  Token token{};
  token.startToken();
  token.setKind(kind);
  token.setLocation(near.getLocation());
  return token;
}

/// Device code cannot read the host's variables, so `[=]` must copy those that it mentions.
std::vector<Token> variables_for_device(Tokens lambda, IsVariable is_variable) {
  size_t body = 0;
  while (body < lambda.size() && lambda[body].isNot(l_brace)) body = skip(lambda, body);
  lambda = lambda.take_front(skip(lambda, body));
  const auto is_device = [](const Token& token) {
    return token.is(identifier) && token.getIdentifierInfo()->isStr("device");
  };
  if (llvm::none_of(lambda.take_front(body), is_device)) return {};
  llvm::MapVector<const clang::IdentifierInfo*, const Token*> uses;
  for (size_t index = 1; index < lambda.size(); ++index) {
    const Token& before = lambda[index - 1];
    if (!is_variable(lambda[index]) || before.isOneOf(period, arrow, coloncolon)) continue;
    const bool follows_type = before.isNot(kw_return) && before.isNot(kw_else) &&
                              !before.isAnnotation() && before.getIdentifierInfo();
    uses.try_emplace(lambda[index].getIdentifierInfo(),
                     index < body || follows_type ? nullptr : &lambda[index]);
  }
  std::vector<Token> found;
  for (const auto& [name, use] : uses) {
    if (use) found.push_back(*use);
  }
  return found;
}

/// The new capture list, without its brackets. `x` becomes `x = x`, which any variable allows.
std::vector<Token> rewrite_captures(Tokens lambda, bool in_function, IsVariable is_variable) {
  const Tokens list = lambda.take_front(skip(lambda, 0)).drop_front().drop_back();
  std::vector<Token> result;
  const auto add = [&](Tokens capture, bool as_initialiser) {
    if (!result.empty()) result.push_back(punctuation(comma, lambda[0]));
    llvm::append_range(result, capture);
    if (as_initialiser)
      result.insert(result.end(), {punctuation(equal, lambda[0]), capture.back()});
  };
  for (size_t start = 0, end = 0; start < list.size(); start = ++end) {
    while (end < list.size() && list[end].isNot(comma)) end = skip(list, end);
    const Tokens capture = list.take_front(end).drop_front(start);
    const bool is_default = capture.size() == 1 && capture[0].isOneOf(amp, equal);
    const bool is_simple = capture.size() == 1 || (capture.size() == 2 && capture[0].is(amp));
    if (in_function || !is_default) add(capture, is_simple && is_variable(capture.back()));
  }
  if (list.size() == 1 && list[0].is(equal)) {
    for (const Token& variable : variables_for_device(lambda, is_variable)) add(variable, true);
  }
  return result;
}

}  // namespace

std::vector<Token> capture_globals(Tokens tokens, bool in_function, IsVariable is_cell_variable) {
  std::vector<Token> result;
  // For each open brace, whether it is a function's or class's rather than an initialiser's.
  std::vector<bool> bodies = {in_function};
  bool is_initialiser = true;
  for (size_t index = 0; index < tokens.size(); ++index) {
    const Token& token = tokens[index];
    result.push_back(token);
    if (token.isOneOf(r_paren, r_square, kw_struct, kw_class)) is_initialiser = false;
    if (token.isOneOf(equal, comma)) is_initialiser = true;
    if (token.is(l_brace)) bodies.push_back(bodies.back() || !is_initialiser);
    if (token.is(r_brace) && bodies.size() > 1) bodies.pop_back();
    const size_t end = starts_lambda(tokens, index) ? skip(tokens, index) : tokens.size();
    if (end >= tokens.size() || tokens[end].is(equal)) continue;  // `[2] =` designates an element.
    llvm::append_range(result,
                       rewrite_captures(tokens.drop_front(index), bodies.back(), is_cell_variable));
    index = end - 2;
  }
  return result;
}

}  // namespace cuvee::frontend
