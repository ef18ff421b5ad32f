#include "frontend/cells/cell_module.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Analysis/CFG.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include "frontend/host_code.hpp"
#include "kernel/address_space.hpp"

namespace cuvee::frontend {
namespace {

llvm::GlobalVariable* slot_of(llvm::GlobalObject& value, llvm::Constant* target) {
  llvm::GlobalVariable* slot =
      value.getParent()->getOrInsertGlobal(slot_symbol(value.getName().str()), value.getType());
  slot->setInitializer(target);
  return slot;
}

/// The function's name goes to a new one, which calls whatever is in its slot.
void call_through_slot(llvm::Function& body) {
  llvm::Function* front =
      llvm::Function::Create(body.getFunctionType(), body.getLinkage(), "", body.getParent());
  const llvm::AttributeList attributes = body.getAttributes().removeFnAttributes(body.getContext());
  front->setAttributes(attributes);
  front->setUWTableKind(llvm::UWTableKind::Async);
  body.replaceAllUsesWith(front);
  front->takeName(&body);
  body.setName(front->getName() + ".body");
  body.setLinkage(llvm::GlobalValue::InternalLinkage);
  llvm::IRBuilder<> builder(llvm::BasicBlock::Create(body.getContext(), "", front));
  const llvm::SmallVector<llvm::Value*> arguments(llvm::make_pointer_range(front->args()));
  llvm::CallInst* call =
      builder.CreateCall(body.getFunctionType(),
                         builder.CreateLoad(body.getType(), slot_of(*front, &body)), arguments);
  call->setAttributes(attributes);
  if (body.isVarArg()) {
    front->addFnAttr("thunk");
    call->setTailCallKind(llvm::CallInst::TCK_MustTail);
  }
  call->getType()->isVoidTy() ? builder.CreateRetVoid() : builder.CreateRet(call);
}

void access_through_slot(llvm::GlobalVariable& variable) {
  llvm::GlobalVariable* slot = slot_of(variable, variable.isDeclaration() ? nullptr : &variable);
  replace_in_functions(variable, [&](llvm::IRBuilderBase& builder) {
    return builder.CreateLoad(variable.getType(), slot);
  });
}

/// A linker makes equal literals one, and some libraries look names up by their addresses.
void share_literals(llvm::Module& module) {
  constexpr size_t longest = 256;
  for (llvm::GlobalVariable& variable : module.globals()) {
    if (!variable.hasPrivateLinkage() || !variable.getName().starts_with(".str")) continue;
    const auto* text = llvm::dyn_cast<llvm::ConstantDataArray>(variable.getInitializer());
    if (!text || !text->isCString() || text->getNumElements() > longest) continue;
    variable.setName(llvm::Twine(literal_symbol_prefix) + llvm::toHex(text->getAsCString()));
    variable.setLinkage(llvm::GlobalValue::AvailableExternallyLinkage);
    variable.setUnnamedAddr(llvm::GlobalValue::UnnamedAddr::None);
  }
}

/// Most cells only launch kernels and call libraries, and optimising would only delay that.
bool is_worth_optimising(const llvm::Module& module) {
  return llvm::any_of(module, [](const llvm::Function& function) {
    if (function.isDeclarationForLinker() || function.getName().contains("__device_stub__"))
      return false;
    llvm::SmallVector<std::pair<const llvm::BasicBlock*, const llvm::BasicBlock*>> loops;
    llvm::FindFunctionBackedges(function, loops);
    return !loops.empty() || function.hasExternalLinkage();
  });
}

}  // namespace

bool CellModules::is_shared_variable(const llvm::GlobalObject& value) const {
  const auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(&value);
  if (!variable || variable->hasPrivateLinkage() || variable->getName().contains("__cuda") ||
      variable->getName().contains("__cuvee") || variable->hasAppendingLinkage()) {
    return false;
  }
  // A kernel is better off with its own copy of a constant, and must have its own shared memory.
  return side_ == Side::cuda_host ||
         (variable->getAddressSpace() != kernel::shared_space &&
          !(variable->isConstant() && variable->hasDefinitiveInitializer()));
}

/// Exports a definition, or drops it for an earlier cell's. Returns whether it was the first.
bool CellModules::share(llvm::GlobalObject& value) {
  const bool is_first = defined_.insert(value.getName()).second;
  if (auto* function = llvm::dyn_cast<llvm::Function>(&value); function && !is_first) {
    function->deleteBody();
  } else if (!is_first) {
    llvm::cast<llvm::GlobalVariable>(value).setInitializer(nullptr);
  }
  value.setLinkage(llvm::GlobalValue::ExternalLinkage);
  return is_first;
}

std::vector<std::string> CellModules::finish(llvm::Module& module, const std::string& unit,
                                             Find find, CompiledCell& cell) {
  llvm::removeFromUsedLists(module, [](llvm::Constant*) { return true; });
  std::vector<std::string> own;
  std::vector<llvm::GlobalObject*> redefinable;
  bool has_definitions = false;
  for (llvm::GlobalObject& value : module.global_objects()) {
    value.setComdat(nullptr);
    std::optional<Redefinitions::Found> found = find(value.getName());
    if (found) redefinable.push_back(&value);
    if (value.isDeclaration()) continue;
    if (found && found->is_from_this_cell && llvm::isa<llvm::Function>(value) &&
        defined_.contains(value.getName())) {
      value.setName(value.getName() + "$v" +
                    llvm::Twine(found->version.order));  // A member's new body.
      found->version.symbol = value.getName();
    }
    if (value.hasAvailableExternallyLinkage() ||
        (!found && !is_shared_variable(value) && value.isDiscardableIfUnused())) {
      own.push_back(value.getName().str());
      if (side_ == Side::cuda_host && value.hasLinkOnceLinkage())
        value.setLinkage(llvm::GlobalValue::InternalLinkage);
    } else if (!value.hasAppendingLinkage() && value.getAddressSpace() != kernel::shared_space &&
               share(value) && found) {
      cell.versions.push_back(found->version);
    }
    has_definitions = true;
  }
  if (!has_definitions) return own;
  if (side_ == Side::cuda_device) {
    cell.code = write_bitcode(module);
    return own;
  }
  share_literals(module);
  Options options = options_;
  if (!is_worth_optimising(module)) options.host_optimization = 0;
  for (llvm::GlobalObject* value : redefinable) {
    if (auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(value)) {
      access_through_slot(*variable);
    } else if (!value->isDeclaration()) {
      call_through_slot(llvm::cast<llvm::Function>(*value));
    }
  }
  for (llvm::GlobalObject& value : module.global_objects()) {
    if (value.hasLocalLinkage() || value.getName() == "__dso_handle") continue;
    value.setVisibility(llvm::GlobalValue::DefaultVisibility);
    value.setDSOLocal(false);
  }
  cell.code = compile_host_code(module, unit, options);
  return own;
}

}  // namespace cuvee::frontend
