#include "kernel/textures/operations.hpp"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "kernel/library.hpp"
#include "support/ir.hpp"
#include "support/resources.hpp"

namespace cuvee::textures {
namespace {

constexpr const char* mode_attribute = "cuvee.mode";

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

bool is_operation(llvm::StringRef name) {
  return llvm::is_contained({lookup_name, fetch_name, read_name, write_name}, name);
}

std::vector<llvm::CallInst*> operations_in(llvm::Module& module) {
  std::vector<llvm::CallInst*> calls = collect<llvm::CallInst>(module);
  std::erase_if(calls,
                [](const llvm::CallInst* call) { return !is_operation(callee_name(*call)); });
  return calls;
}

Form form_of(const llvm::CallInst& operation) {
  return Form::unpack(llvm::cast<llvm::ConstantInt>(operation.getArgOperand(0))->getZExtValue());
}

llvm::CallInst* call_operation(llvm::IRBuilderBase& builder, llvm::StringRef name, Form form,
                               llvm::ArrayRef<llvm::Value*> operands) {
  llvm::SmallVector<llvm::Value*> arguments = {builder.getInt32(form.pack())};
  llvm::append_range(arguments, operands);
  const bool writes = name == write_name;
  llvm::Type* channels = llvm::FixedVectorType::get(builder.getFloatTy(), 4);
  llvm::CallInst* call =
      call_external(builder, name, writes ? builder.getVoidTy() : channels, arguments);
  call->setCannotMerge();
  call->addFnAttr(llvm::Attribute::WillReturn);
  if (!writes) call->setOnlyReadsMemory();
  return call;
}

std::optional<kernel::HandlePlace> place_of_handle(llvm::Value* handle) {
  int64_t offset = 0;
  auto* load = llvm::dyn_cast<llvm::LoadInst>(handle);
  if (load) {
    handle = llvm::GetPointerBaseWithConstantOffset(load->getPointerOperand(), offset,
                                                    load->getDataLayout());
  }
  auto* argument = llvm::dyn_cast<llvm::Argument>(handle);
  if (!argument || argument->getParent() != &kernel::kernel_of(*argument->getParent()->getParent()))
    return std::nullopt;
  if (load && (!argument->hasByValAttr() || !is_only_read(*argument))) return std::nullopt;
  return kernel::HandlePlace{argument->getArgNo(), size_t(offset)};
}

void find_handles(llvm::Module& module, kernel::Signature& signature) {
  std::vector<kernel::HandlePlace>& places = signature.handles;
  for (const llvm::CallInst* operation : operations_in(module)) {
    const auto place = place_of_handle(operation->getArgOperand(handle_operand));
    signature.has_other_handles |= !place;
    if (!place) continue;
    const auto known = llvm::find(places, *place);
    kernel::HandlePlace& entry = known != places.end() ? *known : places.emplace_back(*place);
    entry.written |= callee_name(*operation) == write_name;
    entry.is_surface |= entry.written || callee_name(*operation) == read_name;
  }
}

void fix_modes(llvm::Module& module, const kernel::Signature& signature,
               const kernel::Facts& facts) {
  for (llvm::CallInst* operation : operations_in(module)) {
    const auto place = place_of_handle(operation->getArgOperand(handle_operand));
    for (const auto& [known, mode] : llvm::zip(signature.handles, facts.texture_modes)) {
      if (known != place || mode == 0) continue;
      operation->addFnAttr(
          llvm::Attribute::get(module.getContext(), mode_attribute, std::to_string(mode)));
    }
  }
}

uint32_t fixed_mode(const llvm::CallInst& operation) {
  uint32_t mode = 0;
  llvm::to_integer(operation.getFnAttr(mode_attribute).getValueAsString(), mode);
  return mode;
}

void replace_operations(llvm::Module& module, llvm::StringRef prefix, const char* library,
                        llvm::function_ref<std::optional<Replacement>(llvm::CallInst&)> choose) {
  // Each set of constants gets a function that passes them on.
  std::vector<llvm::CallInst*> calls;
  for (llvm::CallInst* operation : operations_in(module)) {
    std::optional<Replacement> replacement = choose(*operation);
    if (!replacement) continue;
    auto& [constants, values] = *replacement;
    constants.push_back(form_of(*operation).pack());
    llvm::append_range(values, llvm::drop_begin(operation->args()));
    const std::string general =
        (prefix + callee_name(*operation).drop_front(strlen("cuvee"))).str();
    std::string name = general;
    for (const uint32_t constant : constants) name += std::format(".{:x}", constant);
    llvm::IRBuilder<> builder(operation);
    llvm::CallInst* call = call_external(builder, name, operation->getType(), values);
    replace_and_erase(operation, call);
    llvm::Function& special = *call->getCalledFunction();
    if (!special.isDeclaration()) continue;
    llvm::IRBuilder<> body(llvm::BasicBlock::Create(module.getContext(), "", &special));
    llvm::SmallVector<llvm::Value*> arguments;
    for (const uint32_t constant : constants) arguments.push_back(body.getInt32(constant));
    llvm::append_range(arguments, llvm::make_pointer_range(special.args()));
    calls.push_back(call_external(body, general, special.getReturnType(), arguments));
    special.getReturnType()->isVoidTy() ? body.CreateRetVoid() : body.CreateRet(calls.back());
  }
  if (calls.empty()) return;
  link_needed(module, read_bitcode_lazily(resource_bytes(library), module.getContext()));
  // Inlining folds constants as it copies, and so never looks at most of the general code.
  for (llvm::CallInst* call : calls) {
    llvm::Function& special = *call->getFunction();
    const bool knows_mode = !llvm::cast<llvm::Constant>(call->getArgOperand(0))->isNullValue();
    call->getCalledFunction()->setLinkage(llvm::GlobalValue::InternalLinkage);
    llvm::InlineFunctionInfo unused;
    llvm::InlineFunction(*call, unused);
    mark_description_constant(special);
    if (knows_mode) unroll_loops(special);
  }
  run_passes(module, "globaldce");
}

}  // namespace cuvee::textures
