#include "device/gpu/atomics.hpp"

#include <llvm/IR/InlineAsm.h>

#include "kernel/operations.hpp"
#include "support/error.hpp"
#include "support/ir.hpp"

namespace cuvee::gpu {
namespace {

using Update = llvm::AtomicRMWInst;

/// The operation with the letter of its type, or nothing if PTX lacks it.
llvm::StringRef spelling_of(Update::BinOp operation) {
  static const std::map<Update::BinOp, llvm::StringRef> spellings = {
      {Update::Add, "add.u"},     {Update::Sub, "add.u"},   {Update::FAdd, "add.f"},
      {Update::Min, "min.s"},     {Update::UMin, "min.u"},  {Update::Max, "max.s"},
      {Update::UMax, "max.u"},    {Update::And, "and.b"},   {Update::Or, "or.b"},
      {Update::Xor, "xor.b"},     {Update::Xchg, "exch.b"}, {Update::UIncWrap, "inc.u"},
      {Update::UDecWrap, "dec.u"}};
  const auto found = spellings.find(operation);
  return found == spellings.end() ? "" : found->second;
}

}  // namespace

void spell_out_atomics(llvm::Module& module) {
  const auto system = module.getContext().getOrInsertSyncScopeID(kernel::stated_system_scope);
  for (Update* update : collect<Update>(module)) {
    const llvm::AtomicOrdering order = update->getOrdering();
    if (update->getSyncScopeID() != system && order == llvm::AtomicOrdering::Monotonic) continue;
    update->setSyncScopeID(llvm::SyncScope::System);
    const unsigned bits = update->getType()->getPrimitiveSizeInBits();
    const llvm::StringRef operation = spelling_of(update->getOperation());
    if (operation.empty() || (bits != 32 && bits != 64)) continue;
    llvm::IRBuilder<> builder(update);
    llvm::Value* value = builder.CreateBitCast(update->getValOperand(), builder.getIntNTy(bits));
    if (update->getOperation() == Update::Sub) value = builder.CreateNeg(value);
    const std::array operands = {
        builder.CreateAddrSpaceCast(update->getPointerOperand(), builder.getPtrTy()), value};
    const std::string code = std::format(
        "{}atom.{}.sys.{}{} $0, [$1], $2;",
        order == llvm::AtomicOrdering::SequentiallyConsistent ? "fence.sc.sys; " : "",
        order == llvm::AtomicOrdering::Monotonic ? "relaxed" : "acq_rel", operation, bits);
    auto* assembly =
        llvm::InlineAsm::get(llvm::FunctionType::get(value->getType(), types_of(operands), false),
                             code, bits == 32 ? "=r,l,r,~{memory}" : "=l,l,l,~{memory}", true);
    replace_and_erase(
        update, builder.CreateBitCast(builder.CreateCall(assembly, operands), update->getType()));
  }
}

}  // namespace cuvee::gpu
