// The input is the text of an asm statement with an output and an input of each type.
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>

#include "fuzz.hpp"
#include "kernel/ptx/reader.hpp"

void fuzz(const std::string& input) {
  llvm::LLVMContext context;
  llvm::Module module("", context);
  llvm::IRBuilder<> builder(context);
  const std::vector<llvm::Type*> types = {builder.getInt32Ty(), builder.getInt64Ty(),
                                          builder.getFloatTy(), builder.getDoubleTy(),
                                          builder.getInt16Ty()};
  auto* type = llvm::FunctionType::get(llvm::StructType::get(context, types), types, false);
  auto* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, "f", module);
  builder.SetInsertPoint(llvm::BasicBlock::Create(context, "", function));
  const llvm::SmallVector<llvm::Value*> arguments(llvm::make_pointer_range(function->args()));
  builder.CreateRet(builder.CreateCall(
      llvm::InlineAsm::get(type, input, "=r,=l,=f,=d,=h,r,l,f,d,h", true), arguments));
  cuvee::kernel::ptx::read_inline_ptx(module);
  expect(!llvm::verifyModule(module, &llvm::errs()));
}
