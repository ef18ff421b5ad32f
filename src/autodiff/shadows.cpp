// An address is mirrored step by step from the start of its object. Where the object is not known
// for certain, the distance from memory to its shadow travels beside the pointer instead, and is
// zero for memory that has none.
//
// Shadows of shared memory follow the user's dynamic part: first the static ones, then that part's.
#include "autodiff/shadows.hpp"

#include <llvm/IR/IntrinsicsNVPTX.h>

#include "autodiff/emit.hpp"
#include "kernel/address_space.hpp"

namespace cuvee::autodiff {
namespace {

llvm::IRBuilder<> at_start(llvm::Function& kernel) {
  return {&kernel.getEntryBlock(), kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca()};
}

Value* as_number(llvm::IRBuilder<>& builder, Value* pointer) {
  if (pointer->getType()->isPointerTy())
    pointer = builder.CreateAddrSpaceCast(pointer, builder.getPtrTy());
  return builder.CreateZExtOrTrunc(pointer->getType()->isPointerTy()
                                       ? builder.CreatePtrToInt(pointer, builder.getInt64Ty())
                                       : pointer,
                                   builder.getInt64Ty());
}

Value* users_shared_bytes(llvm::IRBuilder<>& builder, const Analysis& analysis) {
  Value* bytes = analysis.load_extra(builder, extra::shared_bytes, builder.getInt32Ty());
  return builder.CreateAnd(builder.CreateAdd(bytes, builder.getInt32(shared_alignment - 1)),
                           ~(shared_alignment - 1));
}

Value* shadows_in_shared_memory(llvm::IRBuilder<>& builder, const Analysis& analysis) {
  llvm::Module& module = *analysis.kernel.getParent();
  auto* type = llvm::ArrayType::get(builder.getInt8Ty(), 0);
  llvm::GlobalVariable* dynamic = module.getOrInsertGlobal("cuvee_shadows", type, [&] {
    return new llvm::GlobalVariable(module, type, false, llvm::GlobalValue::ExternalLinkage,
                                    nullptr, "cuvee_shadows", nullptr,
                                    llvm::GlobalValue::NotThreadLocal, kernel::shared_space);
  });
  dynamic->setAlignment(llvm::Align(16));
  return builder.CreatePtrAdd(
      builder.CreateAddrSpaceCast(dynamic, builder.getPtrTy()),
      builder.CreateZExt(users_shared_bytes(builder, analysis), builder.getInt64Ty()));
}

/// The distance to the shadow of the table's row that an address is in, or zero.
llvm::Function& table_lookup(llvm::Module& module) {
  if (llvm::Function* known = module.getFunction("cuvee.look_up")) return *known;
  llvm::IRBuilder<> builder(module.getContext());
  llvm::Type* word = builder.getInt64Ty();
  auto* function =
      llvm::Function::Create(llvm::FunctionType::get(word, {builder.getPtrTy(), word, word}, false),
                             llvm::GlobalValue::InternalLinkage, "cuvee.look_up", module);
  function->setDoesNotAccessMemory();  // The table never changes during a launch.
  function->setWillReturn();
  function->setDoesNotThrow();
  builder.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", function));
  const Variable found(builder, builder.getInt64(0));
  emit_loop(
      builder, builder.getInt64(0), function->getArg(1), builder.getInt64(1), [&](Value* row) {
        const auto cell = [&](unsigned column) {
          return builder.CreateLoad(
              word, builder.CreateGEP(llvm::ArrayType::get(word, 3), function->getArg(0),
                                      {row, builder.getInt64(column)}));
        };
        Value* inside = builder.CreateAnd(builder.CreateICmpUGE(function->getArg(2), cell(0)),
                                          builder.CreateICmpULT(function->getArg(2), cell(1)));
        found.set(builder, builder.CreateSelect(inside, cell(2), found.get(builder)));
      });
  builder.CreateRet(found.get(builder));
  return *function;
}

}  // namespace

Shadows::Shadows(Analysis& analysis, const Activity& activity, Plan& plan)
    : analysis_(analysis),
      activity_(activity),
      plan_(plan),
      holding_pointers_(analysis.memory.none()) {
  const Memory& memory = analysis.memory;
  for (const Object& object : memory.objects()) {
    if (object.kind == Object::Kind::shared &&
        !llvm::cast<llvm::GlobalVariable>(object.base)->isDeclaration()) {
      shadow_of_object(
          memory.started_by(object.base));  // Before the dynamic part's, which goes last.
    }
  }
  for (llvm::Instruction* access :
       llvm::concat<llvm::Instruction*>(analysis.reads, analysis.writes)) {
    if (!activity.needs_shadow(*access) || places_.contains(access)) continue;
    Value* address = address_of_access(*access);
    Place place = {mirror(address, *access)};
    const Objects objects = memory.accessed_by(*access);
    if (objects[memory.indirect()] ||
        !llvm::all_of(objects.set_bits(), [&](size_t object) { return has_twin(object); })) {
      llvm::IRBuilder<> builder(access);
      place.exists =
          builder.CreateICmpNE(as_number(builder, place.address), as_number(builder, address));
    }
    places_[access] = place;
  }
  keep_stored_pointers();
}

bool Shadows::has_twin(size_t object) const {
  const Object& memory = analysis_.memory.objects()[object];
  if (memory.kind == Object::Kind::argument)
    return analysis_.request.paired[llvm::cast<llvm::Argument>(memory.base)->getArgNo()] != '0';
  if (memory.is_global()) return analysis_.is_shadowed(object);
  return memory.kind != Object::Kind::constant &&
         (activity_.has_shadow(object) || holding_pointers_[object]);
}

Value* Shadows::shared_shadow(llvm::IRBuilder<>& builder, llvm::GlobalVariable& variable) {
  const uint64_t offset = plan_.more_shared_bytes;
  plan_.more_shared_bytes +=
      llvm::alignTo(variable.getDataLayout().getTypeAllocSize(variable.getValueType()), 16);
  plan_.doubles_shared |= variable.isDeclaration();
  return builder.CreatePtrAdd(shadows_in_shared_memory(builder, analysis_),
                              builder.getInt64(offset));
}

Value* Shadows::shadow_of_object(size_t index) {
  if (!has_twin(index)) return nullptr;
  Value*& shadow = objects_[index];
  if (shadow) return shadow;
  const Object& object = analysis_.memory.objects()[index];
  llvm::IRBuilder<> builder = at_start(analysis_.kernel);
  if (object.kind == Object::Kind::argument)
    return shadow = analysis_.twin(llvm::cast<llvm::Argument>(object.base)->getArgNo());
  if (object.kind == Object::Kind::shared)
    return shadow = shared_shadow(builder, *llvm::cast<llvm::GlobalVariable>(object.base));
  if (object.kind == Object::Kind::local) {
    return shadow = locals_.emplace_back(builder.Insert(
               llvm::cast<llvm::AllocaInst>(llvm::cast<llvm::AllocaInst>(object.base)->clone())));
  }
  shadow = analysis_.load_root_extra(builder, index, extra::root_shadow,
                                     builder.getPtrTy(kernel::global_space));
  if (analysis_.request.roots[index].is_aligned) {
    llvm::cast<llvm::LoadInst>(shadow)->setMetadata(
        llvm::LLVMContext::MD_align,
        llvm::MDNode::get(builder.getContext(),
                          llvm::ConstantAsMetadata::get(builder.getInt64(16))));
  }
  if (plan_.roots[index].privatised != Real::none) {
    Value* worker =
        builder.CreateZExt(builder.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_smid, {}),
                           builder.getInt64Ty());
    Value* stride =
        analysis_.load_root_extra(builder, index, extra::root_copy_stride, builder.getInt64Ty());
    Value* copy = builder.CreatePtrAdd(
        analysis_.load_root_extra(builder, index, extra::root_copies, shadow->getType()),
        builder.CreateMul(builder.CreateSub(worker, builder.getInt64(1)), stride));
    shadow = builder.CreateSelect(builder.CreateIsNull(worker), shadow, copy);
  }
  return shadow = builder.CreateAddrSpaceCast(shadow, builder.getPtrTy());
}

