// A thread's own variables are checked by ordinary code, most of which the optimiser removes. Each
// variable that may be read too early has a twin, whose bytes are nonzero where it has been
// written.
#include <llvm/Analysis/Utils/Local.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "device/cpu/check/instrument.hpp"
#include "kernel/address_space.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu::check {
namespace {

using llvm::Value;

std::optional<uint64_t> size_of_own(const Value& object, const llvm::DataLayout& layout) {
  if (const auto* local = llvm::dyn_cast<llvm::AllocaInst>(&object))
    return local->getAllocationSize(layout).value_or(llvm::TypeSize::getFixed(UINT32_MAX));
  if (const auto* argument = llvm::dyn_cast<llvm::Argument>(&object);
      argument && argument->hasByValAttr()) {
    return layout.getTypeAllocSize(argument->getParamByValType());
  }
  // Each kernel has its own copy of a constant table.
  const auto* table = llvm::dyn_cast<llvm::GlobalVariable>(&object);
  if (!table || table->isDeclaration() || table->getAddressSpace() == kernel::shared_space)
    return std::nullopt;
  return layout.getTypeAllocSize(table->getValueType());
}

/// Spelt out where it can be, since a pointer that becomes a number keeps its object in memory.
Value* offset_in(llvm::IRBuilder<>& builder, Value* address, Value* object) {
  address = address->stripPointerCasts();
  if (address == object) return builder.getInt64(0);
  if (auto* step = llvm::dyn_cast<llvm::GEPOperator>(address)) {
    const llvm::DataLayout& layout = builder.GetInsertBlock()->getDataLayout();
    return builder.CreateAdd(offset_in(builder, step->getPointerOperand(), object),
                             llvm::emitGEPOffset(&builder, layout, step, true));
  }
  return builder.CreatePtrDiff(builder.getInt8Ty(),
                               builder.CreateAddrSpaceCast(address, builder.getPtrTy()),
                               builder.CreateAddrSpaceCast(object, builder.getPtrTy()));
}

void report_if(Value* wrong, llvm::Instruction& access, llvm::StringRef hook, const Site& site,
               Value* offset, Marks& marks) {
  if (match(wrong, llvm::PatternMatch::m_Zero())) return;
  marks.call(llvm::SplitBlockAndInsertIfThen(wrong, &access, false), hook, marks.add(site, access),
             offset);
}

/// Passing on a value that was never set is common and harmless, as with a shuffle's operand in
/// the lanes that only receive.
bool is_consumed(const Value& value) {
  return llvm::any_of(value.users(), [](const llvm::User* user) {
    if (llvm::isa<llvm::CastInst>(user)) return is_consumed(*user);
    if (const auto* store = llvm::dyn_cast<llvm::StoreInst>(user)) {
      return llvm::isa<llvm::LoadInst>(llvm::getUnderlyingObject(store->getPointerOperand()));
    }
    return llvm::isa<llvm::BinaryOperator, llvm::UnaryOperator, llvm::CmpInst, llvm::SwitchInst,
                     llvm::BranchInst, llvm::GetElementPtrInst, llvm::LoadInst>(user);
  });
}

/// Returns false if the address goes where its uses cannot be seen.
bool find_uses(Value& address, std::vector<llvm::Use*>& uses) {
  bool complete = true;
  for (llvm::Use& use : address.uses()) {
    llvm::User* user = use.getUser();
    if (llvm::isa<llvm::GetElementPtrInst>(user)) {
      complete &= find_uses(*user, uses);
    } else if (llvm::isa<llvm::LoadInst, llvm::MemIntrinsic, llvm::LifetimeIntrinsic>(user) ||
               (llvm::isa<llvm::StoreInst>(user) && use.getOperandNo() == 1)) {
      uses.push_back(&use);
    } else {
      complete = false;
    }
  }
  return complete;
}

uint64_t size_of_access(const llvm::Instruction& access) {
  return access.getDataLayout().getTypeStoreSize(llvm::getLoadStoreType(&access));
}

struct Local {
  llvm::AllocaInst* variable;
  std::vector<llvm::Use*> uses;
  std::vector<llvm::LoadInst*> doubtful_reads;
};

Local examine(llvm::AllocaInst& variable, const llvm::DominatorTree& dominators) {
  Local local{&variable};
  if (!find_uses(variable, local.uses)) return local;
  for (const llvm::Use* use : local.uses) {
    auto* load = llvm::dyn_cast<llvm::LoadInst>(use->getUser());
    if (!load || !is_consumed(*load) || updates_bit_field(*load)) continue;
    const bool is_set = llvm::any_of(use->get()->users(), [&](const llvm::User* other) {
      return llvm::isa<llvm::StoreInst>(other) && dominators.dominates(other, load);
    });
    if (!is_set) local.doubtful_reads.push_back(load);
  }
  return local;
}

void track_writes(const Local& local, Marks& marks) {
  llvm::IRBuilder<> builder(local.variable);
  const uint64_t size = *size_of_own(*local.variable, local.variable->getDataLayout());
  llvm::AllocaInst* twin = builder.CreateAlloca(local.variable->getAllocatedType());
  twin->setAlignment(local.variable->getAlign());
  const auto fill = [&](uint8_t byte) {
    builder.CreateMemSet(twin, builder.getInt8(byte), size, twin->getAlign());
  };
  builder.SetInsertPointPastAllocas(twin->getFunction());
  fill(0);
  for (llvm::Use* use : local.uses) {
    auto* user = llvm::cast<llvm::Instruction>(use->getUser());
    builder.SetInsertPoint(user);
    if (llvm::isa<llvm::CallInst>(user)) {
      if (use->getOperandNo() == 0) fill(llvm::isa<llvm::MemIntrinsic>(user) ? 1 : 0);
      continue;
    }
    const bool writes = llvm::isa<llvm::StoreInst>(user);
    if (!writes && !llvm::is_contained(local.doubtful_reads, user)) continue;
    Value* offset = offset_in(builder, use->get(), local.variable);
    Value* place = builder.CreatePtrAdd(twin, offset);
    llvm::Type* bits = builder.getIntNTy(8 * size_of_access(*user));
    const llvm::Align alignment = llvm::getLoadStoreAlignment(user);
    if (writes) {
      builder.CreateAlignedStore(llvm::Constant::getAllOnesValue(bits), place, alignment);
      continue;
    }
    report_if(builder.CreateIsNull(builder.CreateAlignedLoad(bits, place, alignment)), *user,
              hook::uninitialised_local,
              {.size = uint32_t(size_of_access(*user)), .object = uint32_t(size)}, offset, marks);
  }
}

}  // namespace

