// Where all accesses to a local array are visible and of one size, the lanes' elements are
// interleaved, so that a[i] with the same i in all lanes is one vector in memory. Otherwise each
// lane has the whole array to itself.
#include "device/cpu/simd/locals.hpp"

#include "device/cpu/lower_state.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

using llvm::Value;

constexpr llvm::Align cache_line = llvm::Align::Constant<64>();

struct Accesses {
  std::vector<llvm::Instruction*> list;
  uint64_t size = 0;
};

bool find_accesses(Value& pointer, Accesses& accesses) {
  for (llvm::User* user : pointer.users()) {
    auto* instruction = llvm::cast<llvm::Instruction>(user);
    if (llvm::isa<llvm::GetElementPtrInst>(user)) {
      if (!find_accesses(*user, accesses)) return false;
      continue;
    }
    const bool escapes = llvm::isa<llvm::StoreInst>(user) && user->getOperand(0) == &pointer;
    if (escapes || llvm::getLoadStorePointerOperand(user) != &pointer) return false;
    const uint64_t size =
        instruction->getDataLayout().getTypeStoreSize(llvm::getLoadStoreType(user));
    if (accesses.size == 0) accesses.size = size;
    if (size != accesses.size || !llvm::isPowerOf2_64(size) ||
        llvm::getLoadStoreAlignment(user) < size) {
      return false;
    }
    accesses.list.push_back(instruction);
  }
  return true;
}

/// The distance of an address from the start of its array.
Value* offset_of(llvm::IRBuilder<>& builder, Value* address) {
  auto* step = llvm::dyn_cast<llvm::GetElementPtrInst>(address);
  if (!step) return builder.getInt32(0);
  llvm::SmallMapVector<Value*, llvm::APInt, 4> indices;
  llvm::APInt constant(64, 0);
  step->collectOffset(step->getDataLayout(), 64, indices, constant);
  Value* offset = builder.CreateAdd(offset_of(builder, step->getPointerOperand()),
                                    builder.getInt(constant.trunc(32)));
  for (auto [index, scale] : indices) {
    if (llvm::isa<llvm::SExtInst, llvm::ZExtInst>(index)) {
      Value* narrow = llvm::cast<llvm::CastInst>(index)->getOperand(0);
      if (narrow->getType()->isIntegerTy(32)) index = narrow;
    }
    offset = builder.CreateAdd(
        offset, builder.CreateMul(builder.CreateSExtOrTrunc(index, offset->getType()),
                                  builder.getInt(scale.trunc(32))));
  }
  return offset;
}

void interleave(const Accesses& accesses, Value* start, unsigned lanes) {
  for (llvm::Instruction* access : accesses.list) {
    llvm::IRBuilder<> builder(access);
    Value* address = llvm::getLoadStorePointerOperand(access);
    Value* offset = builder.CreateAdd(
        builder.CreateMul(offset_of(builder, address), builder.getInt32(lanes)),
        builder.CreateMul(lane_in_vector(builder, lanes), builder.getInt32(accesses.size)));
    access->replaceUsesOfWith(
        address, builder.CreatePtrAdd(start, builder.CreateSExt(offset, builder.getInt64Ty())));
    llvm::setLoadStoreAlignment(access, llvm::Align(accesses.size));
  }
}

}  // namespace

uint64_t place_locals(llvm::Function& function, Value* frame, unsigned lanes) {
  const std::vector<llvm::AllocaInst*> locals = collect<llvm::AllocaInst>(function);
  if (locals.empty()) return 0;
  llvm::IRBuilder<> builder(&*function.getEntryBlock().begin());
  llvm::AllocaInst* on_stack = frame ? nullptr : builder.CreateAlloca(builder.getInt8Ty());
  if (on_stack) frame = on_stack;

  uint64_t end = 0;
  llvm::Align strictest = cache_line;
  for (llvm::AllocaInst* local : locals) {
    const llvm::Align alignment = std::max(cache_line, local->getAlign());
    const uint64_t size =
        llvm::alignTo(*local->getAllocationSize(function.getDataLayout()), local->getAlign());
    strictest = std::max(strictest, alignment);
    end = llvm::alignTo(end, alignment);
    builder.SetInsertPoint(local);
    Value* start = builder.CreatePtrAdd(frame, builder.getInt64(end));
    end += size * lanes;
    if (Accesses accesses; find_accesses(*local, accesses)) {
      interleave(accesses, start, lanes);
    } else {
      Value* offset = builder.CreateMul(lane_in_vector(builder, lanes), builder.getInt32(size));
      start = builder.CreatePtrAdd(start, builder.CreateSExt(offset, builder.getInt64Ty()));
    }
    replace_and_erase(local, start);
  }
  if (on_stack) {
    on_stack->setAllocatedType(llvm::ArrayType::get(builder.getInt8Ty(), end));
    on_stack->setAlignment(strictest);
  }
  return llvm::alignTo(end, strictest);
}

}  // namespace cuvee::cpu
