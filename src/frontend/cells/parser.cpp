// One translation unit that never ends. A cell's tokens are taken from the preprocessor and cut
// into declarations and statements, and each is put back for Clang to parse: a statement inside a
// function that a global's initialiser calls, so that it runs in its place among the variables.
#include "frontend/cells/parser.hpp"

#include <clang/CodeGen/ModuleBuilder.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/FrontendAction.h>
#include <clang/Lex/HeaderSearch.h>
#include <clang/Parse/Parser.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/Regex.h>

#include <format>

#include "frontend/cells/cell_module.hpp"
#include "frontend/cells/completion.hpp"
#include "frontend/precompiled.hpp"
#include "support/trace.hpp"

namespace cuvee::frontend {
namespace {

using namespace clang;

// Only the parser can tell `a * b;` from `T * b;`. It keeps the answer private, but an explicit
// instantiation may name anything.
bool is_at_declaration(Parser& parser);
template <auto member>
struct Disambiguator {
  friend bool is_at_declaration(Parser& parser) { return (parser.*member)(true); }
};
template struct Disambiguator<&Parser::isDeclarationStatement>;

/// Holds declarations back from the code generator until their cell is known to be good.
class Backlog : public ASTConsumer {
 public:
  explicit Backlog(std::unique_ptr<CodeGenerator> generator) : generator(std::move(generator)) {}

  void Initialize(ASTContext& context) override { generator->Initialize(context); }
  bool HandleTopLevelDecl(DeclGroupRef group) override {
    add([=, this] { generator->HandleTopLevelDecl(group); });
    return true;
  }
  void HandleInlineFunctionDefinition(FunctionDecl* function) override {
    add([=, this] { generator->HandleTopLevelDecl(DeclGroupRef(function)); });
  }
  void HandleTagDeclDefinition(TagDecl* tag) override {
    add([=, this] { generator->HandleTagDeclDefinition(tag); });
  }
  void HandleCXXStaticMemberVarInstantiation(VarDecl* variable) override {
    add([=, this] { generator->HandleCXXStaticMemberVarInstantiation(variable); });
  }
  void HandleVTable(CXXRecordDecl* record) override {
    add([=, this] { generator->HandleVTable(record); });
  }

  std::unique_ptr<llvm::Module> generate(ASTContext& context) {
    generating_ = true;  // What is now read from a precompiled header is needed at once.
    for (const auto& event : std::exchange(events_, {})) event();
    generator->HandleTranslationUnit(context);
    generating_ = false;
    return generator->ReleaseModule();
  }

  const std::unique_ptr<CodeGenerator> generator;

 private:
  void add(std::function<void()> event) {
    generating_ ? event() : events_.push_back(std::move(event));
  }

  std::vector<std::function<void()>> events_;
  bool generating_ = false;
};

class CellParser {
 public:
  CellParser(CompilerInstance& compiler, Backlog& backlog, ClangReport& report, Side side,
             const Options& options)
      : compiler_(compiler), backlog_(backlog), report_(report), modules_(side, options) {
    watch_preprocessor(compiler, report);
    preprocessor_.EnterMainSourceFile();
    if (ExternalASTSource* source = sema_.getASTContext().getExternalSource())
      source->StartTranslationUnit(&backlog_);
    parser_.Initialize();
    while (parser_.getCurToken().isNot(tok::eof)) parse_declaration();
  }

  CompiledCell answer(const CellRequest& request) {
    request_ = &request;
    cell_ = {};
    if (request.kind == CellRequest::Kind::include_folder) {
      const auto folder = compiler_.getFileManager().getOptionalDirectoryRef(request.text);
      if (folder)
        preprocessor_.getHeaderSearchInfo().AddSearchPath({*folder, SrcMgr::C_User, false}, true);
      return {.failed = !folder};
    }
    redefinitions_->begin_cell();
    parse_cell();
    if (request.kind == CellRequest::Kind::compile && !report_.failed) instantiate();
    if (request.kind == CellRequest::Kind::compile && !report_.failed) generate();
    cell_.failed = report_.failed;
    cell_.diagnostics = std::exchange(report_.diagnostics, {});
    static const llvm::Regex preamble("In file included from prelude:[0-9]+:\n");
    for (frontend::Diagnostic& diagnostic : cell_.diagnostics) {
      while (preamble.match(diagnostic.text)) diagnostic.text = preamble.sub("", diagnostic.text);
    }
    return std::move(cell_);
  }

