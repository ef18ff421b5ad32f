#include "frontend/cells/completion.hpp"

#include <clang/AST/ASTContext.h>
#include <clang/Sema/CodeCompleteConsumer.h>
#include <clang/Sema/Sema.h>
#include <clang/Sema/SemaCodeCompletion.h>

namespace cuvee::frontend {
namespace {

clang::CodeCompleteOptions completion_options() {
  clang::CodeCompleteOptions options;
  options.IncludeMacros = true;
  return options;
}

std::string describe(const clang::NamedDecl& declaration) {
  clang::PrintingPolicy policy = declaration.getASTContext().getPrintingPolicy();
  policy.TerseOutput = llvm::isa<clang::NamespaceDecl>(declaration) ||
                       declaration.getAsFunction() || declaration.isFromASTFile();
  policy.SuppressInitializers = true;
  policy.PolishForDeclaration = true;
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (declaration.hasAttr<clang::CUDAGlobalAttr>()) stream << "__global__ ";
  if (declaration.hasAttr<clang::CUDADeviceAttr>() &&
      !declaration.getAttr<clang::CUDADeviceAttr>()->isImplicit()) {
    stream << (declaration.hasAttr<clang::CUDAHostAttr>() ? "__host__ __device__ " : "__device__ ");
  }
  declaration.print(stream, policy);
  return text;
}

class Collector : public clang::CodeCompleteConsumer {
 public:
  Collector(std::string word, std::vector<Completion>& found)
      : CodeCompleteConsumer(completion_options()), word_(std::move(word)), found_(found) {}

  void ProcessCodeCompleteResults(clang::Sema&, clang::CodeCompletionContext,
                                  clang::CodeCompletionResult* results, unsigned count) override {
    for (const clang::CodeCompletionResult& result : llvm::ArrayRef(results, count)) {
      std::string storage;
      const llvm::StringRef name = result.getOrderedName(storage);
      if (name.empty() || !name.starts_with(word_) || (name.starts_with("_") && word_.empty()) ||
          name.starts_with("__cuvee") || result.Availability == CXAvailability_NotAccessible) {
        continue;
      }
      const bool is_described =
          name == word_ && result.Kind == clang::CodeCompletionResult::RK_Declaration;
      found_.push_back(
          {name.str(), is_described ? describe(*result.Declaration->getUnderlyingDecl()) : ""});
    }
  }

  clang::CodeCompletionAllocator& getAllocator() override { return unit_.getAllocator(); }
  clang::CodeCompletionTUInfo& getCodeCompletionTUInfo() override { return unit_; }

 private:
  std::string word_;
  std::vector<Completion>& found_;
  clang::CodeCompletionTUInfo unit_{std::make_shared<clang::GlobalCodeCompletionAllocator>()};
};

}  // namespace

void collect_completions(clang::Sema& sema, const std::string& word,
                         std::vector<Completion>& found) {
  sema.CodeCompletion().CodeCompleter = new Collector(word, found);  // The process ends after this.
}

}  // namespace cuvee::frontend
