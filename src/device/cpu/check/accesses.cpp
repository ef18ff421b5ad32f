// Marks each access to memory, with all that is known of it beforehand. The more that is, the less
// there is to do at run time, and the fewer harmless idioms are taken for faults.
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/CFG.h>
#include <llvm/Analysis/ValueTracking.h>

#include "device/cpu/check/instrument.hpp"
#include "kernel/address_space.hpp"
#include "kernel/library.hpp"
#include "kernel/signature.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu::check {
namespace {

using llvm::Value;

constexpr uint64_t longest_split_copy = 128;
constexpr uint64_t widest_access = 16;

struct Access {
  llvm::Instruction* instruction;
  Value* address;
  Value* size;
  Value* object = nullptr;  // Null unless there is just one.
  Site site;
};

bool is_shared(const Value* object) {
  return llvm::isa_and_nonnull<llvm::GlobalVariable>(object) &&
         object->getType()->getPointerAddressSpace() == kernel::shared_space;
}

Value* object_of(const Value* address) {
  llvm::SmallVector<const Value*> objects;
  llvm::getUnderlyingObjects(address, objects, nullptr, 0);
  return objects.size() == 1 ? const_cast<Value*>(objects[0]) : nullptr;
}

bool is_private(const Value* address) {
  const Value* object = object_of(address);
  const auto* argument = llvm::dyn_cast_or_null<llvm::Argument>(object);
  return llvm::isa_and_nonnull<llvm::AllocaInst>(object) || (argument && argument->hasByValAttr());
}

/// A struct is copied in words, which can be checked for all lanes at once.
void split_copy(llvm::MemTransferInst* copy) {
  const auto* length = llvm::dyn_cast<llvm::ConstantInt>(copy->getLength());
  if (!length || length->getZExtValue() > longest_split_copy) return;
  if (is_private(copy->getRawDest()) && is_private(copy->getRawSource())) return;
  const llvm::Align from = copy->getSourceAlign().valueOrOne();
  const llvm::Align to = copy->getDestAlign().valueOrOne();
  const uint64_t unit =
      llvm::commonAlignment(std::min({from, to, llvm::Align(4)}), length->getZExtValue()).value();
  llvm::IRBuilder<> builder(copy);
  const auto at = [&](Value* start, uint64_t offset) {
    return builder.CreatePtrAdd(start, builder.getInt64(offset));
  };
  llvm::SmallVector<Value*> pieces;
  for (uint64_t offset = 0; offset < length->getZExtValue(); offset += unit) {
    pieces.push_back(
        builder.CreateAlignedLoad(builder.getIntNTy(8 * unit), at(copy->getRawSource(), offset),
                                  llvm::commonAlignment(from, offset), copy->isVolatile()));
  }
  for (const auto& [index, piece] : llvm::enumerate(pieces)) {
    builder.CreateAlignedStore(piece, at(copy->getRawDest(), index * unit),
                               llvm::commonAlignment(to, index * unit), copy->isVolatile());
  }
  copy->eraseFromParent();
}

/// The size of what a function of the maths library, such as sincos, stores through a pointer.
uint64_t result_size(llvm::StringRef name) {
  if (name.contains("norm")) return 0;
  const bool is_single = name.ends_with("f") && name != "__nv_modf";
  return is_single || name.contains("frexp") || name.contains("remquo") ? 4 : 8;
}

void find_accesses(llvm::Instruction& instruction, std::vector<Access>& accesses) {
  llvm::IRBuilder<> builder(&instruction);
  const auto add = [&](Value* address, Value* size, Action action, llvm::MaybeAlign alignment) {
    const auto* known = llvm::dyn_cast<llvm::ConstantInt>(size);
    accesses.push_back(
        {&instruction,
         address,
         builder.CreateZExt(size, builder.getInt64Ty()),
         object_of(address),
         {.size = known ? uint32_t(known->getZExtValue()) : 0,
          .alignment = uint8_t(std::min(alignment.valueOrOne().value(), widest_access)),
          .action = action}});
  };
  if (auto* fill = llvm::dyn_cast<llvm::MemIntrinsic>(&instruction)) {
    if (auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(fill))
      add(copy->getRawSource(), copy->getLength(), Action::read, copy->getSourceAlign());
    return add(fill->getRawDest(), fill->getLength(), Action::write, fill->getDestAlign());
  }
  if (auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) {
    const llvm::StringRef name = callee_name(*call);
    if (!name.starts_with("__nv_") || result_size(name) == 0) return;
    for (Value* argument : call->args()) {
      if (argument->getType()->isPointerTy())
        add(argument, builder.getInt64(result_size(name)), Action::write, llvm::Align(4));
    }
    return;
  }
  for (const auto& [address, writes] : kernel::accesses_of(instruction)) {
    const uint64_t size = instruction.getDataLayout().getTypeStoreSize(instruction.getAccessType());
    const bool is_update = !llvm::getLoadStorePointerOperand(&instruction);
    add(address, builder.getInt64(size),
        is_update                                ? Action::atomic
        : llvm::isa<llvm::LoadInst>(instruction) ? Action::read
                                                 : Action::write,
        is_update ? llvm::Align(size) : llvm::getLoadStoreAlignment(&instruction));
  }
}

/// A later piece of a struct that is only passed on, which may well be padding.
bool may_be_padding(const llvm::LoadInst& load) {
  if (llvm::any_of(load.users(), llvm::IsaPred<llvm::BinaryOperator, llvm::CmpInst>) &&
      load.getType()->isFloatingPointTy()) {
    return false;
  }
  int reach = 8;
  for (const llvm::Instruction* before = load.getPrevNode(); before && reach-- > 0;
       before = before->getPrevNode()) {
    if (llvm::isa<llvm::LoadInst>(before) && before->getDebugLoc() == load.getDebugLoc())
      return true;
  }
  return false;
}

bool needs_initialised(const Access& access) {
  if (access.site.action == Action::write) return false;
  if (const auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(access.instruction))
    return update->getOperation() != llvm::AtomicRMWInst::Xchg || !update->use_empty();
  const auto* load = llvm::dyn_cast<llvm::LoadInst>(access.instruction);
  if (load && (may_be_padding(*load) || updates_bit_field(*load))) return false;
  // CUB moves whole tiles through shared memory, however few of their items are valid.
  const llvm::DILocation* location = access.instruction->getDebugLoc();
  return access.site.origin == Origin::argument || access.site.origin == Origin::variable ||
         (!is_shared(access.object) && access.object) ||
         (location && !is_library(location->getScope()));
}

/// A look at memory that an atomic operation then updates, as a compare-and-swap loop begins.
bool is_guess(const Access& read, llvm::ArrayRef<const Access*> atomics) {
  return llvm::any_of(atomics, [&](const Access* atomic) {
    const bool swaps = llvm::isa<llvm::AtomicCmpXchgInst>(atomic->instruction);
    const bool same = atomic->address == read.address ||
                      (atomic->object == read.object && (swaps || !is_shared(read.object)));
    return same && llvm::isPotentiallyReachable(read.instruction, atomic->instruction);
  });
}

/// A scan in place often runs over a tail that nothing wrote and nothing will use. So the fault is
/// passed on to the elements that it writes, and reported only if one of those is used.
void find_updates_in_place(std::vector<Access>& accesses) {
  llvm::DenseMap<const Value*, Access*> stores;
  for (Access& access : accesses) {
    if (llvm::isa<llvm::StoreInst>(access.instruction)) stores[access.instruction] = &access;
  }
  for (Access& read : accesses) {
    if (read.site.origin != Origin::shared || !llvm::isa<llvm::LoadInst>(read.instruction))
      continue;
    llvm::SetVector<const Value*> uses(llvm::from_range, read.instruction->users());
    std::vector<Access*> writes;
    bool stays = true;
    for (size_t index = 0; stays && index < uses.size(); ++index) {
      if (Access* write = stores.lookup(uses[index])) {
        stays = write->object == read.object;
        writes.push_back(write);
        continue;
      }
      stays = llvm::isa<llvm::BinaryOperator, llvm::CastInst, llvm::PHINode, llvm::SelectInst,
                        llvm::ExtractValueInst>(uses[index]) ||
              callee_name(*uses[index]).starts_with("llvm.nvvm.shfl");
      uses.insert_range(uses[index]->users());
    }
    if (!stays) continue;
    read.site.is_in_place = true;
    for (Access* write : writes) write->site.is_in_place = true;
  }
}

/// Between two barriers, a shared variable is mostly only read, or only updated atomically.
void clear_uncontested(llvm::Function& kernel, std::vector<Access>& accesses) {
  llvm::SmallVector<llvm::BasicBlock*> starts = {&kernel.getEntryBlock()};
  for (llvm::Instruction* instruction : collect(kernel)) {
    if (is_block_barrier(*instruction))
      starts.push_back(instruction->getParent()->splitBasicBlock(instruction));
  }
  // All dynamic arrays are one.
  const auto key = [](const Access& access) {
    return access.site.origin == Origin::shared ? access.site.object : UINT32_MAX;
  };
  llvm::DenseSet<const Access*> contested;
  for (llvm::BasicBlock* start : starts) {
    llvm::SetVector<llvm::BasicBlock*> blocks;
    blocks.insert(start);
    for (size_t index = 0; index < blocks.size(); ++index) {
      for (llvm::BasicBlock* next : llvm::successors(blocks[index])) {
        if (!is_block_barrier(next->front())) blocks.insert(next);
      }
    }
    auto inside = llvm::make_filter_range(accesses, [&](const Access& access) {
      return blocks.contains(access.instruction->getParent());
    });
    std::set<std::pair<uint32_t, Action>> present;
    for (const Access& access : inside) {
      if (access.site.origin == Origin::shared || access.site.origin == Origin::unknown)
        present.emplace(key(access), access.site.action);
    }
    for (const Access& access : inside) {
      for (const auto& [variable, action] : present) {
        if ((variable == key(access) || variable == UINT32_MAX) &&
            (action == Action::write || action != access.site.action)) {
          contested.insert(&access);
        }
      }
    }
  }
  for (Access& access : accesses) {
    if (access.site.origin == Origin::shared) access.site.may_race &= contested.contains(&access);
  }
}

void find_repetition(llvm::Function& kernel, llvm::ArrayRef<Access> accesses,
                     Description& description) {
  const auto differs = what_differs_between_blocks(kernel);
  for (const llvm::Instruction& instruction : llvm::instructions(kernel)) {
    if (synchronises(instruction) && differs.contains(instruction.getParent())) return;
  }
  if (llvm::any_of(accesses, [](auto& access) { return access.site.origin == Origin::unknown; }))
    return;
  for (SharedVariable& variable : description.shared) variable.repeats = true;
  for (const Access& access : accesses) {
    if (access.site.origin != Origin::shared ||
        !(differs.contains(access.address) || differs.contains(access.size) ||
          differs.contains(access.instruction->getParent()))) {
      continue;
    }
    SharedVariable& variable = description.shared[access.site.object];
    variable.has_other_reads = true;
    variable.repeats &= access.site.action == Action::read && !access.site.may_race &&
                        !access.instruction->isVolatile();
  }
}

class Origins {
 public:
  Origins(llvm::Module& module, Marks& marks)
      : kernel_(kernel::kernel_of(module)),
        parameters_(kernel::find_signature(module).parameters),
        marks_(marks) {
    for (const llvm::GlobalVariable& variable : module.globals()) {
      if (is_shared(&variable)) number_of(variable);
    }
  }

