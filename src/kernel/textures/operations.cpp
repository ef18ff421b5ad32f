#include "kernel/textures/operations.hpp"

#include <llvm/Analysis/ValueTracking.h>

#include "kernel/library.hpp"
#include "support/ir.hpp"

namespace cuvee::textures {
namespace {

constexpr const char* mode_attribute = "cuvee.mode";

/// Whether a struct that was passed by value keeps the contents that it came with.
bool is_only_read(const llvm::Value* address) {
  return llvm::all_of(address->users(), [](const llvm::User* user) {
    return llvm::isa<llvm::LoadInst>(user) ||
           (llvm::isa<llvm::GetElementPtrInst, llvm::AddrSpaceCastInst>(user) &&
            is_only_read(user));
  });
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
  if (load && (!argument->hasByValAttr() || !is_only_read(argument))) return std::nullopt;
  return kernel::HandlePlace{argument->getArgNo(), size_t(offset)};
}

std::vector<kernel::HandlePlace> handles_of(llvm::Module& module) {
  std::vector<kernel::HandlePlace> places;
  for (const llvm::CallInst* operation : operations_in(module)) {
    const auto place = place_of_handle(operation->getArgOperand(handle_operand));
    if (place && !llvm::is_contained(places, *place)) places.push_back(*place);
  }
  return places;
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

}  // namespace cuvee::textures
