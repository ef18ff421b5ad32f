// PTX's `mbarrier`, which cuda::barrier and cuda::pipeline are built on. Its word has the phase in
// the top bit, the arrivals that each phase expects below that, and those still to come at the
// bottom. Only one thread of a block runs at a time, so an update needs no lock.
#include "kernel/ptx/instruction.hpp"

namespace cuvee::kernel::ptx {
namespace {

constexpr uint64_t count_mask = 0xffff'ffff;
constexpr unsigned expected_shift = 32;
constexpr unsigned phase_shift = 63;

Value* read_state(Instruction& in, Value* barrier) {
  llvm::LoadInst* load = in.builder.CreateLoad(in.builder.getInt64Ty(), barrier);
  load->setAtomic(llvm::AtomicOrdering::Acquire);
  return load;
}

void write_state(Instruction& in, Value* barrier, Value* state) {
  in.builder.CreateStore(state, barrier)->setAtomic(llvm::AtomicOrdering::Release);
}

Value* read_count(Instruction& in, size_t index) {
  return index < in.operand_count()
             ? in.builder.CreateZExt(in.read_word(index), in.builder.getInt64Ty())
             : in.builder.getInt64(1);
}

}  // namespace

Value* arrive_at(Instruction& in, Value* barrier, Value* count, bool drops) {
  llvm::IRBuilder<>& builder = in.builder;
  Value* before = read_state(in, barrier);
  Value* state = builder.CreateSub(before, count);
  if (drops) state = builder.CreateSub(state, builder.CreateShl(count, expected_shift));
  Value* expected = builder.CreateAnd(builder.CreateLShr(state, expected_shift), count_mask >> 1);
  Value* next = builder.CreateOr(builder.CreateXor(state, uint64_t{1} << phase_shift), expected);
  write_state(in, barrier,
              builder.CreateSelect(builder.CreateIsNull(builder.CreateAnd(state, count_mask)), next,
                                   state));
  return before;
}

void add_memory_barrier_handlers(Handlers& handlers) {
  handlers["mbarrier"] = [](Instruction& in) {
    llvm::IRBuilder<>& builder = in.builder;
    in.ignore({"acquire", "release", "relaxed", "cta", "noComplete"});
    const bool shared = in_shared_space(in);
    if (in.has("inval")) return;
    if (in.has("pending_count")) return in.finish(builder.CreateAnd(in.read(1), count_mask));
    if (in.has("init")) {
      Value* count = read_count(in, 1);
      return write_state(in, address(in, 0, shared),
                         builder.CreateOr(builder.CreateShl(count, expected_shift), count));
    }
    if (const llvm::StringRef how = in.which({"arrive", "arrive_drop"}); !how.empty())
      return in.finish(arrive_at(in, address(in, 1, shared), read_count(in, 2), how != "arrive"));
    if (in.which({"test_wait", "try_wait"}).empty()) in.reject();
    Value* awaited = in.has("parity") ? builder.CreateAnd(read_count(in, 2), 1)
                                      : builder.CreateLShr(in.read(2), phase_shift);
    in.finish(builder.CreateICmpNE(
        builder.CreateLShr(read_state(in, address(in, 1, shared)), phase_shift), awaited));
  };
}

}  // namespace cuvee::kernel::ptx