  void find(Access& access) {
    Site& site = access.site;
    if (!access.object) return;
    if (const auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(access.object)) {
      site.name = marks_.name(variable->getName());
      site.origin = is_shared(variable) ? Origin::shared : Origin::variable;
      if (is_shared(variable)) site.object = number_of(*variable);
      return;
    }
    // A pointer that is an argument, or a member of one.
    llvm::APInt offset(64, 0);
    const auto* member = llvm::dyn_cast<llvm::LoadInst>(access.object);
    const auto* argument = llvm::dyn_cast<llvm::Argument>(
        member ? member->getPointerOperand()->stripAndAccumulateConstantOffsets(
                     kernel_.getDataLayout(), offset, true)
               : access.object);
    if (argument && argument->getParent() == &kernel_ &&
        argument->hasByValAttr() == (member != nullptr)) {
      site.origin = Origin::argument;
      site.object = parameters_[argument->getArgNo()].offset + offset.getZExtValue();
    }
  }

 private:
  uint32_t number_of(const llvm::GlobalVariable& variable) {
    std::vector<SharedVariable>& shared = marks_.description.shared;
    const uint16_t name = marks_.name(variable.getName());
    for (const auto& [index, known] : llvm::enumerate(shared)) {
      if (known.name == name || (known.is_dynamic && variable.isDeclaration())) return index;
    }
    shared.push_back(
        {.name = name,
         .size = uint32_t(variable.getDataLayout().getTypeAllocSize(variable.getValueType())),
         .is_dynamic = variable.isDeclaration()});
    return shared.size() - 1;
  }

