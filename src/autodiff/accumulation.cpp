#include "autodiff/accumulation.hpp"

#include <llvm/Analysis/ValueTracking.h>

#include "autodiff/shuffles.hpp"

namespace cuvee::autodiff {
namespace {

constexpr int deepest_address = 16;

/// The one part of an address that differs between lanes, which is often half as wide.
Value* key_of(Value* address, const Variation& variation) {
  for (Value* key = address;;) {
    auto* step = llvm::dyn_cast<llvm::Instruction>(key);
    if (!step || !llvm::isa<llvm::GetElementPtrInst, llvm::CastInst, llvm::BinaryOperator>(step) ||
        key->getType()->isIntegerTy(32))
      return key;
    const auto varies = [&](const Value* part) { return variation.lanes_sharing(part) < 32; };
    if (llvm::count_if(step->operand_values(), varies) != 1) return key;
    key = *llvm::find_if(step->operand_values(), varies);
  }
}

}  // namespace

void Accumulation::note_atomic(const llvm::Instruction& access, const std::string& why) {
  ++atomics_;
  report_.note(access.getDebugLoc(), "atomic: " + why);
}

bool Accumulation::is_known_throughout(const llvm::Instruction& instruction,
                                       const llvm::Loop* level) const {
  return level ? !level->contains(&instruction)
               : llvm::isa<llvm::AllocaInst>(instruction) ||
                     instruction.getParent() == analysis_.structure.nodes().front().block;
}

/// Whether every lane can work out a value at the end of an iteration, whichever way it went.
bool Accumulation::can_compute_anywhere(const Value* original, const llvm::Loop* level,
                                        int depth) const {
  const auto* instruction = llvm::dyn_cast<llvm::Instruction>(original);
  if (!instruction || is_known_throughout(*instruction, level)) return true;
  if (const auto* phi = llvm::dyn_cast<llvm::PHINode>(original))
    return level && find_induction(*phi, *level);
  return depth < deepest_address && !instruction->mayReadOrWriteMemory() &&
         llvm::isSafeToSpeculativelyExecute(instruction) &&
         llvm::all_of(
             instruction->operand_values(),
             [&](const Value* operand) { return can_compute_anywhere(operand, level, depth + 1); });
}

Value* Accumulation::compute_here(Value* original, const llvm::Loop* level) {
  const auto* instruction = llvm::dyn_cast<llvm::Instruction>(original);
  if (!instruction || llvm::isa<llvm::PHINode>(original) ||
      is_known_throughout(*instruction, level)) {
    return replay_.value(original);
  }
  llvm::Instruction* copy = instruction->clone();
  copy->dropPoisonGeneratingAnnotations();
  for (llvm::Use& operand : copy->operands()) operand.set(compute_here(operand, level));
  return builder_.Insert(copy);
}

void Accumulation::wait(const llvm::Loop* level, Waiting waiting, Value* amount) {
  waiting.amount =
      Variable(builder_, amount->getType(), llvm::Constant::getNullValue(amount->getType()));
  waiting.amount.set(builder_, amount);
  waiting_[level].push_back(waiting);
}

void Accumulation::deposit(const llvm::Argument& scalar, Value* amount) {
  ++atomics_;
  report_.summarise(
      std::format("Parameter {} is summed over each block, which then adds it atomically.",
                  scalar.getArgNo() + 1));
  wait(
      nullptr,
      {.address = analysis_.twin(scalar.getArgNo()), .stored = scalar.getType(), .is_global = true},
      amount);
}

void Accumulation::deposit_now(llvm::LoadInst& load, const Deposit& deposit) {
  const Variation& variation = analysis_.variation;
  const Value* address = load.getPointerOperand();
  const Objects objects = analysis_.memory.accessed_by(load);
  const size_t object = objects.find_first();
  if (order_.is_exclusive(load)) return add_plainly(builder_, deposit);
  if (object < analysis_.roots.size() && plan_.roots[object].privatised != Real::none) {
    report_.note(load.getDebugLoc(), "no atomic: each worker thread adds to a copy of the shadow");
    return add_atomically(builder_, deposit, true);
  }
  if (analysis_.request.for_gpu && variation.lanes_sharing(address) > 1) {
    note_atomic(load, "the lanes of a warp read the same element; they add up their amounts first");
    return add_across_lanes(builder_, deposit, variation.lanes_sharing(address));
  }
  const bool from_data = variation.comes_from_data(address);
  note_atomic(load, from_data
                        ? "the address depends on data, so other threads may read the same element"
                        : "other threads may read the same element");
  // All lanes have their own local memory at the same addresses.
  const bool may_be_local = llvm::any_of(objects.set_bits(), [&](size_t index) {
    return analysis_.memory.objects()[index].kind == Object::Kind::local;
  });
  if (from_data && analysis_.request.for_gpu && !load.isVolatile() && !may_be_local) {
    if (shadows_.of(load).exists) return add_across_neighbours(builder_, deposit.address, deposit);
    return scattered_.emplace_back(load.getPointerOperand(), deposit), void();
  }
  add_atomically(builder_, deposit, !analysis_.is_global(load));
}

void Accumulation::deposit(llvm::LoadInst& load, Value* amount) {
  const Shadows::Place place = shadows_.of(load);
  const llvm::Loop* level = analysis_.loop_of(load);
  const Value* address = load.getPointerOperand();
  const bool is_changing = llvm::any_of(analysis_.writes, [&](const auto* write) {
    return analysis_.may_share_object(load, *write);
  });
  const bool by_block = !level && !is_changing && analysis_.is_global(load) &&
                        analysis_.variation.is_block_uniform(address);
  const unsigned lanes = analysis_.variation.lanes_sharing(address);
  // The CPU's vectoriser sums across lanes by itself.
  const bool shares = by_block || (analysis_.request.for_gpu && lanes > 1);
  if (shares && !place.exists && !load.isVolatile() && !order_.is_exclusive(load) &&
      can_compute_anywhere(place.address, level)) {
    note_atomic(
        load, by_block
                  ? "all threads of a block read the same element; they add up their amounts first"
                  : "the lanes of a warp read the same element; they add up their amounts first");
    return wait(level,
                {place.address,
                 {},
                 load.getType(),
                 by_block ? 0 : lanes,
                 is_changing,
                 analysis_.is_global(load)},
                amount);
  }
  const auto emit = [&] {
    deposit_now(load, {replay_.value(place.address), amount, load.getType()});
  };
  place.exists ? emit_if(builder_, replay_.value(place.exists), emit) : emit();
}

/// A GPU is many times slower over a store to a place whose load is still under way.
Value* Accumulation::zero_after(Value* loaded) {
  llvm::Type* bits = builder_.getIntNTy(loaded->getType()->getPrimitiveSizeInBits());
  return builder_.CreateBitCast(
      builder_.CreateAnd(builder_.CreateBitCast(loaded, bits),
                         analysis_.load_extra(builder_, extra::zero, bits)),
      loaded->getType());
}

Value* Accumulation::withdraw(llvm::Instruction& write) {
  const Shadows::Place place = shadows_.of(write);
  llvm::Type* type = write.getAccessType();
  Value* zero = llvm::Constant::getNullValue(type);
  const Variable adjoint(builder_, zero);
  const auto emit = [&] {
    Value* address = replay_.value(place.address);
    if (type->isIntegerTy())
      return void(builder_.CreateAlignedStore(zero, address, llvm::Align(1)));
    const bool overwrites = llvm::isa<llvm::StoreInst>(write);
    if (overwrites && !order_.is_exclusive(write)) {
      note_atomic(
          write,
          "other threads may write the same element, and only one of them must take its adjoint");
      auto* taken = builder_.CreateAtomicRMW(
          llvm::AtomicRMWInst::Xchg, address, zero, {}, llvm::AtomicOrdering::Monotonic,
          builder_.getContext().getOrInsertSyncScopeID(analysis_.is_global(write) ? "device"
                                                                                  : "block"));
      taken->setVolatile(write.isVolatile());
      return adjoint.set(builder_, taken);
    }
    Value* taken = builder_.CreateLoad(type, address);
    adjoint.set(builder_, taken);
    if (overwrites)
      builder_.CreateStore(
          analysis_.request.for_gpu && analysis_.is_global(write) ? zero_after(taken) : zero,
          address);
  };
  place.exists ? emit_if(builder_, replay_.value(place.exists), emit) : emit();
  if (type->isIntegerTy()) return nullptr;
  return builder_.CreateFPCast(adjoint.get(builder_), derivative_type(type));
}

void Accumulation::make(const llvm::Loop* level, const std::vector<Waiting>& due,
                        unsigned spacing) {
  const bool block_is_whole = !order_.has_early_exits() && !order_.has_stragglers();
  llvm::MapVector<std::tuple<unsigned, llvm::Type*, unsigned>, std::vector<Deposit>> groups;
  for (const Waiting& waiting : due) {
    Value* address =
        builder_.CreateAddrSpaceCast(compute_here(waiting.address, level), builder_.getPtrTy());
    const unsigned lanes = waiting.lanes == 0 && !block_is_whole ? 32 : waiting.lanes;
    // A block's totals are kept in the amounts' type, whatever the shadows' is.
    llvm::Type* type = lanes == 0 ? derivative_type(waiting.stored) : waiting.stored;
    groups[{lanes, type, waiting.is_global}].push_back(
        {address, waiting.amount.get(builder_), waiting.stored});
    waiting.amount.clear(builder_);
  }
  for (const auto& [kind, deposits] : groups) {
    const unsigned lanes = std::get<0>(kind);
    lanes == 0     ? add_across_block(builder_, deposits, analysis_.request.facts.block,
                                      analysis_.request.for_gpu)
    : spacing != 0 ? add_across_whole_warp(builder_, deposits, lanes, spacing)
                   : add_across_lanes(builder_, deposits, lanes);
  }
}

void Accumulation::settle_scattered() {
  while (!scattered_.empty()) {
    Value* lead = scattered_.front().first;
    std::multimap<int64_t, Deposit> record;
    std::erase_if(scattered_, [&](const auto& entry) {
      const std::optional<int64_t> distance = analysis_.addresses.distance(lead, entry.first);
      if (distance) record.emplace(*distance, entry.second);
      return distance.has_value();
    });
    // From one base, so that the device can see which of them are next to each other.
    const auto& [start, lowest] = *record.begin();
    std::vector<Deposit> deposits;
    for (const auto& [distance, deposit] : record) {
      deposits.push_back(
          {builder_.CreatePtrAdd(lowest.address, builder_.getInt64(distance - start)),
           deposit.amount, deposit.stored});
    }
    add_across_neighbours(builder_, replay_.value(key_of(lead, analysis_.variation)), deposits);
  }
}

unsigned Accumulation::best_batch(const llvm::Loop& level) {
  const size_t amounts = waiting_[&level].size();
  unsigned batch = amounts == 0 || amounts > 16 ? 1 : amounts <= 4 ? 8 : amounts <= 10 ? 4 : 2;
  for (const Waiting& waiting : waiting_[&level]) batch = std::min(batch, waiting.lanes);
  return batch;
}

void Accumulation::settle_batch(const llvm::Loop& level, unsigned batch,
                                const std::function<void(Value*)>& enter) {
  std::vector<Waiting> due = std::exchange(waiting_[&level], {});
  std::vector<Value*> amounts;
  for (const Waiting& waiting : due) {
    amounts.push_back(waiting.amount.get(builder_));
    waiting.amount.clear(builder_);
  }
  due.resize(due.size() / batch);
  // Where each item touches few threads, most warps have nothing for it.
  emit_if(builder_, has_anything_to_add(builder_, amounts), [&] {
    for (const auto& [index, waiting] : llvm::enumerate(due)) {
      llvm::SmallVector<Value*, 8> own;
      for (size_t place = index; place < amounts.size(); place += due.size())
        own.push_back(amounts[place]);
      waiting.amount.set(builder_, deal_out(builder_, own));
    }
    enter(builder_.CreateAnd(lane_number(builder_), batch - 1));
    make(&level, due, batch);
  });
}

void Accumulation::settle(const llvm::Loop* level) {
  make(level, std::exchange(waiting_[level], {}));
}

void Accumulation::settle_changing(const llvm::Loop* level) {
  settle_scattered();
  std::vector<Waiting> due;
  llvm::copy_if(waiting_[level], std::back_inserter(due), std::mem_fn(&Waiting::is_changing));
  std::erase_if(waiting_[level], std::mem_fn(&Waiting::is_changing));
  make(level, due);
}

}  // namespace cuvee::autodiff
