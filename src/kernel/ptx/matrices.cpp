// PTX's matrix products, and the loads that feed them.
#include <llvm/ADT/StringExtras.h>

#include "kernel/address_space.hpp"
#include "kernel/ptx/instruction.hpp"

namespace cuvee::kernel::ptx {
namespace {

/// The rest of the intrinsic's name, from "mma.sync.aligned.SHAPE.row.col.D.A.B.C".
std::string intrinsic_for(llvm::ArrayRef<std::string> words) {
  const auto is_hint = [](const std::string& word) { return word == "sync" || word == "aligned"; };
  std::vector<std::string> parts;
  llvm::copy_if(words, std::back_inserter(parts), std::not_fn(is_hint));
  if (parts.size() < 8) return {};
  const std::vector<std::string> types(parts.end() - 4, parts.end());
  parts.resize(parts.size() - 4);
  const bool of_halves = types[1] == "f16";
  parts.push_back(types[of_halves ? 0 : 1]);
  if (of_halves || types[2] != types[1]) parts.push_back(types[of_halves ? 3 : 2]);
  return "llvm.nvvm." + llvm::join(parts, ".");
}

void multiply(Instruction& in) {
  in.ignore({""});
  const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(intrinsic_for(in.words()));
  if (!id || llvm::Intrinsic::isOverloaded(id) || in.operand_count() != 4) in.reject();
  llvm::Function* callee =
      llvm::Intrinsic::getOrInsertDeclaration(in.builder.GetInsertBlock()->getModule(), id);
  llvm::SmallVector<Value*> arguments;
  for (size_t index = 1; index < 4; ++index) {
    for (const Operand& part : in.parts(index)) {
      if (arguments.size() == callee->arg_size()) in.reject();
      arguments.push_back(in.read(part, callee->getArg(arguments.size())->getType()));
    }
  }
  if (arguments.size() != callee->arg_size() ||
      in.parts(0).size() != callee->getReturnType()->getNumContainedTypes()) {
    in.reject();
  }
  Value* result = in.builder.CreateCall(callee, arguments);
  for (const auto& [index, part] : llvm::enumerate(in.parts(0)))
    in.write(part, in.builder.CreateExtractValue(result, index));
}

/// Each group of eight lanes gives the addresses of one matrix's rows.
void load_matrices(Instruction& in) {
  llvm::IRBuilder<>& builder = in.builder;
  in.ignore({"sync", "aligned", "m8n8", "x1", "x2", "x4"});
  if (in.type().bits() != 16) in.reject();
  llvm::Type* word = builder.getInt32Ty();
  llvm::Type* shared = builder.getPtrTy(shared_space);
  Value* own = builder.CreatePtrToInt(
      builder.CreateAddrSpaceCast(address(in, 1, in_shared_space(in)), shared), word);
  Value* lane = in.call_nvvm("read.ptx.sreg.laneid", {});
  Value* group = builder.CreateLShr(lane, 2);
  Value* pair = builder.CreateShl(builder.CreateAnd(lane, 3), 1);
  for (const auto& [matrix, target] : llvm::enumerate(in.parts(0))) {
    const auto load = [&](llvm::Type* type, Value* row, Value* column) {
      Value* start =
          in.call_nvvm("shfl.sync.idx.i32", {builder.getInt32(~0U), own,
                                             builder.CreateAdd(row, builder.getInt32(8 * matrix)),
                                             builder.getInt32(31)});
      Value* place =
          builder.CreateIntToPtr(builder.CreateAdd(start, builder.CreateShl(column, 1)), shared);
      return builder.CreateZExt(
          builder.CreateLoad(type, builder.CreateAddrSpaceCast(place, builder.getPtrTy())), word);
    };
    if (!in.has("trans")) {
      in.write(target, load(word, group, pair));
      continue;
    }
    Value* low = load(builder.getInt16Ty(), pair, group);
    Value* high = load(builder.getInt16Ty(), builder.CreateOr(pair, 1), group);
    in.write(target, builder.CreateOr(builder.CreateShl(high, 16), low));
  }
}

}  // namespace

void add_matrix_handlers(Handlers& handlers) {
  handlers["mma"] = multiply;
  handlers["ldmatrix"] = load_matrices;
}

}  // namespace cuvee::kernel::ptx