  const llvm::Function& kernel_;
  const std::vector<kernel::Parameter> parameters_;
  Marks& marks_;
};

void mark(const Access& access, Marks& marks) {
  llvm::IRBuilder<> builder(access.instruction);
  const uint32_t site = marks.add(access.site, *access.instruction);
  const uint32_t size = access.site.size;
  Value* address = builder.CreateAddrSpaceCast(access.address, builder.getPtrTy());
  auto* store = llvm::dyn_cast<llvm::StoreInst>(access.instruction);
  const bool is_calm =
      !access.site.may_race ||
      (access.site.origin == Origin::shared ? marks.description.shared[access.site.object].repeats
                                            : access.site.action == Action::read);
  const llvm::StringRef marker = is_calm && site < most_windows ? hook::calm_access : hook::access;
  llvm::CallInst* call = nullptr;
  if (store && llvm::is_contained({1U, 2U, 4U, 8U}, size) &&
      !store->getAccessType()->isAggregateType() && !store->getAccessType()->isIntegerTy(1)) {
    // Threads that write the same value do not race, so the hook must see it.
    Value* bits =
        builder.CreateBitOrPointerCast(store->getValueOperand(), builder.getIntNTy(8 * size));
    call = marks.call(store, marker + "." + llvm::Twine(size), site,
                      {address, builder.CreateFreeze(bits)});
  } else if (size > 0 && size <= widest_access && access.site.action != Action::write) {
    call = marks.call(access.instruction, marker, site, address);
  } else {
    auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(access.instruction);
    Value* source = copy ? builder.CreateAddrSpaceCast(copy->getRawSource(), builder.getPtrTy())
                         : llvm::Constant::getNullValue(builder.getPtrTy());
    call = marks.call(access.instruction, hook::range, site, {address, access.size, source});
  }
  if (access.site.action == Action::read) call->addParamAttr(3, llvm::Attribute::ReadOnly);
}

}  // namespace

