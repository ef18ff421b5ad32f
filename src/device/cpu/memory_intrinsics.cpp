#include "device/cpu/memory_intrinsics.hpp"

#include "device/cpu/matrices.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

/// The copy is done at once, so there is never anything to wait for.
void copy_now(llvm::CallInst& call, llvm::StringRef name) {
  llvm::IRBuilder<> builder(&call);
  unsigned size = 0;
  if (name.split("global.").second.split('.').first.getAsInteger(10, size)) return;
  const llvm::Align alignment(size);
  llvm::Value* target = builder.CreateAddrSpaceCast(call.getArgOperand(0), builder.getPtrTy());
  llvm::Value* source = builder.CreateAddrSpaceCast(call.getArgOperand(1), builder.getPtrTy());
  const bool partial = call.arg_size() > 2;
  if (partial) builder.CreateMemSet(target, builder.getInt8(0), size, alignment);
  builder.CreateMemCpy(target, alignment, source, alignment,
                       partial ? call.getArgOperand(2) : builder.getInt32(size));
}

}  // namespace

void expose_accesses(llvm::Module& module) {
  lower_fragment_accesses(module);
  for (llvm::CallInst* call : collect<llvm::CallInst>(module)) {
    llvm::StringRef name = callee_name(*call);
    if (!name.consume_front("llvm.nvvm.cp.async.") || name.starts_with("bulk") ||
        name.starts_with("mbarrier"))
      continue;
    copy_now(*call, name);
    call->eraseFromParent();
  }
}

}  // namespace cuvee::cpu
