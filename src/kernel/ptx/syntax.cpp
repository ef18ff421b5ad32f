#include "kernel/ptx/syntax.hpp"

#include <llvm/ADT/StringExtras.h>

#include "support/error.hpp"

namespace cuvee::kernel::ptx {
namespace {

constexpr int deepest_operand = 4;
constexpr size_t most_registers = 65536;
constexpr size_t most_parts = 256;  // Of an instruction's name, and of a list of operands.
constexpr size_t longest_word = 1024;
constexpr size_t deepest_scope = 256;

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

  static void limit(size_t count, size_t most, std::string_view what) {
    if (count > most) fail("the PTX has more than {} {}", most, what);
  }

  void expect(llvm::StringRef text) {
    if (!accept(text)) reject();
  }

  std::string word() {
    skip_space();
    std::string text;
    for (;;) {
      limit(text.size(), longest_word, "characters in a word");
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
    const bool in_exponent = text.ends_with("e") && llvm::isDigit(text[0]) && text.contains('.');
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
      limit(result.parts.size(), most_parts, "operands in a list");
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
      if (!llvm::to_integer(word(), count)) reject();
      limit(registers_ += count, most_registers, "registers");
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
    limit(statement.words.size(), most_parts, "modifiers on an instruction");
  }

  Statement statement() {
    if (accept("{")) {
      limit(++scopes_, deepest_scope, "scopes inside each other");
      return {.kind = Statement::Kind::open_scope};
    }
    if (accept("}")) {
      if (scopes_ > 0) --scopes_;
      return {.kind = Statement::Kind::close_scope};
    }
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
  size_t registers_ = 0;
  size_t scopes_ = 0;
};

}  // namespace

std::string Statement::spelling() const { return llvm::join(words, "."); }

std::vector<Statement> parse(std::string_view text) { return Parser(text).statements(); }

}  // namespace cuvee::kernel::ptx
