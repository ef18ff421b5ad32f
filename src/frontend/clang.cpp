#include "frontend/clang.hpp"

#include <clang/Basic/DiagnosticLex.h>
#include <clang/Basic/DiagnosticOptions.h>
#include <clang/CodeGen/CodeGenAction.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/FrontendAction.h>
#include <clang/Frontend/TextDiagnosticPrinter.h>
#include <clang/Lex/Preprocessor.h>
#include <clang/Lex/PreprocessorOptions.h>
#include <clang/Sema/Sema.h>
#include <clang/Serialization/ASTWriter.h>

#include "frontend/closed_libraries.hpp"
#include "frontend/nesting.hpp"
#include "support/error.hpp"
#include "support/target.hpp"

namespace cuvee::frontend {
namespace {

class DiagnosticCollector : public clang::TextDiagnosticPrinter {
 public:
  DiagnosticCollector(llvm::raw_string_ostream& stream, clang::DiagnosticOptions& options,
                      ClangReport& report)
      : TextDiagnosticPrinter(stream, options), text_(stream.str()), report_(report) {}

  void HandleDiagnostic(clang::DiagnosticsEngine::Level level,
                        const clang::Diagnostic& diagnostic) override {
    TextDiagnosticPrinter::HandleDiagnostic(level, diagnostic);
    if (level != clang::DiagnosticsEngine::Note || report_.diagnostics.empty()) {
      const bool is_error = level >= clang::DiagnosticsEngine::Error;
      report_.diagnostics.push_back({identify(diagnostic), "", is_error});
      report_.failed |= is_error;
    }
    if (diagnostic.getID() == clang::diag::err_pp_file_not_found)
      text_ += advice_on_header(diagnostic.getArgStdStr(0));
    report_.diagnostics.back().text += std::exchange(text_, {});
  }

 private:
  static std::string identify(const clang::Diagnostic& diagnostic) {
    std::string identity = std::to_string(diagnostic.getID());
    if (diagnostic.hasSourceManager() && diagnostic.getLocation().isValid()) {
      identity += diagnostic.getLocation().printToString(diagnostic.getSourceManager());
    }
    return identity;
  }

  std::string& text_;
  ClangReport& report_;
};

/// Notices the built-in macros whose values no file accounts for.
class RepeatabilityWatcher : public clang::PPCallbacks {
 public:
  RepeatabilityWatcher(ClangReport& report, bool in_header)
      : report_(report), in_header_(in_header) {}

  void MacroExpands(const clang::Token& name, const clang::MacroDefinition& macro,
                    clang::SourceRange, const clang::MacroArgs*) override {
    if (!macro.getMacroInfo() || !macro.getMacroInfo()->isBuiltinMacro()) return;
    const llvm::StringRef text = name.getIdentifierInfo()->getName();
    const bool tells_time = text == "__DATE__" || text == "__TIME__" || text == "__TIMESTAMP__";
    if (tells_time || (in_header_ && text == "__BASE_FILE__")) report_.repeatable = false;
  }

 private:
  ClangReport& report_;
  bool in_header_;
};

/// Notes what a header asks of its surroundings.
class QuestionWatcher : public clang::PPCallbacks {
 public:
  explicit QuestionWatcher(ParsedHeader& header) : header_(header) {}

  void InclusionDirective(clang::SourceLocation, const clang::Token&, llvm::StringRef name, bool,
                          clang::CharSourceRange, clang::OptionalFileEntryRef, llvm::StringRef,
                          llvm::StringRef, const clang::Module*, bool,
                          clang::SrcMgr::CharacteristicKind) override {
    header_.included_names.insert(name.str());
  }
  void HasInclude(clang::SourceLocation, llvm::StringRef name, bool, clang::OptionalFileEntryRef,
                  clang::SrcMgr::CharacteristicKind) override {
    header_.included_names.insert(name.str());
  }
  void Defined(const clang::Token& name, const clang::MacroDefinition&,
               clang::SourceRange) override {
    note(name);
  }
  void Ifdef(clang::SourceLocation, const clang::Token& name,
             const clang::MacroDefinition&) override {
    note(name);
  }
  void Ifndef(clang::SourceLocation, const clang::Token& name,
              const clang::MacroDefinition&) override {
    note(name);
  }

 private:
  void note(const clang::Token& name) {
    header_.tested_macros.insert(name.getIdentifierInfo()->getName().str());
  }

  ParsedHeader& header_;
};

class ModuleAction : public clang::EmitLLVMOnlyAction {
 public:
  explicit ModuleAction(ParsedModule& result)
      : EmitLLVMOnlyAction(result.module.context.get()), result_(result) {}

  bool BeginSourceFileAction(clang::CompilerInstance& compiler) override {
    watch_preprocessor(compiler, result_);
    return EmitLLVMOnlyAction::BeginSourceFileAction(compiler);
  }

 private:
  ParsedModule& result_;
};

class HeaderWriter : public clang::PCHGenerator {
 public:
  using PCHGenerator::PCHGenerator;

