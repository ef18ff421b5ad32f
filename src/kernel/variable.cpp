#include "kernel/variable.hpp"

#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Module.h>

#include "kernel/function_pointers.hpp"
#include "support/error.hpp"

namespace cuvee::kernel {
namespace {

class ImageWriter {
 public:
  ImageWriter(const llvm::GlobalVariable& global, Variable& variable)
      : global_(global), layout_(global.getDataLayout()), variable_(variable) {}

  void write(const llvm::Constant& value, size_t offset) {
    if (value.isNullValue() || llvm::isa<llvm::UndefValue>(value)) return;
    if (const auto* data = llvm::dyn_cast<llvm::ConstantDataSequential>(&value)) {
      llvm::copy(data->getRawDataValues(), &variable_.initial[offset]);
    } else if (llvm::isa<llvm::ConstantAggregate>(value)) {
      write_members(value, offset);
    } else if (const auto* integer = llvm::dyn_cast<llvm::ConstantInt>(&value)) {
      write_bits(integer->getValue(), offset);
    } else if (const auto* real = llvm::dyn_cast<llvm::ConstantFP>(&value)) {
      write_bits(real->getValue().bitcastToAPInt(), offset);
    } else {
      write_address(value, offset);
    }
  }

 private:
  void write_members(const llvm::Constant& value, size_t offset) {
    auto* structure = llvm::dyn_cast<llvm::StructType>(value.getType());
    for (unsigned index = 0; index < value.getNumOperands(); ++index) {
      const llvm::Constant& member = *value.getAggregateElement(index);
      write(member,
            offset + (structure ? layout_.getStructLayout(structure)->getElementOffset(index)
                                : layout_.getTypeAllocSize(member.getType()) * index));
    }
  }

  void write_bits(const llvm::APInt& bits, size_t offset) {
    llvm::StoreIntToMemory(bits, reinterpret_cast<uint8_t*>(&variable_.initial[offset]),
                           (bits.getBitWidth() + 7) / 8);
  }

  void write_address(const llvm::Constant& value, size_t offset) {
    const auto* cast = llvm::dyn_cast<llvm::ConstantExpr>(&value);
    if (cast && cast->isCast()) return write(*cast->getOperand(0), offset);
    llvm::APInt addend(64, 0);
    const llvm::Value* base = value.getType()->isPointerTy()
                                  ? value.stripAndAccumulateConstantOffsets(layout_, addend, true)
                                  : &value;
    if (const auto* function = llvm::dyn_cast<llvm::Function>(base)) {
      addend += function_number(*function);
    } else if (llvm::isa<llvm::GlobalVariable>(base)) {
      variable_.references.push_back({offset, base->getName().str()});
    } else if (!llvm::isa<llvm::ConstantPointerNull>(base)) {
      fail("the initial value of '{}' is too complex", llvm::demangle(global_.getName()));
    }
    write_bits(addend, offset);
  }

  const llvm::GlobalVariable& global_;
  const llvm::DataLayout& layout_;
  Variable& variable_;
};

}  // namespace

Variable describe_variable(const llvm::GlobalVariable& global) {
  Variable variable{.size = global.getDataLayout().getTypeAllocSize(global.getValueType()),
                    .alignment = global.getAlign().valueOrOne().value(),
                    .managed = global.getSection() == "cuvee.managed"};
  if (!global.getInitializer()->isNullValue()) {
    variable.initial.resize(variable.size);
    ImageWriter(global, variable).write(*global.getInitializer(), 0);
  }
  return variable;
}

}  // namespace cuvee::kernel
