// PTX's barriers, fences and warp-wide operations.
#include "kernel/ptx/instruction.hpp"

namespace cuvee::kernel::ptx {
namespace {

void barrier(Instruction& in) {
  const bool aligned = in.has("aligned") || in.opcode() == "bar";
  in.has("cta");
  const llvm::StringRef action = in.which({"sync", "arrive", "red"});
  if (in.has("warp")) {
    in.call_nvvm("bar.warp.sync", in.read_word(0));
    return;
  }
  const bool reduces = action == "red";
  const bool counted = in.operand_count() == (reduces ? 4 : 2);
  std::string name = "barrier.cta." + action.str();
  llvm::SmallVector<Value*> arguments = {in.read_word(reduces)};
  if (counted) arguments.push_back(in.read_word(reduces + 1));
  if (reduces) {
    name += "." + in.which({"popc", "and", "or"}).str();
    arguments.push_back(in.read(in.operand_count() - 1, in.builder.getInt1Ty()));
  }
  Value* result =
      in.call_nvvm(name + (aligned ? ".aligned" : "") + (counted ? ".count" : ".all"), arguments);
  if (reduces) in.finish(result);
}

Value* members(Instruction& in) {
  return in.has("sync") ? in.read_word(in.operand_count() - 1) : in.call_nvvm("activemask", {});
}

/// Writes "value" or "value|predicate".
void finish_pair(Instruction& in, Value* pair) {
  for (const auto& [index, target] : llvm::enumerate(in.parts(0).take_front(2))) {
    in.write(target, in.builder.CreateExtractValue(pair, index));
  }
}

void shuffle(Instruction& in) {
  finish_pair(in, in.call_nvvm("shfl.sync." + in.which({"up", "down", "bfly", "idx"}) + ".i32p",
                               {members(in), in.read_word(1), in.read_word(2), in.read_word(3)}));
}

void vote(Instruction& in) {
  in.finish(in.call_nvvm("vote." + in.which({"all", "any", "uni", "ballot"}) + ".sync",
                         {members(in), in.read(1, in.builder.getInt1Ty())}));
}

void match(Instruction& in) {
  const std::string type = "i" + std::to_string(in.type().bits());
  if (in.has("any")) {
    return in.finish(in.call_nvvm("match.any.sync." + type, {members(in), in.read(1)}));
  }
  in.has("all");
  finish_pair(in, in.call_nvvm("match.all.sync." + type + "p", {members(in), in.read(1)}));
}

void reduce(Instruction& in) {
  const llvm::StringRef operation = in.which({"add", "min", "max", "and", "or", "xor"});
  const bool is_unsigned = operation.starts_with("m") && !in.type().is_signed;
  in.finish(in.call_nvvm(llvm::Twine("redux.sync.") + (is_unsigned ? "u" : "") + operation,
                         {in.read(1), members(in)}));
}

void elect(Instruction& in) {
  Value* present = in.call_nvvm("vote.ballot.sync", {members(in), in.builder.getTrue()});
  Value* leader =
      in.builder.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, present, in.builder.getFalse());
  in.write(in.parts(0).front(), leader);
  in.write(in.parts(0).back(),
           in.builder.CreateICmpEQ(leader, in.call_nvvm("read.ptx.sreg.laneid", {})));
}

void fence(Instruction& in) {
  in.ignore({""});
  in.call_nvvm(in.has("cta") ? "membar.cta" : "membar.sys", {});
}

}  // namespace

void add_thread_handlers(Handlers& handlers) {
  handlers["bar"] = handlers["barrier"] = barrier;
  handlers["membar"] = handlers["fence"] = fence;
  handlers["shfl"] = shuffle;
  handlers["vote"] = vote;
  handlers["match"] = match;
  handlers["redux"] = reduce;
  handlers["elect"] = elect;
  handlers["activemask"] = [](Instruction& in) { in.finish(in.call_nvvm("activemask", {})); };
  handlers["nanosleep"] = [](Instruction& in) { in.call_nvvm("nanosleep", in.read_word(0)); };
  handlers["exit"] = [](Instruction& in) { in.call_nvvm("exit", {}); };
  // Kernels never overlap here.
  handlers["griddepcontrol"] = [](Instruction& in) { in.ignore({""}); };
  handlers["pmevent"] = [](Instruction& in) { in.has("mask"); };
  handlers["trap"] = handlers["brkpt"] = [](Instruction& in) {
    in.builder.CreateIntrinsic(llvm::Intrinsic::trap, {});
  };
}

}  // namespace cuvee::kernel::ptx
