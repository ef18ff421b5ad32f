#include "frontend/nesting.hpp"

#include <clang/Basic/Stack.h>
#include <clang/Lex/MacroArgs.h>
#include <clang/Lex/Preprocessor.h>
#include <pthread.h>

#include <array>
#include <future>

#include "frontend/cells/tokens.hpp"
#include "support/error.hpp"

namespace cuvee::frontend {
namespace {

using namespace clang::tok;
using clang::Token;

constexpr size_t most_brackets = 2000;
constexpr size_t longest_chain = 20000;
constexpr size_t stack_bytes = size_t{512} << 20;  // Only the pages that are used take memory.

class NestingWatcher : public clang::PPCallbacks {
 public:
  explicit NestingWatcher(clang::DiagnosticsEngine& diagnostics) : diagnostics_(diagnostics) {}

  void see(const Token& token) {
    if (!has_refused_) count(token);
    if (has_refused_) end_input_at(token);
  }

  /// A macro's arguments are expanded by recursion, before any of their tokens is seen.
  void MacroExpands(const Token&, const clang::MacroDefinition&, clang::SourceRange,
                    const clang::MacroArgs* arguments) override {
    for (unsigned index = 0; arguments && index < arguments->getNumMacroArguments(); ++index) {
      const Token* first = arguments->getUnexpArgument(index);
      int depth = 0;
      for (const Token* token = first; token->isNot(eof) && !has_refused_; ++token) {
        depth += token->is(l_paren) - token->is(r_paren);
        if (depth > int(most_brackets)) refuse_brackets(*token);
      }
      if (has_refused_) end_input_at(*first);
    }
  }

 private:
  /// Of the statement or element that is being read inside one pair of brackets.
  struct Level {
    size_t outside = 0;
    size_t elses = 0;
    size_t operators = 0;

    size_t chain() const { return outside + elses + operators; }
  };

  void count(const Token& token) {
    const TokenKind previous = std::exchange(previous_, token.getKind());
    // A cell need not end in a semicolon.
    if (token.isOneOf(eof, annot_repl_input_end)) return levels_.assign(1, {});
    Level& level = levels_.back();
    const bool starts_statement =
        previous == semi || (previous == r_brace && !getPunctuatorSpelling(token.getKind()));
    if (starts_statement) level = {level.outside, token.is(kw_else) ? level.elses + 1 : 0};
    if (token.isOneOf(comma, kw_case) || (previous == r_brace && token.is(l_brace)))
      level.operators = 0;
    if (token.is(identifier) || token.isLiteral() || token.isAnnotation()) return;
    const int change = nesting_change(token);
    if (change < 0) {
      if (levels_.size() > 1) levels_.pop_back();
      return;
    }
    ++level.operators;
    if (level.chain() > longest_chain)
      refuse(token, std::format("a statement chains more than {} operators", longest_chain));
    if (change > 0) levels_.push_back({level.chain()});
    if (levels_.size() > most_brackets + 1) refuse_brackets(token);
  }

  void refuse_brackets(const Token& token) {
    refuse(token, std::format("brackets are nested more than {} deep", most_brackets));
  }

  void refuse(const Token& token, const std::string& why) {
    has_refused_ = true;
    diagnostics_.Report(token.getLocation(),
                        diagnostics_.getCustomDiagID(clang::DiagnosticsEngine::Fatal, "%0"))
        << why;
  }

  /// A fatal error only silences Clang, which would parse on.
  static void end_input_at(const Token& token) {
    const clang::SourceLocation place = token.getLocation();
    auto& end = const_cast<Token&>(token);
    end.startToken();
    end.setKind(eof);
    end.setLocation(place);
  }

  clang::DiagnosticsEngine& diagnostics_;
  std::vector<Level> levels_{1};
  TokenKind previous_ = unknown;
  bool has_refused_ = false;
};

/// Just as Clang comes to the end of a usual stack it moves to another, which might then overflow.
/// It stays if it is well past that point from the start.
[[gnu::noinline]] void run_far_down(std::packaged_task<void()>& task) {
  std::array<char, clang::DesiredStackSize * 9 / 8> gap;
  asm volatile("" : : "r"(gap.data()));
  task();
}

}  // namespace

void limit_nesting(clang::Preprocessor& preprocessor) {
  auto watcher = std::make_unique<NestingWatcher>(preprocessor.getDiagnostics());
  preprocessor.setTokenWatcher([&seer = *watcher](const Token& token) { seer.see(token); });
  preprocessor.addPPCallbacks(std::move(watcher));
}

void on_large_stack(llvm::function_ref<void()> work) {
  std::packaged_task<void()> task(work);
  std::future<void> outcome = task.get_future();
  const auto start = [](void* argument) -> void* {
    clang::noteBottomOfStack();
    run_far_down(*static_cast<decltype(task)*>(argument));
    return nullptr;
  };
  // LLVM's own threads end the process if they cannot start.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_t thread{};
  const bool started = pthread_create(&thread, &attributes, start, &task) == 0;
  pthread_attr_destroy(&attributes);
  // Where address space is short, ordinary programs still fit the stack that there is.
  if (started) {
    pthread_join(thread, nullptr);
  } else {
    task();
  }
  outcome.get();
}

}  // namespace cuvee::frontend