bool updates_bit_field(const llvm::LoadInst& load) {
  using namespace llvm::PatternMatch;
  if (!load.hasOneUse() || !match(load.user_back(), m_And(m_Value(), m_ConstantInt())))
    return false;
  const llvm::User* user = load.user_back();
  while (user->hasOneUse() && llvm::isa<llvm::BinaryOperator>(user)) user = user->user_back();
  return match(user, m_Store(m_Value(), m_Specific(load.getPointerOperand())));
}

bool check_local_bounds(llvm::Instruction& access, Value* address, Value* size, Value* object,
                        Action action, Marks& marks) {
  const std::optional<uint64_t> whole = size_of_own(*object, access.getDataLayout());
  if (!whole) return false;
  llvm::IRBuilder<> builder(&access);
  Value* offset = offset_in(builder, address, object);
  Value* end = builder.getInt64(*whole);
  Value* wrong = builder.CreateOr(builder.CreateICmpUGT(size, end),
                                  builder.CreateICmpUGT(offset, builder.CreateSub(end, size)));
  const auto* known = llvm::dyn_cast<llvm::ConstantInt>(size);
  Site site = {.size = known ? uint32_t(known->getZExtValue()) : 0,
               .object = uint32_t(*whole),
               .name = marks.name(object->getName()),
               .action = action,
               .origin = Origin::local};
  if (llvm::getLoadStorePointerOperand(&access) && llvm::isPowerOf2_32(site.size)) {
    site.alignment = std::min<uint64_t>(llvm::getLoadStoreAlignment(&access).value(), site.size);
    wrong = builder.CreateOr(
        wrong, builder.CreateIsNotNull(builder.CreateAnd(offset, site.alignment - 1)));
  }
  report_if(wrong, access, hook::outside_local, site, offset, marks);
  return true;
}

void check_local_reads(llvm::Function& function, Marks& marks) {
  const llvm::DominatorTree dominators(function);
  std::vector<Local> locals;
  for (llvm::AllocaInst* variable : collect<llvm::AllocaInst>(function)) {
    if (variable->isStaticAlloca() && !variable->isArrayAllocation())
      locals.push_back(examine(*variable, dominators));
  }
  for (const Local& local : locals) {
    // An access at a constant place outside the variable would not live to be checked later.
    for (llvm::Use* use : local.uses) {
      auto* user = llvm::cast<llvm::Instruction>(use->getUser());
      if (llvm::isa<llvm::CallInst>(user)) continue;
      check_local_bounds(*user, use->get(), llvm::IRBuilder<>(user).getInt64(size_of_access(*user)),
                         local.variable,
                         llvm::isa<llvm::LoadInst>(user) ? Action::read : Action::write, marks);
    }
    if (!local.doubtful_reads.empty()) track_writes(local, marks);
  }
}

}  // namespace cuvee::cpu::check
