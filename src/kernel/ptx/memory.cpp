// PTX's loads, stores, atomics and address conversions.
#include "kernel/address_space.hpp"
#include "kernel/ptx/instruction.hpp"

namespace cuvee::kernel::ptx {
namespace {

using llvm::AtomicOrdering;

Value* to_generic(llvm::IRBuilder<>& builder, Value* number, bool shared) {
  Value* pointer = builder.CreateIntToPtr(number, builder.getPtrTy(shared ? shared_space : 0));
  return builder.CreateAddrSpaceCast(pointer, builder.getPtrTy());
}

AtomicOrdering ordering(Instruction& in) {
  in.ignore({"cta", "cluster", "gpu", "sys", "weak", "mmio", "L1::", "L2::", "v2", "v4", "v8"});
  in.which({"ca", "cg", "cs", "lu", "wb", "wt", "nc"});
  if (in.has("acquire")) return AtomicOrdering::Acquire;
  if (in.has("release")) return AtomicOrdering::Release;
  if (in.has("acq_rel")) return AtomicOrdering::AcquireRelease;
  return in.has("relaxed") ? AtomicOrdering::Monotonic : AtomicOrdering::NotAtomic;
}

/// A vector of up to 8 bytes is one access, as on a GPU, where code relies on that.
unsigned elements_per_access(Instruction& in, size_t count) {
  const bool shared_between_threads =
      in.has("volatile") || ordering(in) != AtomicOrdering::NotAtomic;
  return shared_between_threads && count * in.type().bits() <= 64 ? count : 1;
}

template <class Access>
void describe(Instruction& in, Access* access) {
  access->setAtomic(ordering(in));
  access->setVolatile(!in.which({"volatile", "cv"}).empty());
}

void load(Instruction& in) {
  llvm::IRBuilder<>& builder = in.builder;
  Value* pointer = address(in, 1, in_shared_space(in));
  const llvm::ArrayRef<Operand> targets = in.parts(0);
  const unsigned together = elements_per_access(in, targets.size());
  const unsigned bits = in.type().bits();
  llvm::Type* type = together == 1 ? in.type().element : builder.getIntNTy(together * bits);
  llvm::LoadInst* whole = nullptr;
  for (unsigned index = 0; index < targets.size(); ++index) {
    if (index % together == 0) {
      whole = builder.CreateLoad(type, builder.CreateConstGEP1_32(type, pointer, index));
      describe(in, whole);
    }
    Value* value = whole;
    if (together > 1) {
      value = builder.CreateTrunc(builder.CreateLShr(whole, uint64_t{index} * bits),
                                  builder.getIntNTy(bits));
    }
    in.write(targets[index], value, in.type().is_signed);
  }
}

void store(Instruction& in) {
  llvm::IRBuilder<>& builder = in.builder;
  Value* pointer = address(in, 0, in_shared_space(in));
  const llvm::ArrayRef<Operand> sources = in.parts(1);
  if (const unsigned together = elements_per_access(in, sources.size()); together > 1) {
    Value* whole = in.read(1, builder.getIntNTy(together * in.type().bits()));
    return describe(in, builder.CreateStore(whole, pointer));
  }
  llvm::Type* type = in.type().element;
  for (const auto& [index, source] : llvm::enumerate(sources)) {
    describe(in, builder.CreateStore(in.read(source, type),
                                     builder.CreateConstGEP1_32(type, pointer, index)));
  }
}

llvm::AtomicRMWInst::BinOp atomic_operation(Instruction& in) {
  using Update = llvm::AtomicRMWInst;
  const bool is_float = in.type().is_float();
  const bool is_signed = in.type().is_signed;
  if (in.has("add")) return is_float ? Update::FAdd : Update::Add;
  if (in.has("min")) return is_float ? Update::FMin : is_signed ? Update::Min : Update::UMin;
  if (in.has("max")) return is_float ? Update::FMax : is_signed ? Update::Max : Update::UMax;
  if (in.has("and")) return Update::And;
  if (in.has("or")) return Update::Or;
  if (in.has("xor")) return Update::Xor;
  if (in.has("inc")) return Update::UIncWrap;
  if (in.has("dec")) return Update::UDecWrap;
  if (in.has("exch")) return Update::Xchg;
  in.reject();
}

void atomic(Instruction& in) {
  llvm::IRBuilder<>& builder = in.builder;
  in.has("noftz");
  const size_t first = in.opcode() == "atom" ? 1 : 0;
  Value* pointer = address(in, first, in_shared_space(in));
  const AtomicOrdering asked = ordering(in);
  const AtomicOrdering order =
      asked == AtomicOrdering::NotAtomic ? AtomicOrdering::Monotonic : asked;
  if (in.has("cas")) {
    Value* swap =
        builder.CreateAtomicCmpXchg(pointer, in.read(2), in.read(3), {}, order,
                                    llvm::AtomicCmpXchgInst::getStrongestFailureOrdering(order));
    return in.finish(builder.CreateExtractValue(swap, 0));
  }
  // Each element of a vector or pair is updated by itself.
  const Type& type = in.type();
  llvm::Type* pair = llvm::FixedVectorType::get(type.element, type.count);
  for (const auto& [index, source] : llvm::enumerate(in.parts(first + 1))) {
    Value* old = llvm::PoisonValue::get(pair);
    for (unsigned half = 0; half < type.count; ++half) {
      Value* value = type.count == 1 ? in.read(source, type.element)
                                     : builder.CreateExtractElement(in.read(source, pair), half);
      Value* element = builder.CreateConstGEP1_32(type.element, pointer, index * type.count + half);
      Value* part = builder.CreateAtomicRMW(atomic_operation(in), element, value, {}, order);
      old = type.count == 1 ? part : builder.CreateInsertElement(old, part, half);
    }
    if (first == 1 && index < in.parts(0).size()) in.write(in.parts(0)[index], old);
  }
}

void convert_address(Instruction& in) {
  llvm::IRBuilder<>& builder = in.builder;
  const bool shared = in_shared_space(in);
  Value* pointer = to_generic(builder, in.read(1), shared && !in.has("to"));
  if (in.has("to") && shared) {
    pointer = builder.CreateAddrSpaceCast(pointer, builder.getPtrTy(shared_space));
  }
  in.finish(builder.CreatePtrToInt(pointer, in.type().element));
}

void test_space(Instruction& in) {
  Value* pointer = to_generic(in.builder, in.read(1, in.builder.getInt64Ty()), false);
  in.finish(in.call_nvvm("isspacep." + in.which({"global", "shared", "const", "local"}), pointer));
}

/// The copy is done at once, so there is never anything to wait for.
void copy_asynchronously(Instruction& in) {
  llvm::IRBuilder<>& builder = in.builder;
  if (!in.has("async")) in.reject();
  if (!in.which({"commit_group", "wait_group", "wait_all"}).empty()) return;
  if (in.has("mbarrier") && in.has("arrive")) {
    Value* barrier = address(in, 0, in_shared_space(in));
    if (in.has("noinc")) arrive_at(in, barrier, builder.getInt64(1), false);
    return;
  }
  ordering(in);
  Value* target = address(in, 0, in_shared_space(in));
  Value* size = in.read_word(2);
  const bool partial = in.operand_count() > 3;
  if (partial) builder.CreateMemSet(target, builder.getInt8(0), size, llvm::Align(4));
  builder.CreateMemCpy(target, llvm::Align(4), address(in, 1, false), llvm::Align(4),
                       partial ? in.read_word(3) : size);
}

}  // namespace

bool in_shared_space(Instruction& in) {
  in.which({"global", "const", "local"});
  return !in.which({"shared", "shared::cta"}).empty();
}

Value* address(Instruction& in, size_t index, bool shared) {
  if (in.operand(index).kind != Operand::Kind::address) in.reject();
  llvm::IRBuilder<>& builder = in.builder;
  Value* pointer = to_generic(builder, in.read(in.parts(index)[0], builder.getInt64Ty()), shared);
  for (const Operand& offset : in.parts(index).drop_front()) {
    pointer = builder.CreatePtrAdd(pointer, in.read(offset, builder.getInt32Ty()));
  }
  return pointer;
}

void add_memory_handlers(Handlers& handlers) {
  handlers["ld"] = handlers["ldu"] = load;
  handlers["st"] = store;
  handlers["atom"] = handlers["red"] = atomic;
  handlers["cvta"] = convert_address;
  handlers["isspacep"] = test_space;
  handlers["cp"] = copy_asynchronously;
  for (const char* hint : {"prefetch", "prefetchu", "applypriority", "discard", "pragma"}) {
    handlers[hint] = [](Instruction& in) { in.ignore({""}); };
  }
}

}  // namespace cuvee::kernel::ptx
