#include "kernel/ptx/syntax.hpp"

#include <llvm/ADT/StringExtras.h>

#include "support/error.hpp"

namespace cuvee::kernel::ptx {
namespace {

constexpr int deepest_operand = 4;
constexpr unsigned most_registers_declared = 4096;

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  std::vector<Statement> statements() {
    std::vector<Statement> result;
    while (skip_space(), !rest_.empty()) {
      if (!accept(";")) result.push_back(statement());
    }
    return result;
  }

 private:
  void skip_space() {
    for (;;) {
      rest_ = rest_.ltrim();
      if (rest_.starts_with("//")) {
        rest_ = rest_.split('\n').second;
      } else if (rest_.starts_with("/*")) {
        rest_ = rest_.split("*/").second;
      } else {
        return;
      }
    }
  }

  bool accept(llvm::StringRef text) {
    skip_space();
    return rest_.consume_front(text);
  }

  [[noreturn]] void reject() const { fail("cannot read the PTX at '{}'", rest_.take_front(30)); }

  void expect(llvm::StringRef text) {
    if (!accept(text)) reject();
  }

  std::string word() {
    skip_space();
    std::string text;
    for (;;) {
      if (rest_.consume_front("${")) {  // LLVM's long spelling of "$0".
        const auto [inside, after] = rest_.split('}');
        text += "$" + inside.split(':').first.str();
        rest_ = after;
      } else if (rest_.consume_front("::")) {
        text += "::";
      } else if (!rest_.empty() && continues_word(text, rest_[0])) {
        text += rest_[0];
        rest_ = rest_.drop_front();
      } else {
        break;
      }
    }
    if (text.empty()) reject();
    return text;
  }

  static bool continues_word(llvm::StringRef text, char next) {
    const bool in_exponent = text.contains('.') && llvm::isDigit(text[0]) && text.back() == 'e';
    return llvm::isAlnum(next) || llvm::StringRef(in_exponent ? "+-" : "_$%.").contains(next);
  }

  Operand operand(int depth) {
    if (depth > deepest_operand) reject();
    if (accept("{")) return group(Operand::Kind::list, "}", depth);
    if (accept("[")) return group(Operand::Kind::address, "]", depth);
    const bool negated = accept("!") || accept("-");
    Operand result{.text = word(), .negated = negated};
    if (llvm::isDigit(result.text[0])) result.kind = Operand::Kind::number;
    if (!accept("|")) return result;
    return {.kind = Operand::Kind::pair, .parts = {result, operand(depth + 1)}};
  }

  Operand group(Operand::Kind kind, llvm::StringRef closer, int depth) {
    Operand result{.kind = kind};
    do {
      result.parts.push_back(operand(depth + 1));
    } while (accept(",") || accept("+") || rest_.starts_with("-"));
    expect(closer);
    return result;
  }

  void declare(Statement& declaration) {
    declaration.kind = Statement::Kind::declaration;
    while (skip_space(), rest_.starts_with(".")) split_words(word(), declaration);
    do {
      const std::string name = word();
      if (!accept("<")) {
        declaration.operands.push_back({.text = name});
        continue;
      }
      unsigned count = 0;
      if (!llvm::to_integer(word(), count) || count > most_registers_declared) reject();
      for (unsigned index = 0; index < count; ++index) {
        declaration.operands.push_back({.text = name + std::to_string(index)});
      }
      expect(">");
    } while (accept(","));
  }

  static void split_words(llvm::StringRef text, Statement& statement) {
    for (const llvm::StringRef part : llvm::split(text, '.')) {
      if (!part.empty()) statement.words.push_back(part.str());
    }
  }

  Statement statement() {
    if (accept("{")) return {.kind = Statement::Kind::open_scope};
    if (accept("}")) return {.kind = Statement::Kind::close_scope};
    Statement result;
    if (accept("@")) result.guard = operand(deepest_operand);
    const std::string first = word();
    if (accept(":")) return {.kind = Statement::Kind::label, .words = {first}};
    split_words(first, result);
    if (result.words.empty()) reject();
    if (result.words[0] == "reg") {
      declare(result);
    } else if (skip_space(), !rest_.starts_with(";")) {
      do {
        result.operands.push_back(operand(0));
      } while (accept(","));
    }
    expect(";");
    return result;
  }

  llvm::StringRef rest_;
};

}  // namespace

std::string Statement::spelling() const { return llvm::join(words, "."); }

std::vector<Statement> parse(std::string_view text) { return Parser(text).statements(); }

}  // namespace cuvee::kernel::ptx
