#include "support/target.hpp"

#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>

#include <array>
#include <mutex>

#include "support/error.hpp"
#include "support/ir.hpp"

namespace cuvee {

void initialize_targets() {
  static std::once_flag once;
  std::call_once(once, [] {
    // x86 reorders instructions by itself, and on a large kernel these passes take most of the
    // time.
    constexpr std::array flags = {"cuvee", "-enable-misched=false", "-post-RA-scheduler=false"};
    llvm::cl::ParseCommandLineOptions(flags.size(), flags.data());
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
}

std::unique_ptr<llvm::TargetMachine> Target::machine(llvm::CodeGenOptLevel level) const {
  initialize_targets();
  const llvm::Triple parsed(triple);
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(parsed, problem);
  if (!target) throw Error(problem);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  options.UseInitArray = true;
  options.EmulatedTLS = parsed.isX86();  // Loaded objects get no slot in the system's own TLS.
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      parsed, processor, features, options, llvm::Reloc::PIC_, llvm::CodeModel::Small, level));
}

std::string emit_code(llvm::Module& module, llvm::TargetMachine& machine,
                      llvm::CodeGenFileType type) {
  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  llvm::legacy::PassManager passes;
  passes.add(new llvm::TargetLibraryInfoWrapperPass(module.getTargetTriple()));
  if (machine.addPassesToEmitFile(passes, stream, nullptr, type)) fail("cannot generate code");
  passes.run(module);
  throw_pending_errors(module.getContext());
  return std::string(code);
}

}  // namespace cuvee
