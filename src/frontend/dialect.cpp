// Where Clang must be made to read a program as nvcc does. Some of its checks have no flag, so the
// linker puts the functions below in front of them.
#include "frontend/dialect.hpp"

#include <clang/AST/ExprCXX.h>
#include <clang/Lex/Lexer.h>
#include <clang/Sema/Sema.h>
#include <clang/Sema/SemaCUDA.h>

namespace cuvee::frontend {

using Expressions = llvm::MutableArrayRef<clang::Expr*>;

/// Declares `name`, which gets the calls of `symbol`, and `clangs_name`, which is the original.
/// CMakeLists.txt finds the symbols here.
#define CUVEE_WRAP(name, symbol, ...)                                     \
  std::type_identity_t<__VA_ARGS__> clangs_##name asm("__real_" #symbol); \
  std::type_identity_t<__VA_ARGS__> name asm("__wrap_" #symbol)

CUVEE_WRAP(check_initializer, _ZN5clang8SemaCUDA23checkAllowedInitializerEPNS_7VarDeclE,
           void(clang::SemaCUDA*, clang::VarDecl*));
CUVEE_WRAP(
    configure_launch,
    _ZN5clang8SemaCUDA19ActOnExecConfigExprEPNS_5ScopeENS_14SourceLocationEN4llvm15MutableArrayRefIPNS_4ExprEEES3_,
    clang::ExprResult(clang::SemaCUDA*, clang::Scope*, clang::SourceLocation, Expressions,
                      clang::SourceLocation));
CUVEE_WRAP(
    act_on_asm,
    _ZN5clang4Sema15ActOnGCCAsmStmtENS_14SourceLocationEbbjjPPNS_14IdentifierInfoEN4llvm15MutableArrayRefIPNS_4ExprEEES9_S8_S9_jS1_,
    clang::StmtResult(clang::Sema*, clang::SourceLocation, bool, bool, unsigned, unsigned,
                      clang::IdentifierInfo**, Expressions, Expressions, clang::Expr*, Expressions,
                      unsigned, clang::SourceLocation));
CUVEE_WRAP(
    create_c_cast,
    _ZN5clang14CStyleCastExpr6CreateERKNS_10ASTContextENS_8QualTypeENS_13ExprValueKindENS_8CastKindEPNS_4ExprEPKN4llvm11SmallVectorIPNS_16CXXBaseSpecifierELj4EEENS_17FPOptionsOverrideEPNS_14TypeSourceInfoENS_14SourceLocationESJ_,
    decltype(clang::CStyleCastExpr::Create));
CUVEE_WRAP(
    create_reinterpret_cast,
    _ZN5clang22CXXReinterpretCastExpr6CreateERKNS_10ASTContextENS_8QualTypeENS_13ExprValueKindENS_8CastKindEPNS_4ExprEPKN4llvm11SmallVectorIPNS_16CXXBaseSpecifierELj4EEEPNS_14TypeSourceInfoENS_14SourceLocationESI_NS_11SourceRangeE,
    decltype(clang::CXXReinterpretCastExpr::Create));
CUVEE_WRAP(
    create_operator_call,
    _ZN5clang4Sema21CreateOverloadedBinOpENS_14SourceLocationENS_18BinaryOperatorKindERKNS_17UnresolvedSetImplEPNS_4ExprES7_bbPNS_12FunctionDeclE,
    clang::ExprResult(clang::Sema*, clang::SourceLocation, clang::BinaryOperatorKind,
                      const clang::UnresolvedSetImpl&, clang::Expr*, clang::Expr*, bool, bool,
                      clang::FunctionDecl*));

/// To nvcc, `*(float4*)&tile[i]` is one aligned access. Clang would look through the cast, and move
/// the elements singly. It does not look through a unary plus.
static clang::Expr* hide_alignment(const clang::ASTContext& context, clang::QualType type,
                                   clang::CastKind kind, clang::Expr* operand) {
  const bool is_reference = kind == clang::CK_LValueBitCast;
  if (!context.getLangOpts().CUDAIsDevice || type->isDependentType() ||
      operand->isInstantiationDependent() || operand->getObjectKind() != clang::OK_Ordinary ||
      (!is_reference && (kind != clang::CK_BitCast || !type->isPointerType() ||
                         !operand->getType()->isPointerType()))) {
    return operand;
  }
  const clang::QualType target = is_reference ? type : type->getPointeeType();
  if (target->isIncompleteType() || target->isFunctionType()) return operand;
  const auto apply = [&](clang::UnaryOperatorKind sign, clang::Expr* to, clang::QualType result) {
    return clang::UnaryOperator::Create(
        context, to, sign, result, sign == clang::UO_Deref ? clang::VK_LValue : clang::VK_PRValue,
        clang::OK_Ordinary, operand->getBeginLoc(), false, {});
  };
  if (!is_reference) {
    const clang::QualType source = operand->getType()->getPointeeType();
    const bool is_stricter =
        !source->isIncompleteType() && context.getTypeAlign(target) > context.getTypeAlign(source);
    return is_stricter ? apply(clang::UO_Plus, operand, operand->getType()) : operand;
  }
  // A template is instantiated from this, and a class might overload the operators.
  if (!operand->isLValue() || operand->getType()->isRecordType() ||
      context.getTypeAlign(target) <= context.getTypeAlign(operand->getType()))
    return operand;
  clang::Expr* address =
      apply(clang::UO_AddrOf, operand, context.getPointerType(operand->getType()));
  clang::Expr* cast =
      clang::ImplicitCastExpr::Create(context, context.getPointerType(target), clang::CK_BitCast,
                                      address, nullptr, clang::VK_PRValue, {});
  return apply(clang::UO_Deref, apply(clang::UO_Plus, cast, cast->getType()), target);
}

clang::CStyleCastExpr* create_c_cast(const clang::ASTContext& context, clang::QualType type,
                                     clang::ExprValueKind category, clang::CastKind kind,
                                     clang::Expr* operand, const clang::CXXCastPath* path,
                                     clang::FPOptionsOverride options,
                                     clang::TypeSourceInfo* written, clang::SourceLocation open,
                                     clang::SourceLocation close) {
  return clangs_create_c_cast(context, type, category, kind,
                              hide_alignment(context, type, kind, operand), path, options, written,
                              open, close);
}

clang::CXXReinterpretCastExpr* create_reinterpret_cast(
    const clang::ASTContext& context, clang::QualType type, clang::ExprValueKind category,
    clang::CastKind kind, clang::Expr* operand, const clang::CXXCastPath* path,
    clang::TypeSourceInfo* written, clang::SourceLocation start, clang::SourceLocation close,
    clang::SourceRange brackets) {
  return clangs_create_reinterpret_cast(context, type, category, kind,
                                        hide_alignment(context, type, kind, operand), path, written,
                                        start, close, brackets);
}

/// nvcc takes `pair = {}` to mean the pair's own type, though its raw form would fit as well.
clang::ExprResult create_operator_call(clang::Sema* sema, clang::SourceLocation place,
                                       clang::BinaryOperatorKind kind,
                                       const clang::UnresolvedSetImpl& functions, clang::Expr* left,
                                       clang::Expr* right, bool looks_up, bool may_rewrite,
                                       clang::FunctionDecl* defaulted) {
  const clang::CXXRecordDecl* type = left->getType()->getAsCXXRecordDecl();
  if (kind == clang::BO_Assign && llvm::isa<clang::InitListExpr>(right) && type &&
      type->getIdentifier() && llvm::is_contained({"__half2", "__nv_bfloat162"}, type->getName())) {
    const clang::ExprResult typed = sema->BuildCXXTypeConstructExpr(
        sema->Context.getTrivialTypeSourceInfo(left->getType().getUnqualifiedType(), place),
        right->getBeginLoc(), right, right->getEndLoc(), true);
    if (typed.isInvalid()) return typed;
    right = typed.get();
  }
  return clangs_create_operator_call(sema, place, kind, functions, left, right, looks_up,
                                     may_rewrite, defaulted);
}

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

/// Calls `visit` with the offset and the spelling of each token, and last with an empty one.
static void for_each_token(const std::string& source,
                           llvm::function_ref<void(size_t, std::string_view)> visit) {
  const std::string text(source.begin(), source.end());  // The visitor may change the source.
  clang::LangOptions language;
  language.CPlusPlus = language.CPlusPlus11 = language.CPlusPlus14 = true;
  language.LineComment = language.RawStringLiterals = true;
  clang::Lexer lexer({}, language, text.data(), text.data(), text.data() + text.size());
  for (clang::Token token{}; token.isNot(clang::tok::eof);) {
    lexer.LexFromRawLexer(token);
    const size_t place = lexer.getCurrentBufferOffset() - token.getLength();
    visit(place, std::string_view(text).substr(place, token.getLength()));
  }
}

/// Most code that asks for nvcc means any CUDA compiler. NVIDIA's own means nvcc's built-ins.
static void answer_to_nvcc(std::string& source) {
  constexpr std::string_view nvcc = "__NVCC__";
  const llvm::StringRef text = source;
  if (!text.contains(nvcc) || text.contains("__clang__") || text.contains("__CUDA__") ||
      text.contains_insensitive("NVIDIA Corporation")) {
    return;
  }
  for_each_token(source, [&](size_t place, std::string_view word) {
    if (word == nvcc) source.replace(place, word.size(), "__CUDA__");
  });
}

static void join_launch_brackets(std::string& source) {
  if (llvm::none_of(std::array{"<< <", "< <<", "< < <", ">> >", "> >>", "> > >"},
                    [&](const char* spaced) { return source.find(spaced) != std::string::npos; })) {
    return;
  }
  std::string run;  // Of one kind of angle bracket, on one line.
  size_t start = 0;
  size_t end = 0;
  bool follows_operator = false;
  bool in_launch = false;
  for_each_token(source, [&](size_t place, std::string_view word) {
    const bool is_bracket = word == "<" || word == "<<" || word == ">" || word == ">>";
    const bool is_adjacent = source.find_first_not_of(" \t", end) == place;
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
      return;
    }
    if (run.empty()) start = place;
    run += word;
    end = place + word.size();
  });
}

void respell_for_clang(std::string& source) {
  answer_to_nvcc(source);
  join_launch_brackets(source);
}

}  // namespace cuvee::frontend