 private:
  bool is_stopped() const { return report_.failed || preprocessor_.isCodeCompletionReached(); }

  FileID enter_cell() {
    // A name of its own, since Clang remembers files by name, in the folder that "x.h" is sought
    // in.
    const std::string text = request_->text;
    const std::string folder = llvm::sys::path::parent_path(request_->name).str();
    const FileEntryRef file = compiler_.getFileManager().getVirtualFileRef(
        std::format("{}/{}{})", folder.empty() ? "." : folder, virtual_file_prefix,
                    unit_name(request_->number)),
        off_t(text.size() + 1), 0);
    preprocessor_.getHeaderSearchInfo().getFileInfo(file);  // Any file that includes must have one.
    sources_.overrideFileContents(file, llvm::MemoryBuffer::getMemBufferCopy(text + "\n"));
    if (request_->kind == CellRequest::Kind::complete) {
      collect_completions(sema_, request_->word, cell_.completions);
      preprocessor_.SetCodeCompletionPoint(file, llvm::count(text, '\n') + 1,
                                           text.size() - text.rfind('\n'));
    }
    const SourceLocation after_prelude = sources_.getLocForEndOfFile(sources_.getMainFileID());
    const FileID entered = sources_.createFileID(file, after_prelude, SrcMgr::C_User);
    // The line is that of the first line after the note, which is the cell's second.
    sources_.AddLineNote(sources_.getLocForStartOfFile(entered), 2,
                         int(sources_.getLineTableFilenameID(request_->name)), false, false,
                         SrcMgr::C_User);
    preprocessor_.EnterSourceFile(entered, nullptr, after_prelude);
    parser_.ConsumeAnyToken();
    return entered;
  }

  void parse_cell() {
    const Trace trace("parse", request_->name);
    const FileID file = enter_cell();
    const Token& next = parser_.getCurToken();
    const auto is_in_cell = [&] {
      return sources_.getFileID(sources_.getExpansionLoc(next.getLocation())) == file;
    };
    cell_.defines = llvm::any_of(llvm::split(request_->text, '\n'), [](llvm::StringRef line) {
      return line.ltrim().starts_with("#");
    });
    while (next.isNot(tok::eof) && !is_stopped()) {
      if (!is_in_cell()) {
        parse_declaration();
        continue;
      }
      std::vector<Token> tokens;
      for (int depth = 0; next.isNot(tok::eof) && (depth > 0 || is_in_cell());
           parser_.ConsumeAnyToken(true)) {
        depth += nesting_change(next);
        tokens.push_back(next);
      }
      for (Tokens rest = tokens; !rest.empty() && !is_stopped();)
        rest = rest.drop_front(std::min(parse_item(rest), rest.size()));
    }
  }

  /// Returns how many tokens it took.
  size_t parse_item(Tokens tokens) {
    if (tokens[0].is(tok::semi)) return 1;
    if (!is_declaration(tokens)) {
      const size_t length = statement_length(tokens);
      if (!is_stopped()) parse_statement(tokens.take_front(length), length > tokens.size());
      return length;
    }
    cell_.defines = true;
    return parse_in_scope(tokens, {}, 0, "");
  }

  bool is_declaration(Tokens tokens) {
    if (tokens[0].isAnnotation()) return tokens[0].isNot(tok::annot_pragma_loop_hint);
    if (starts_only_declarations(tokens)) return true;
    if (is_lone_call(tokens)) return false;
    bool result = false;
    with_tokens(tokens.take_front(outline_declaration(tokens).length),
                [&] { result = is_at_declaration(parser_); });
    return result;
  }