  void InitializeSema(clang::Sema& sema) override {
    PCHGenerator::InitializeSema(sema);
    sema_ = &sema;
  }

  /// In CUDA mode every user of the header would load and walk each function on this list, to
  /// find the errors that count only if it is emitted. Whatever the user's code calls is walked
  /// anyway, so only functions that are emitted for their own sake need to stay.
  void HandleTranslationUnit(clang::ASTContext& context) override {
    sema_->DeclsToCheckForDeferredDiags.remove_if([&](const clang::Decl* declaration) {
      return context.getSourceManager().isInSystemHeader(declaration->getLocation()) &&
             !context.DeclMustBeEmitted(declaration);
    });
    PCHGenerator::HandleTranslationUnit(context);
  }

 private:
  clang::Sema* sema_ = nullptr;
};

class HeaderAction : public clang::ASTFrontendAction {
 public:
  explicit HeaderAction(ParsedHeader& result) : result_(result) {}

  clang::TranslationUnitKind getTranslationUnitKind() override { return clang::TU_Prefix; }

  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance& compiler,
                                                        llvm::StringRef) override {
    compiler.getLangOpts().CompilingPCH = true;
    watch_preprocessor(compiler, result_);
    compiler.getPreprocessor().addPPCallbacks(std::make_unique<QuestionWatcher>(result_));
    return std::make_unique<HeaderWriter>(
        compiler.getPreprocessor(), compiler.getModuleCache(), "", "", buffer_,
        compiler.getCodeGenOpts(), compiler.getFrontendOpts().ModuleFileExtensions, false, false);
  }

  void EndSourceFileAction() override {
    result_.failed |= !buffer_->IsComplete;
    result_.bytes.assign(buffer_->Data.data(), buffer_->Data.size());
    result_.counter = getCompilerInstance().getPreprocessor().getCounterValue();
  }

 private:
  ParsedHeader& result_;
  std::shared_ptr<clang::PCHBuffer> buffer_ = std::make_shared<clang::PCHBuffer>();
};

}  // namespace

void watch_preprocessor(clang::CompilerInstance& compiler, ClangReport& report) {
  compiler.getPreprocessor().addPPCallbacks(
      std::make_unique<RepeatabilityWatcher>(report, compiler.getLangOpts().CompilingPCH != 0));
  limit_nesting(compiler.getPreprocessor());
}

void run_action(const ClangJob& job, clang::FrontendAction& action, ClangReport& report) {
  initialize_targets();
  std::string text;
  llvm::raw_string_ostream stream(text);
  clang::DiagnosticOptions display;
  display.ShowOptionNames = true;
  display.ShowPresumedLoc = true;
  DiagnosticCollector collector(stream, display, report);

  std::vector<const char*> arguments;
  arguments.reserve(job.arguments.size() + 1);
  for (const std::string& argument : job.arguments) arguments.push_back(argument.c_str());
  arguments.push_back(job.file.c_str());
  clang::CompilerInstance compiler;
  clang::DiagnosticsEngine early(clang::DiagnosticIDs::create(), display, &collector, false);
  if (!clang::CompilerInvocation::CreateFromArgs(compiler.getInvocation(), arguments, early))
    return;

  clang::PreprocessorOptions& preprocessor = compiler.getPreprocessorOpts();
  preprocessor.ImplicitPCHInclude = job.precompiled_header;
  preprocessor.InitialCounterValue = job.counter;
  // Our own record of dependencies has already vouched for it.
  preprocessor.DisablePCHOrModuleValidation = clang::DisableValidationForModuleKind::PCH;
  if (job.text) {
    preprocessor.addRemappedFile(job.file,
                                 llvm::MemoryBuffer::getMemBuffer(*job.text, job.file).release());
  }
  compiler.setVirtualFileSystem(recording_file_system(job.virtual_files, report.dependencies));
  compiler.createDiagnostics(&collector, false);
  compiler.setVerboseOutputStream(llvm::nulls());
  on_large_stack([&] { report.failed |= !compiler.ExecuteAction(action); });
}

std::string merge_diagnostics(const std::vector<Diagnostic>& host,
                              const std::vector<Diagnostic>& device) {
  std::string text;
  llvm::StringSet<> shown;
  for (const Diagnostic& diagnostic : host) {
    text += diagnostic.text;
    shown.insert(diagnostic.identity);
  }
  for (const Diagnostic& diagnostic : device) {
    if (!shown.contains(diagnostic.identity)) text += diagnostic.text;
  }
  return text;
}

ParsedModule parse_to_module(const ClangJob& job) {
  ParsedModule result;
  result.module.context = make_context();
  ModuleAction action(result);
  run_action(job, action, result);
  result.module.module = action.takeModule();
  result.failed |= !result.module.module;
  return result;
}

ParsedHeader parse_to_precompiled_header(const ClangJob& job) {
  ParsedHeader result;
  HeaderAction action(result);
  run_action(job, action, result);
  return result;
}

}  // namespace cuvee::frontend
