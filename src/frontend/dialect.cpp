// Where Clang must be made to read a program as nvcc does. Some of its checks have no flag, so the
// linker puts the functions below in front of them.
#include "frontend/dialect.hpp"

#include <clang/AST/ExprCXX.h>
#include <clang/Lex/Lexer.h>
#include <clang/Sema/Sema.h>
#include <clang/Sema/SemaCUDA.h>

namespace cuvee::frontend {

using Expressions = llvm::MutableArrayRef<clang::Expr*>;

#define CUVEE_CHECK_INITIALIZER "_ZN5clang8SemaCUDA23checkAllowedInitializerEPNS_7VarDeclE"
#define CUVEE_CONFIGURE_LAUNCH                                                             \
  "_ZN5clang8SemaCUDA19ActOnExecConfigExprEPNS_5ScopeENS_14SourceLocationEN4llvm15Mutable" \
  "ArrayRefIPNS_4ExprEEES3_"

#define CUVEE_ACT_ON_ASM                                                                        \
  "_ZN5clang4Sema15ActOnGCCAsmStmtENS_14SourceLocationEbbjjPPNS_14IdentifierInfoEN4llvm15Mutab" \
  "leArrayRefIPNS_4ExprEEES9_S8_S9_jS1_"

using ActOnAsm = clang::StmtResult(clang::Sema*, clang::SourceLocation, bool, bool, unsigned,
                                   unsigned, clang::IdentifierInfo**, Expressions, Expressions,
                                   clang::Expr*, Expressions, unsigned, clang::SourceLocation);
ActOnAsm clangs_act_on_asm asm("__real_" CUVEE_ACT_ON_ASM);
ActOnAsm act_on_asm asm("__wrap_" CUVEE_ACT_ON_ASM);
void clangs_check_initializer(clang::SemaCUDA*,
                              clang::VarDecl*) asm("__real_" CUVEE_CHECK_INITIALIZER);
void check_initializer(clang::SemaCUDA*, clang::VarDecl*) asm("__wrap_" CUVEE_CHECK_INITIALIZER);
clang::ExprResult clangs_configure_launch(
    clang::SemaCUDA*, clang::Scope*, clang::SourceLocation, Expressions,
    clang::SourceLocation) asm("__real_" CUVEE_CONFIGURE_LAUNCH);
clang::ExprResult configure_launch(clang::SemaCUDA*, clang::Scope*, clang::SourceLocation,
                                   Expressions,
                                   clang::SourceLocation) asm("__wrap_" CUVEE_CONFIGURE_LAUNCH);

/// A `__shared__` variable, such as a cuda::barrier, may have a default constructor. It is not run.
void check_initializer(clang::SemaCUDA* sema, clang::VarDecl* variable) {
  const clang::Expr* value = variable->getInit();
  const auto* construction =
      llvm::dyn_cast_or_null<clang::CXXConstructExpr>(value ? value->IgnoreImplicit() : nullptr);
  if (!variable->hasAttr<clang::CUDASharedAttr>() || !construction ||
      construction->getParenOrBraceRange().isValid()) {
    clangs_check_initializer(sema, variable);
  }
}

/// PTX may name a register with one percent sign, as in "%laneid".
clang::StmtResult act_on_asm(clang::Sema* sema, clang::SourceLocation start, bool is_simple,
                             bool is_volatile, unsigned outputs, unsigned inputs,
                             clang::IdentifierInfo** names, Expressions constraints,
                             Expressions operands, clang::Expr* code, Expressions clobbers,
                             unsigned labels, clang::SourceLocation end) {
  const auto* literal = llvm::dyn_cast<clang::StringLiteral>(code);
  const clang::FunctionDecl* function = sema->getCurFunctionDecl(true);
  if (literal && literal->isOrdinary() && !is_simple && function &&
      (function->hasAttr<clang::CUDADeviceAttr>() || function->hasAttr<clang::CUDAGlobalAttr>())) {
    const llvm::StringRef written = literal->getString();
    // In a function that the host has too, "%k0" is an operand with a modifier.
    const bool is_for_both = function->hasAttr<clang::CUDAHostAttr>();
    std::string text;
    for (llvm::StringRef rest = written; !rest.empty(); rest = rest.drop_front()) {
      text += rest[0];
      if (rest[0] != '%' || rest.size() < 3) continue;
      const bool is_operand =
          rest[2] == '[' || (llvm::isDigit(rest[2]) && (is_for_both || rest[1] == 'n'));
      if (rest[1] == '%' || (llvm::isAlpha(rest[1]) && !is_operand)) text += '%';
      if (rest[1] == '%') rest = rest.drop_front();
    }
    if (text != written) {
      clang::ASTContext& context = sema->getASTContext();
      code = clang::StringLiteral::Create(
          context, text, literal->getKind(), false,
          context.getStringLiteralArrayType(context.CharTy, text.size()), literal->getBeginLoc());
    }
  }
  return clangs_act_on_asm(sema, start, is_simple, is_volatile, outputs, inputs, names, constraints,
                           operands, code, clobbers, labels, end);
}

/// Kernels may launch kernels. The flag for that would also rename each file's static variables.
clang::ExprResult configure_launch(clang::SemaCUDA* sema, clang::Scope* scope,
                                   clang::SourceLocation open, Expressions configuration,
                                   clang::SourceLocation close) {
  auto& language = const_cast<clang::LangOptions&>(sema->getLangOpts());
  const clang::FunctionDecl* caller = sema->SemaRef.getCurFunctionDecl(true);
  const bool before = language.GPURelocatableDeviceCode;
  // The host's lambdas count as device functions too.
  language.GPURelocatableDeviceCode =
      caller && !clang::SemaCUDA::isImplicitHostDeviceFunction(caller);
  const clang::ExprResult result = clangs_configure_launch(sema, scope, open, configuration, close);
  language.GPURelocatableDeviceCode = before;
  return result;
}

void join_launch_brackets(std::string& source) {
  if (llvm::none_of(std::array{"<< <", "< <<", "< < <", ">> >", "> >>", "> > >"},
                    [&](const char* spaced) { return source.find(spaced) != std::string::npos; })) {
    return;
  }
  clang::LangOptions language;
  language.CPlusPlus = language.CPlusPlus11 = language.CPlusPlus14 = true;
  language.LineComment = language.RawStringLiterals = true;
  const std::string text = source;
  clang::Lexer lexer({}, language, text.data(), text.data(), text.data() + text.size());
  std::string run;  // Of one kind of angle bracket, on one line.
  size_t start = 0;
  size_t end = 0;
  bool follows_operator = false;
  bool in_launch = false;
  for (clang::Token token{}; token.isNot(clang::tok::eof);) {
    lexer.LexFromRawLexer(token);
    const size_t place = lexer.getCurrentBufferOffset() - token.getLength();
    const std::string_view word = std::string_view(text).substr(place, token.getLength());
    const bool is_bracket = word == "<" || word == "<<" || word == ">" || word == ">>";
    const bool is_adjacent = text.find_first_not_of(" \t", end) == place;
    if (!run.empty() && !(is_bracket && is_adjacent && word[0] == run[0])) {
      const bool closes = in_launch && run.ends_with(">>>") && word == "(";
      if (closes || (run == "<<<" && !follows_operator)) {
        run.resize(end - start, ' ');
        source.replace(start, run.size(), run);
        in_launch = !closes;
      }
      run.clear();
    }
    if (!is_bracket) {
      follows_operator = word == "operator";
      continue;
    }
    if (run.empty()) start = place;
    run += word;
    end = place + word.size();
  }
}

}  // namespace cuvee::frontend