Value* Shadows::start_of(size_t object) {
  if (Value* base = analysis_.memory.objects()[object].base) return base;
  const Root& root = analysis_.roots[object];
  llvm::IRBuilder<> builder = at_start(analysis_.kernel);
  return builder.CreateLoad(
      builder.getPtrTy(),
      builder.CreatePtrAdd(analysis_.kernel.getArg(root.parameter), builder.getInt64(root.offset)));
}

Value* Shadows::mirror(Value* pointer, llvm::Instruction& user) {
  const Memory& memory = analysis_.memory;
  llvm::IRBuilder<> builder(&user);
  if (auto* step = llvm::dyn_cast<llvm::GEPOperator>(pointer)) {
    return builder.CreateGEP(step->getSourceElementType(), mirror(step->getPointerOperand(), user),
                             llvm::to_vector_of<Value*>(step->indices()));
  }
  if (auto* cast = llvm::dyn_cast<llvm::AddrSpaceCastOperator>(pointer))
    return mirror(cast->getPointerOperand(), user);
  const Objects objects = memory.targets(pointer);
  const size_t first = objects.find_first();
  if (objects.count() == 1 && first != memory.indirect() && has_twin(first)) {
    if (memory.started_by(pointer) >= 0) return shadow_of_object(first);
    Value* offset =
        builder.CreateSub(as_number(builder, pointer), as_number(builder, start_of(first)));
    return builder.CreatePtrAdd(shadow_of_object(first), offset);
  }
  // Through an integer, since it is in another object.
  return builder.CreateIntToPtr(
      builder.CreateAdd(as_number(builder, pointer), distance(pointer, user)), builder.getPtrTy());
}

