#include "device/cpu/lower_textures.hpp"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "kernel/textures/operations.hpp"
#include "support/ir.hpp"
#include "support/resources.hpp"

namespace cuvee::cpu {
namespace {

/// A description does not change while a kernel runs, whatever that stores.
void mark_description_constant(llvm::Function& function) {
  for (llvm::LoadInst* load : collect<llvm::LoadInst>(function)) {
    if (llvm::isa<llvm::IntToPtrInst>(llvm::getUnderlyingObject(load->getPointerOperand())))
      load->setMetadata(llvm::LLVMContext::MD_invariant_load,
                        llvm::MDNode::get(load->getContext(), {}));
  }
}

void unroll_loops(llvm::Function& function) {
  llvm::LLVMContext& context = function.getContext();
  const llvm::LoopInfo loops{llvm::DominatorTree(function)};
  for (const llvm::Loop* loop : loops.getLoopsInPreorder()) {
    llvm::MDNode* wish =
        llvm::MDNode::get(context, llvm::MDString::get(context, "llvm.loop.unroll.full"));
    loop->setLoopID(llvm::makePostTransformationMetadata(context, nullptr, {}, {wish}));
  }
}

}  // namespace

void lower_textures(llvm::Module& module) {
  // Inlining folds constants as it copies, and so never looks at most of the sampler.
  std::vector<llvm::CallInst*> calls;
  for (llvm::CallInst* operation : textures::operations_in(module)) {
    const std::string builtin = "cpu" + callee_name(*operation).drop_front(strlen("cuvee")).str();
    const uint32_t mode = textures::fixed_mode(*operation);
    const std::string name =
        std::format("{}.{:x}.{:x}", builtin, textures::form_of(*operation).pack(), mode);
    auto* special = llvm::cast<llvm::Function>(
        module.getOrInsertFunction(name, operation->getFunctionType()).getCallee());
    operation->setCalledFunction(special);
    operation->setAttributes({});
    if (!special->isDeclaration()) continue;
    llvm::IRBuilder<> builder(llvm::BasicBlock::Create(module.getContext(), "", special));
    llvm::SmallVector<llvm::Value*> arguments = {builder.getInt32(mode),
                                                 operation->getArgOperand(0)};
    llvm::append_range(arguments, llvm::make_pointer_range(llvm::drop_begin(special->args())));
    calls.push_back(call_external(builder, builtin, special->getReturnType(), arguments));
    special->getReturnType()->isVoidTy() ? builder.CreateRetVoid()
                                         : builder.CreateRet(calls.back());
  }
  if (calls.empty()) return;
  link_needed(module,
              read_bitcode_lazily(resource_bytes("lib/cpu_builtins.bc"), module.getContext()));
  for (llvm::CallInst* call : calls) {
    llvm::Function& special = *call->getFunction();
    llvm::Function& general = *call->getCalledFunction();
    general.setLinkage(llvm::GlobalValue::InternalLinkage);
    const bool knows_mode = !llvm::cast<llvm::Constant>(call->getArgOperand(0))->isNullValue();
    llvm::InlineFunctionInfo unused;
    llvm::InlineFunction(*call, unused);
    mark_description_constant(special);
    if (knows_mode) unroll_loops(special);
  }
  run_passes(module, "globaldce");
}

}  // namespace cuvee::cpu