  /// A namespace is opened again for each of its declarations, so that each can be a redefinition.
  size_t parse_in_scope(Tokens tokens, std::vector<Token> opening, int depth,
                        const std::string& scope) {
    const DeclarationOutline outline =
        tokens[0].isAnnotation() ? DeclarationOutline{1} : outline_declaration(tokens);
    const Tokens own = tokens.take_front(outline.length);
    if (outline.block_start != 0 && outline.block_start + 1 < outline.length &&
        outline.length <= tokens.size()) {
      llvm::append_range(opening, own.take_front(outline.block_start));
      for (Tokens rest = own.drop_front(outline.block_start).drop_back();
           !rest.empty() && !is_stopped();) {
        rest = rest.drop_front(std::min(
            parse_in_scope(rest, opening, depth + 1, scope + outline.block_scope), rest.size()));
      }
      return outline.length;
    }
    llvm::append_range(opening, with_captures(own, false));
    if (outline.length > tokens.size() && depth == 0) append(opening, ";", own.back());
    for (int level = 0; level < depth; ++level) append(opening, "}", own.back());
    redefinitions_->before(scope, outline.names);
    const std::vector<Decl*> declarations = parse_tokens(opening);
    if (!is_stopped() && redefinitions_->after(declarations, cell_.steps)) {
      add_step("nullptr", own.back());
      cell_.variable_steps = cell_.steps;
    }
    return outline.length;
  }

  void parse_statement(Tokens statement, bool lacks_semicolon) {
    const std::string name = std::format("__cuvee_statement_{}_{}", request_->number, cell_.steps);
    const bool is_shown = lacks_semicolon && request_->kind == CellRequest::Kind::compile &&
                          !statement[0].isOneOf(tok::kw_if, tok::kw_for, tok::kw_while, tok::kw_do,
                                                tok::kw_try, tok::kw_switch, tok::l_brace);
    std::vector<Token> tokens;
    append(tokens,
           std::format("static void {} ( ) {{ {}", name, is_shown ? "__cuvee_result ( ) , (" : ""),
           statement[0]);
    llvm::append_range(tokens, with_captures(statement, true));
    append(tokens, is_shown ? ") ; }" : lacks_semicolon ? "; }" : "}", statement.back());
    parse_tokens(tokens);
    if (!is_stopped()) add_step(name, statement.back());
  }

  void add_step(const std::string& function, const Token& near) {
    std::vector<Token> tokens;
    append(tokens,
           std::format("static bool __cuvee_step_{}_{} = __cuvee_step ( {} ) ;", request_->number,
                       cell_.steps++, function),
           near);
    parse_tokens(tokens);
  }

  std::vector<Token> with_captures(Tokens tokens, bool in_function) const {
    return capture_globals(tokens, in_function,
                           [&](const Token& token) { return redefinitions_->is_variable(token); });
  }

  /// Makes tokens of words with spaces between them.
  void append(std::vector<Token>& tokens, llvm::StringRef words, const Token& near) {
    static const llvm::StringMap<tok::TokenKind> punctuation = {
        {"(", tok::l_paren}, {")", tok::r_paren}, {"{", tok::l_brace}, {"}", tok::r_brace},
        {";", tok::semi},    {",", tok::comma},   {"=", tok::equal}};
    for (const llvm::StringRef word : llvm::split(words.trim(), ' ')) {
      Token& token = tokens.emplace_back();
      token.startToken();
      token.setLocation(near.getLocation());
      if (!punctuation.contains(word))
        token.setIdentifierInfo(preprocessor_.getIdentifierInfo(word));
      token.setKind(punctuation.contains(word) ? punctuation.lookup(word)
                                               : token.getIdentifierInfo()->getTokenID());
    }
  }

  /// The parser sees these tokens and an end of file while `action` runs, and then goes on as
  /// before.
  void with_tokens(Tokens tokens, llvm::function_ref<void()> action) {
    const Token& current = parser_.getCurToken();
    auto stream = std::make_unique<Token[]>(tokens.size() + 2);
    Token* end = llvm::copy(tokens, stream.get());
    end->startToken();
    end->setKind(tok::eof);
    end->setLocation(tokens.back().getEndLoc());
    end[1] = current;
    preprocessor_.EnterTokenStream(std::move(stream), tokens.size() + 2, true, true);
    parser_.ConsumeAnyToken(true);
    action();
    if (is_stopped()) return;
    while (current.isNot(tok::eof)) parser_.ConsumeAnyToken(true);
    parser_.ConsumeAnyToken();
  }

  std::vector<Decl*> parse_tokens(Tokens tokens) {
    std::vector<Decl*> declarations;
    with_tokens(tokens, [&] {
      while (parser_.getCurToken().isNot(tok::eof) && !is_stopped())
        llvm::append_range(declarations, parse_declaration());
    });
    return declarations;
  }