Value* Shadows::distance(Value* pointer, llvm::Instruction& user) {
  const Memory& memory = analysis_.memory;
  const Objects objects = memory.targets(pointer);
  llvm::IRBuilder<> builder(&user);
  if (llvm::none_of(objects.set_bits(), [&](size_t object) { return has_twin(object); }))
    return builder.getInt64(0);
  if (const size_t only = objects.find_first(); objects.count() == 1 && only != memory.indirect()) {
    return builder.CreateSub(as_number(builder, shadow_of_object(only)),
                             as_number(builder, start_of(only)));
  }
  if (Value* known = distances_.lookup(pointer)) return known;
  auto& source = *llvm::cast<llvm::Instruction>(pointer);
  builder.SetInsertPoint(&source);
  Value* result = nullptr;
  if (auto* phi = llvm::dyn_cast<llvm::PHINode>(pointer)) {
    llvm::PHINode* twin = builder.CreatePHI(builder.getInt64Ty(), phi->getNumIncomingValues());
    result = distances_[pointer] = twin;
    for (const auto& [value, block] : llvm::zip(phi->incoming_values(), phi->blocks())) {
      twin->addIncoming(distance(value, *block->getTerminator()), block);
    }
  } else if (auto* load = llvm::dyn_cast<llvm::LoadInst>(pointer)) {
    result = distance_of_loaded(*load);
  } else if (llvm::isa<llvm::SelectInst>(pointer)) {
    result = builder.CreateSelect(source.getOperand(0), distance(source.getOperand(1), source),
                                  distance(source.getOperand(2), source));
  } else {
    const auto* carrier = llvm::find_if(source.operands(), [&](const Value* operand) {
      return memory.targets(operand) == objects;
    });
    if (carrier == source.op_end()) refuse(source, "cannot tell which memory this address is in");
    result = distance(*carrier, source);
  }
  return distances_[pointer] = result;
}

