#include "autodiff/memory.hpp"

#include <llvm/IR/IntrinsicInst.h>

#include "autodiff/addresses.hpp"
#include "kernel/address_space.hpp"
#include "kernel/signature.hpp"
#include "support/ir.hpp"

namespace cuvee::autodiff {
namespace {

using llvm::Value;

void add_pointers(llvm::Type* type, const Root& place, const llvm::DataLayout& layout,
                  std::vector<Root>& roots) {
  if (type->isPointerTy()) roots.push_back(place);
  auto* structure = llvm::dyn_cast<llvm::StructType>(type);
  const uint64_t count = structure           ? structure->getNumElements()
                         : type->isArrayTy() ? type->getArrayNumElements()
                                             : 0;
  for (unsigned index = 0; index < count; ++index) {
    llvm::Type* member = type->getContainedType(structure ? index : 0);
    Root inner = place;
    inner.offset += structure ? layout.getStructLayout(structure)->getElementOffset(index)
                              : layout.getTypeAllocSize(member) * index;
    add_pointers(member, inner, layout, roots);
  }
}

bool can_hold_address(const llvm::Type* type) {
  return type->isPointerTy() || (type->isIntegerTy() && type->getIntegerBitWidth() >= 32);
}

}  // namespace

std::vector<Root> find_roots(llvm::Function& kernel, size_t parameter_count) {
  std::vector<Root> roots;
  for (uint32_t index = 0; index < parameter_count; ++index) {
    const llvm::Argument* argument = kernel.getArg(index);
    add_pointers(argument->hasByValAttr() ? argument->getParamByValType() : argument->getType(),
                 {.parameter = index}, kernel.getDataLayout(), roots);
  }
  for (const std::string& symbol : kernel::variables_of(*kernel.getParent()))
    roots.push_back({.variable = symbol});
  return roots;
}

void Memory::add(Object::Kind kind, Value* base) {
  if (base) starts_[base] = int(objects_.size());
  objects_.push_back({kind, base});
}

void Memory::find_objects(llvm::Function& kernel, size_t parameter_count) {
  llvm::Module& module = *kernel.getParent();
  for (const Root& root : roots_) {
    llvm::Argument* argument = root.variable.empty() ? kernel.getArg(root.parameter) : nullptr;
    add(Object::Kind::root, !argument ? static_cast<Value*>(module.getNamedGlobal(root.variable))
                            : argument->hasByValAttr() ? nullptr
                                                       : argument);
  }
  add(Object::Kind::indirect, nullptr);
  for (llvm::Argument& argument :
       llvm::make_range(kernel.arg_begin(), kernel.arg_begin() + parameter_count)) {
    if (argument.hasByValAttr()) add(Object::Kind::argument, &argument);
  }
  int dynamic_shared = -1;
  for (llvm::GlobalVariable& variable : module.globals()) {
    if (starts_.contains(&variable)) continue;
    const bool is_shared = variable.getAddressSpace() == kernel::shared_space;
    if (is_shared && variable.isDeclaration() && dynamic_shared >= 0) {
      starts_[&variable] = dynamic_shared;  // All of these are the same memory.
      continue;
    }
    if (is_shared && variable.isDeclaration()) dynamic_shared = int(objects_.size());
    add(is_shared ? Object::Kind::shared : Object::Kind::constant, &variable);
  }
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
    if (llvm::isa<llvm::AllocaInst>(instruction)) add(Object::Kind::local, &instruction);
    if (!llvm::isa<llvm::LoadInst>(instruction) || size_of_access(instruction) != sizeof(void*))
      continue;
    llvm::APInt offset(64, 0);
    const auto* argument =
        llvm::dyn_cast<llvm::Argument>(instruction.getOperand(0)->stripAndAccumulateConstantOffsets(
            module.getDataLayout(), offset, true));
    for (const auto& [index, root] : llvm::enumerate(roots_)) {
      if (argument && argument->hasByValAttr() && root.variable.empty() &&
          root.parameter == argument->getArgNo() && offset == root.offset) {
        starts_[&instruction] = int(index);
      }
    }
  }
}