void mark_accesses(llvm::Module& module, Marks& marks) {
  for (llvm::MemTransferInst* copy : collect<llvm::MemTransferInst>(module)) split_copy(copy);
  run_passes(module, "function(sroa,adce)");
  std::vector<Access> accesses;
  for (llvm::Instruction* instruction : collect(module)) find_accesses(*instruction, accesses);
  std::erase_if(accesses, [&](const Access& access) {
    return access.object && check_local_bounds(*access.instruction, access.address, access.size,
                                               access.object, access.site.action, marks);
  });

  Origins origins(module, marks);
  std::vector<const Access*> atomics;
  for (const Access& access : accesses) {
    if (access.site.action == Action::atomic) atomics.push_back(&access);
  }
  for (Access& access : accesses) {
    origins.find(access);
    access.site.needs_initialised = needs_initialised(access);
    const llvm::Instruction& instruction = *access.instruction;
    access.site.may_race = access.site.action == Action::atomic ||
                           (!instruction.isVolatile() && !instruction.isAtomic() &&
                            (access.site.action == Action::write || !is_guess(access, atomics)));
  }
  find_updates_in_place(accesses);
  const auto has_body = [](const llvm::Function& function) { return !function.isDeclaration(); };
  if (llvm::count_if(module, has_body) == 1) {
    clear_uncontested(kernel::kernel_of(module), accesses);
    find_repetition(kernel::kernel_of(module), accesses, marks.description);
  }
  for (const Access& access : accesses) mark(access, marks);
}

}  // namespace cuvee::cpu::check