/// Where a pointer is in memory, its shadow is at the same place in that memory's twin.
Value* Shadows::distance_of_loaded(llvm::LoadInst& load) {
  const Memory& memory = analysis_.memory;
  llvm::Instruction& after = *load.getNextNode();
  llvm::IRBuilder<> builder(&after);
  if (analysis_.request.has_table &&
      memory.all_are(memory.targets(&load), Object::Kind::indirect)) {
    return builder.CreateCall(
        &table_lookup(*load.getModule()),
        {analysis_.load_extra(builder, extra::table, builder.getPtrTy()),
         analysis_.load_extra(builder, extra::table_rows, builder.getInt64Ty()),
         as_number(builder, &load)});
  }
  const Objects holders = memory.accessed_by(load);
  for (const size_t holder : holders.set_bits()) {
    const Object::Kind kind = memory.objects()[holder].kind;
    if (kind == Object::Kind::local) holding_pointers_.set(holder);
    if (kind == Object::Kind::shared)
      refuse(load,
             "a pointer kept in shared memory cannot be followed; keep an index there instead");
  }
  if (analysis_.request.has_table && analysis_.is_global(load)) {
    refuse(
        load,
        "a kernel that stores pointers in global memory and follows them cannot be differentiated");
  }
  llvm::LoadInst* twin =
      builder.CreateLoad(builder.getInt64Ty(), mirror(load.getPointerOperand(), after));
  if (holders.anyCommon(holding_pointers_)) bookkeeping_.insert(twin);
  return builder.CreateSelect(builder.CreateIsNull(twin), twin,
                              builder.CreateSub(twin, as_number(builder, &load)));
}

void Shadows::keep_stored_pointers() {
  llvm::DenseSet<const llvm::Instruction*> done;
  for (size_t before = ~size_t{0}; std::exchange(before, done.size()) != done.size();) {
    for (llvm::Instruction* write : analysis_.writes) {
      Value* pointer = written_value(*write);
      const bool is_address =
          pointer->getType()->isPointerTy() || analysis_.memory.targets(pointer).any();
      if (!is_address || !analysis_.memory.accessed_by(*write).anyCommon(holding_pointers_) ||
          !done.insert(write).second)
        continue;
      if (size_of_access(*write) != sizeof(void*))
        refuse(*write, "cannot follow a pointer that is copied as part of something larger");
      llvm::IRBuilder<> builder(write);
      Value* shadow = builder.CreateAdd(as_number(builder, pointer), distance(pointer, *write));
      bookkeeping_.insert(builder.CreateStore(shadow, mirror(address_of_access(*write), *write)));
    }
  }
}

void Shadows::clear(llvm::IRBuilder<>& builder) const {
  for (llvm::AllocaInst* local : locals_) {
    builder.CreateMemSet(local, builder.getInt8(0),
                         *local->getAllocationSize(local->getDataLayout()), local->getAlign());
  }
  if (plan_.more_shared_bytes == 0 && !plan_.doubles_shared) return;
  const kernel::Facts& facts = analysis_.request.facts;
  Value* bytes = builder.getInt32(plan_.more_shared_bytes);
  if (plan_.doubles_shared)
    bytes = builder.CreateAdd(bytes, users_shared_bytes(builder, analysis_));
  Value* start = shadows_in_shared_memory(builder, analysis_);
  emit_loop(builder, thread_in_block(builder, facts.block), builder.CreateLShr(bytes, 2),
            builder.getInt32(facts.thread_count()), [&](Value* word) {
              builder.CreateStore(builder.getInt32(0),
                                  builder.CreateGEP(builder.getInt32Ty(), start, word));
            });
  emit_barrier(builder);
}

}  // namespace cuvee::autodiff
