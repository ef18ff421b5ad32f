#include "support/ir.hpp"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/ReplaceConstant.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Passes/StandardInstrumentations.h>
#include <llvm/Transforms/Scalar/IndVarSimplify.h>

#include "support/error.hpp"
#include "support/resources.hpp"

namespace cuvee {
namespace {

struct ErrorCollector : llvm::DiagnosticHandler {
  bool handleDiagnostics(const llvm::DiagnosticInfo& diagnostic) override {
    if (diagnostic.getSeverity() != llvm::DS_Error) return true;
    llvm::raw_string_ostream stream(errors);
    llvm::DiagnosticPrinterRawOStream printer(stream);
    if (!errors.empty()) stream << '\n';
    diagnostic.print(printer);
    return true;
  }

  std::string errors;
};

}  // namespace

std::unique_ptr<llvm::LLVMContext> make_context() {
  auto context = std::make_unique<llvm::LLVMContext>();
  context->setDiagnosticHandler(std::make_unique<ErrorCollector>());
  context->setDiscardValueNames(true);
  return context;
}

void throw_pending_errors(llvm::LLVMContext& context) {
  const auto& errors = static_cast<const ErrorCollector*>(context.getDiagHandlerPtr())->errors;
  if (!errors.empty()) throw Error(errors);
}

OwnedModule read_bitcode(std::string_view bitcode) {
  OwnedModule result{make_context(), nullptr};
  result.module = take(llvm::parseBitcodeFile({bitcode, ""}, *result.context));
  return result;
}

std::unique_ptr<llvm::Module> read_bitcode_lazily(std::string_view bitcode,
                                                  llvm::LLVMContext& context) {
  return take(llvm::getLazyBitcodeModule({bitcode, ""}, context, true, true));
}

std::string write_bitcode(const llvm::Module& module) {
  llvm::SmallVector<char, 0> bytes;
  llvm::BitcodeWriter writer(bytes);
  writer.writeModule(module);
  writer.writeStrtab();
  return {bytes.begin(), bytes.end()};
}

std::string to_text(const llvm::Module& module) {
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

void link_needed(llvm::Module& module, std::unique_ptr<llvm::Module> library) {
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded);
  throw_pending_errors(module.getContext());
}

void run_passes(llvm::Module& module, std::string_view pipeline, llvm::TargetMachine* machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graph;
  llvm::ModuleAnalysisManager modules;
  llvm::PipelineTuningOptions tuning;
  tuning.SLPVectorization = true;
  llvm::PassInstrumentationCallbacks callbacks;
  llvm::OptNoneInstrumentation honour_optnone(false);
  honour_optnone.registerCallbacks(callbacks);
  llvm::PassBuilder builder(machine, tuning, std::nullopt, &callbacks);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graph, modules);
  builder.registerPipelineParsingCallback(
      [](llvm::StringRef name, llvm::LoopPassManager& list, auto) {
        if (name == "narrow-indvars") list.addPass(llvm::IndVarSimplifyPass(false));
        return name == "narrow-indvars";
      });
  llvm::ModulePassManager passes;
  check(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

void verify(const llvm::Module& module) {
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(module, &stream)) fail("internal error: malformed IR: {}", problems);
}

bool is_only_read(const llvm::Value& pointer) {
  return llvm::all_of(pointer.uses(), [](const llvm::Use& use) {
    const llvm::User* user = use.getUser();
    if (llvm::isa<llvm::GetElementPtrInst, llvm::AddrSpaceCastInst>(user))
      return is_only_read(*user);
    return llvm::isa<llvm::LoadInst>(user) ||
           (llvm::isa<llvm::MemTransferInst>(user) && use.getOperandNo() == 1);
  });
}

const llvm::DILocation* users_location(const llvm::DebugLoc& inlined) {
  const llvm::DILocation* location = inlined.get();
  while (location && location->getInlinedAt() && is_own_header(location->getFilename())) {
    location = location->getInlinedAt();
  }
  return location;
}

std::string source_position(const llvm::Instruction& instruction) {
  const llvm::DILocation* location = users_location(instruction.getDebugLoc());
  if (!location) return {};
  return std::format("{}:{}: ", location->getFilename(), location->getLine());
}

llvm::CallInst* call_external(llvm::IRBuilderBase& builder, const llvm::Twine& name,
                              llvm::Type* result, llvm::ArrayRef<llvm::Value*> arguments) {
  auto* type = llvm::FunctionType::get(result, types_of(arguments), false);
  llvm::Module& module = *builder.GetInsertBlock()->getModule();
  llvm::CallInst* call =
      builder.CreateCall(module.getOrInsertFunction(name.str(), type), arguments);
  call->setDoesNotThrow();
  return call;
}

llvm::CallInst* call_pure(llvm::IRBuilderBase& builder, const llvm::Twine& name, llvm::Type* result,
                          llvm::ArrayRef<llvm::Value*> arguments) {
  llvm::CallInst* call = call_external(builder, name, result, arguments);
  call->setDoesNotAccessMemory();
  call->addFnAttr(llvm::Attribute::WillReturn);
  return call;
}

llvm::StringRef callee_name(const llvm::Value& value) {
  const auto* call = llvm::dyn_cast<llvm::CallBase>(&value);
  const llvm::Function* callee = call ? call->getCalledFunction() : nullptr;
  return callee ? callee->getName() : "";
}

void replace_in_functions(llvm::GlobalVariable& variable,
                          llvm::function_ref<llvm::Value*(llvm::IRBuilderBase&)> make) {
  llvm::convertUsersOfConstantsToInstructions({&variable});
  llvm::DenseMap<llvm::Function*, llvm::Value*> replacements;
  for (llvm::Use& use : llvm::make_early_inc_range(variable.uses())) {
    auto* user = llvm::dyn_cast<llvm::Instruction>(use.getUser());
    if (!user) continue;
    llvm::Value*& replacement = replacements[user->getFunction()];
    if (!replacement) {
      llvm::IRBuilder<> builder(&*user->getFunction()->getEntryBlock().begin());
      replacement = make(builder);
    }
    use.set(replacement);
  }
}

}  // namespace cuvee