Memory::Memory(llvm::Function& kernel, const std::vector<Root>& roots, size_t parameter_count)
    : roots_(roots) {
  find_objects(kernel, parameter_count);
  contents_.assign(objects_.size(), none());
  for (const auto& [index, root] : llvm::enumerate(roots)) {
    if (!objects_[index].base && root.variable.empty())
      contents_[started_by(kernel.getArg(root.parameter))].set(index);
  }
  for (bool changed = true; changed;) {
    const std::vector<Objects> before = contents_;
    changed = false;
    for (const llvm::Instruction& instruction : llvm::instructions(kernel)) {
      Objects found = evaluate(instruction);
      if (found.none()) continue;
      Objects& known = targets_.try_emplace(&instruction, none()).first->second;
      changed |= found.test(known);
      known |= found;
    }
    changed |= before != contents_;
  }
}

Objects Memory::evaluate(const llvm::Instruction& instruction) {
  Objects found = none();
  const auto holds = [&](const Objects& places) {
    Objects held = none();
    for (const unsigned place : places.set_bits()) held |= contents_[place];
    return held;
  };
  const auto put = [&](const Value* address, const Objects& held) {
    const Objects places = targets(address);
    for (const unsigned place : places.set_bits()) contents_[place] |= held;
  };
  if (const auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
    put(store->getPointerOperand(), targets(store->getValueOperand()));
  } else if (const auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(&instruction)) {
    put(copy->getRawDest(), holds(targets(copy->getRawSource())));
  }
  llvm::Type* type = instruction.getType();
  if (!can_hold_address(type) || started_by(&instruction) >= 0) return found;

  if (llvm::isa<llvm::LoadInst>(instruction)) {
    const Objects places = targets(instruction.getOperand(0));
    // Only a pointer is taken for one, unless the kernel itself put an address there.
    if (type->isPointerTy() ||
        (type->getIntegerBitWidth() >= 64 && !all_are(places, Object::Kind::argument)))
      found = holds(places);
    const bool is_foreign = llvm::any_of(places.set_bits(), [&](unsigned place) {
      return objects_[place].is_global() || contents_[place].none();
    });
    if (type->isPointerTy() && is_foreign) found.set(indirect());
  } else if (llvm::isa<llvm::GetElementPtrInst>(instruction)) {
    found = targets(instruction.getOperand(0));
  } else if (instruction.getOpcode() == llvm::Instruction::Sub) {
    if (!llvm::isa<llvm::PtrToIntInst>(instruction.getOperand(1)))
      found = targets(instruction.getOperand(0));
  } else if (!llvm::isa<llvm::CallInst>(instruction) || type->isPointerTy()) {
    for (const Value* operand : instruction.operand_values()) {
      if (!llvm::isa<llvm::Function>(operand)) found |= targets(operand);
    }
  }
  return found;
}

Objects Memory::targets(const Value* value) const {
  Objects found = none();
  if (const int start = started_by(value); start >= 0) return found.set(start);
  if (const auto known = targets_.find(value); known != targets_.end()) return known->second;
  // Constants, and addresses that were built on the known ones later.
  if (llvm::isa<llvm::GEPOperator, llvm::AddrSpaceCastOperator, llvm::ConstantExpr>(value)) {
    return targets(llvm::cast<llvm::User>(value)->getOperand(0));
  }
  return found;
}

Objects Memory::accessed_by(const llvm::Instruction& access) const {
  Objects found = targets(address_of_access(access));
  return found.none() ? found.set(indirect()) : found;
}

bool Memory::all_are(const Objects& objects, Object::Kind kind) const {
  return llvm::all_of(objects.set_bits(),
                      [&](unsigned index) { return objects_[index].kind == kind; });
}

}  // namespace cuvee::autodiff
