#include "device/cpu/simd/normalise.hpp"

#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "kernel/canonical.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

using llvm::Value;

constexpr uint64_t most_unrolled_pieces = 32;
constexpr uint64_t longest_expanded_copy = 1 << 14;

/// Copies in words where it can, since that is what the structs being copied mostly hold.
void expand(llvm::MemIntrinsic* call) {
  const auto* length = llvm::dyn_cast<llvm::ConstantInt>(call->getLength());
  if (!length || length->getZExtValue() > longest_expanded_copy) return;
  auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(call);
  llvm::Align unit =
      llvm::commonAlignment(call->getDestAlign().valueOrOne(), length->getZExtValue());
  if (copy) unit = std::min(unit, copy->getSourceAlign().valueOrOne());
  unit = std::min(unit, llvm::Align(4));
  const uint64_t count = length->getZExtValue() / unit.value();
  if (llvm::isa<llvm::MemMoveInst>(call) && count > most_unrolled_pieces) return;

  llvm::IRBuilder<> builder(call);
  llvm::IntegerType* piece = builder.getIntNTy(unit.value() * 8);
  const auto read = [&](Value* index) -> Value* {
    if (copy)
      return builder.CreateLoad(piece, builder.CreateGEP(piece, copy->getRawSource(), index));
    Value* byte = builder.CreateZExt(llvm::cast<llvm::MemSetInst>(call)->getValue(), piece);
    return builder.CreateMul(byte, llvm::ConstantInt::get(piece, 0x01010101, false, true));
  };
  const auto write = [&](Value* value, Value* index) {
    builder.CreateStore(value, builder.CreateGEP(piece, call->getRawDest(), index));
  };
  if (count <= most_unrolled_pieces) {
    llvm::SmallVector<Value*> values;
    for (uint64_t index = 0; index < count; ++index)
      values.push_back(read(builder.getInt64(index)));
    for (uint64_t index = 0; index < count; ++index) write(values[index], builder.getInt64(index));
  } else {
    const auto [body, index] =
        llvm::SplitBlockAndInsertSimpleForLoop(builder.getInt64(count), call->getIterator());
    builder.SetInsertPoint(body);
    write(read(index), index);
  }
  call->eraseFromParent();
}

}  // namespace

void normalise(llvm::Module& module) {
  for (llvm::MemIntrinsic* call : collect<llvm::MemIntrinsic>(module)) expand(call);
  kernel::make_canonical(module);
}

}  // namespace cuvee::cpu