  std::vector<Decl*> parse_declaration() {
    Parser::DeclGroupPtrTy parsed;
    Sema::ModuleImportState state = Sema::ModuleImportState::NotACXX20Module;
    parser_.ParseTopLevelDecl(parsed, state);
    if (!parsed) return {};
    DeclGroupRef group = parsed.get();
    backlog_.HandleTopLevelDecl(group);
    return {group.begin(), group.end()};
  }

  void instantiate() {
    const Trace trace("instantiate", request_->name);
    sema_.ActOnEndOfTranslationUnitFragment(TUFragmentKind::Normal);
    while (!report_.failed && redefinitions_->update_instances(request_->update_instances)) {
      sema_.ActOnEndOfTranslationUnitFragment(TUFragmentKind::Normal);
      cell_.failed_in_old_instances = report_.failed;
    }
    sema_.DeclsToCheckForDeferredDiags.clear();
  }

  void generate() {
    const Trace trace("generate", request_->name);
    CodeGenerator& generator = *backlog_.generator;
    const std::unique_ptr<llvm::Module> module = backlog_.generate(sema_.getASTContext());
    if (report_.failed) return;
    const auto find = [&](llvm::StringRef symbol) {
      return redefinitions_->find(symbol, generator);
    };
    for (const std::string& symbol :
         modules_.finish(*module, unit_name(request_->number), find, cell_)) {
      auto* declaration = const_cast<Decl*>(generator.GetDeclForMangledName(symbol));
      if (declaration && !sema_.getASTContext().DeclMustBeEmitted(declaration))
        backlog_.HandleTopLevelDecl(DeclGroupRef(declaration));
    }
    generator.StartModule("cell", module->getContext());
  }

  CompilerInstance& compiler_;
  Backlog& backlog_;
  ClangReport& report_;
  CellModules modules_;
  Preprocessor& preprocessor_ = compiler_.getPreprocessor();
  SourceManager& sources_ = compiler_.getSourceManager();
  Sema& sema_ = compiler_.getSema();
  Parser parser_{preprocessor_, sema_, false};
  std::unique_ptr<Redefinitions> redefinitions_ = Redefinitions::watch(sema_);
  const CellRequest* request_ = nullptr;
  CompiledCell cell_;
};

class CellAction : public ASTFrontendAction {
 public:
  using Main = std::function<void(CompilerInstance&, Backlog&)>;
  explicit CellAction(Main main) : main_(std::move(main)) {}

  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance& compiler,
                                                 llvm::StringRef) override {
    compiler.getCodeGenOpts().CXXCtorDtorAliases = false;
    return std::make_unique<Backlog>(CreateLLVMCodeGen(compiler, "cell", *context_));
  }

  void ExecuteAction() override {
    CompilerInstance& compiler = getCompilerInstance();
    compiler.getPreprocessor().enableIncrementalProcessing();
    compiler.createSema(TU_Complete, nullptr);
    main_(compiler, static_cast<Backlog&>(compiler.getASTConsumer()));
  }

 private:
  Main main_;
  std::unique_ptr<llvm::LLVMContext> context_ = make_context();
};

}  // namespace

void serve_cells(Side side, const Options& options, const RewindableProcess::Serve& serve) {
  Dependencies ignored;
  ClangJob job =
      plan_parse(side, options, "prelude", "#include <cuvee/detail/cell.hpp>\n", Cache(), ignored);
  job.arguments.insert(
      job.arguments.end(),
      {"-Wno-macro-redefined", "-Wno-unused-value", "-Wno-main", "-fshow-overloads=best",
       "-Wno-pragma-once-outside-header", "-Wno-unused-comparison"});
  ClangReport report;
  CellAction action([&](CompilerInstance& compiler, Backlog& backlog) {
    CellParser parser(compiler, backlog, report, side, options);
    serve([&](const std::string& bytes) {
      const CellRequest request = decode_request(bytes);
      CompiledCell cell;
      try {
        cell = parser.answer(request);
      } catch (const std::exception& error) {
        cell = {.failed = true,
                .diagnostics = {{"", std::format("error: {}\n", error.what()), true}}};
      }
      return RewindableProcess::Answer{encode(cell),
                                       !cell.failed && request.kind != CellRequest::Kind::complete};
    });
  });
  run_action(job, action, report);
  std::fputs(merge_diagnostics(report.diagnostics, {}).c_str(), stderr);
}

}  // namespace cuvee::frontend
