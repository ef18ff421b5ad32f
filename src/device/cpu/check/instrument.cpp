// The checker's passes, in order. They leave markers, which the vectoriser turns into one call for
// all of a vector's lanes.
#include "device/cpu/check/instrument.hpp"

#include <llvm/IR/DebugInfoMetadata.h>

#include "device/cpu/lower_state.hpp"
#include "device/cpu/memory_intrinsics.hpp"
#include "device/cpu/primitives.hpp"
#include "kernel/operations.hpp"
#include "kernel/prepare.hpp"
#include "kernel/ptx/reader.hpp"
#include "support/ir.hpp"
#include "support/resources.hpp"

namespace cuvee::cpu::check {
namespace {

constexpr const char* description_name = "cuvee.check";

llvm::Value* rank_in_block(llvm::Function& function) {
  llvm::IRBuilder<> builder(&*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  builder.SetCurrentDebugLocation({});
  const auto read = [&](llvm::Intrinsic::ID id) { return builder.CreateIntrinsic(id, {}); };
  using namespace llvm::Intrinsic;
  llvm::Value* row = builder.CreateAdd(
      builder.CreateMul(read(nvvm_read_ptx_sreg_tid_z), read(nvvm_read_ptx_sreg_ntid_y)),
      read(nvvm_read_ptx_sreg_tid_y));
  return builder.CreateAdd(builder.CreateMul(row, read(nvvm_read_ptx_sreg_ntid_x)),
                           read(nvvm_read_ptx_sreg_tid_x));
}

/// LLVM does not speculate loads in functions that a sanitizer watches.
void forbid_speculation(llvm::Module& module, bool forbidden) {
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    forbidden ? function.addFnAttr(llvm::Attribute::SanitizeAddress)
              : function.removeFnAttr(llvm::Attribute::SanitizeAddress);
  }
}

}  // namespace

bool is_library(const llvm::DIScope* scope) {
  return !scope || is_own_header(scope->getFilename());
}

uint32_t Marks::add(Site site, const llvm::Instruction& where) {
  const std::string position = source_position(where);
  if (const llvm::StringRef line = llvm::StringRef(position).rtrim(": "); !line.empty()) {
    const auto [entry, is_new] = lines_.try_emplace(line, description.lines.size());
    if (is_new) description.lines.push_back(line.str());
    site.line = entry->second;
  }
  description.sites.push_back(site);
  return description.sites.size() - 1;
}

uint16_t Marks::name(llvm::StringRef symbol) {
  std::vector<std::string>& names = description.names;
  if (!llvm::is_contained(names, symbol)) names.push_back(symbol.str());
  return llvm::find(names, symbol) - names.begin();
}

llvm::CallInst* Marks::call(llvm::Instruction* before, const llvm::Twine& hook, uint32_t site,
                            llvm::ArrayRef<llvm::Value*> more) {
  llvm::IRBuilder<> builder(before);
  llvm::SmallVector<llvm::Value*> arguments = {
      call_pure(builder, primitive::checker, builder.getInt64Ty()), builder.getInt32(site),
      rank_in_block(*before->getFunction())};
  llvm::append_range(arguments, more);
  llvm::CallInst* call = call_external(builder, hook, builder.getVoidTy(), arguments);
  call->setMemoryEffects(llvm::MemoryEffects::inaccessibleOrArgMemOnly());
  return call;
}

void instrument(llvm::Module& module) {
  Marks marks;
  kernel::name_operations(module);
  forbid_speculation(module, true);
  mark_early_returns(module, marks);
  for (llvm::Function* function : llvm::to_vector(llvm::make_pointer_range(module))) {
    if (!function->isDeclaration() && !is_library(function->getSubprogram()))
      check_local_reads(*function, marks);
  }
  kernel::inline_calls(module, false);
  kernel::ptx::read_inline_ptx(module);
  expose_accesses(module);
  run_passes(module, "function(sroa,early-cse,adce)");
  mark_accesses(module, marks);
  mark_synchronisation(module, marks);
  forbid_speculation(module, false);

  llvm::LLVMContext& context = module.getContext();
  module.getOrInsertNamedMetadata(description_name)
      ->addOperand(
          llvm::MDNode::get(context, llvm::MDString::get(context, marks.description.bytes())));
}

std::optional<Description> description_of(llvm::Module& module) {
  const llvm::NamedMDNode* record = module.getNamedMetadata(description_name);
  if (!record) return std::nullopt;
  Description description(
      llvm::cast<llvm::MDString>(record->getOperand(0)->getOperand(0))->getString());
  for (const auto& [global, offset] : shared_layout(module)) {
    for (SharedVariable& variable : description.shared) {
      if (variable.is_dynamic ? global->isDeclaration()
                              : global->getName() == description.names[variable.name]) {
        variable.offset = offset;
      }
    }
  }
  return description;
}

}  // namespace cuvee::cpu::check
