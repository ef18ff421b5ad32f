#include "device/gpu/compiler.hpp"

#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>

#include <format>

#include "device/gpu/assembler_faults.hpp"
#include "device/gpu/atomics.hpp"
#include "device/gpu/early_loads.hpp"
#include "device/gpu/textures.hpp"
#include "device/gpu/wide_atomics.hpp"
#include "kernel/address_space.hpp"
#include "kernel/library.hpp"
#include "kernel/operations.hpp"
#include "kernel/unrolling.hpp"
#include "support/target.hpp"
#include "support/trace.hpp"

namespace cuvee::gpu {
namespace {

/// The newest that LLVM knows. The driver compiles its PTX for any later one.
constexpr int newest_architecture = 121;

void load_address_from_table(llvm::GlobalVariable& variable, llvm::GlobalVariable& table,
                             unsigned index) {
  replace_in_functions(variable, [&](llvm::IRBuilderBase& builder) {
    llvm::Type* global = builder.getPtrTy(kernel::global_space);
    llvm::Value* address =
        builder.CreateLoad(global, builder.CreateConstGEP1_32(global, &table, index));
    return builder.CreateAddrSpaceCast(address, variable.getType());
  });
}

/// Variables live outside the module. Constant ones get a copy inside, for the constant cache.
void bind_variables(llvm::Module& module, const std::vector<std::string>& symbols) {
  auto* type = llvm::ArrayType::get(
      llvm::PointerType::get(module.getContext(), kernel::global_space), symbols.size());
  llvm::GlobalVariable* table = nullptr;
  for (const auto& [index, symbol] : llvm::enumerate(symbols)) {
    llvm::GlobalVariable* variable = module.getNamedGlobal(symbol);
    if (!variable) continue;
    if (variable->getAddressSpace() == kernel::constant_space) {
      variable->setInitializer(llvm::Constant::getNullValue(variable->getValueType()));
      variable->setExternallyInitialized(true);
      variable->setName(copy_name(symbol));
      continue;
    }
    if (!table) {
      table =
          new llvm::GlobalVariable(module, type, true, llvm::GlobalValue::ExternalLinkage,
                                   llvm::Constant::getNullValue(type), address_table_name, nullptr,
                                   llvm::GlobalValue::NotThreadLocal, kernel::constant_space, true);
    }
    load_address_from_table(*variable, *table, index);
    variable->removeDeadConstantUsers();
    variable->eraseFromParent();
  }
}

/// PTX's plain conversions saturate, which LLVM would otherwise spell out.
void use_native_conversions(llvm::Module& module) {
  for (llvm::IntrinsicInst* call : collect<llvm::IntrinsicInst>(module)) {
    const bool is_signed = call->getIntrinsicID() == llvm::Intrinsic::fptosi_sat;
    if (!is_signed && call->getIntrinsicID() != llvm::Intrinsic::fptoui_sat) continue;
    if (!call->getType()->isIntegerTy(32) && !call->getType()->isIntegerTy(64)) continue;
    llvm::IRBuilder<> builder(call);
    replace_and_erase(
        call, builder.CreateCast(is_signed ? llvm::Instruction::FPToSI : llvm::Instruction::FPToUI,
                                 call->getArgOperand(0), call->getType()));
  }
}

/// The back end would copy a float4 in two halves.
void widen_copies(llvm::Module& module) {
  constexpr llvm::Align widest = llvm::Align::Constant<16>();
  for (llvm::MemCpyInst* copy : collect<llvm::MemCpyInst>(module)) {
    const auto* length = llvm::dyn_cast<llvm::ConstantInt>(copy->getLength());
    if (!length || length->getZExtValue() > 64 ||
        !llvm::isAligned(widest, length->getZExtValue()) || copy->isVolatile() ||
        copy->getSourceAlign().valueOrOne() < widest ||
        copy->getDestAlign().valueOrOne() < widest) {
      continue;
    }
    llvm::IRBuilder<> builder(copy);
    llvm::Type* piece = llvm::FixedVectorType::get(builder.getInt32Ty(), 4);
    for (uint64_t index = 0; index < length->getZExtValue() / widest.value(); ++index) {
      builder.CreateAlignedStore(
          builder.CreateAlignedLoad(
              piece, builder.CreateConstGEP1_64(piece, copy->getRawSource(), index), widest),
          builder.CreateConstGEP1_64(piece, copy->getRawDest(), index), widest);
    }
    copy->eraseFromParent();
  }
}

void hide_all_but_the_kernel(llvm::Module& module) {
  const llvm::Function& kernel = kernel::kernel_of(module);
  for (llvm::GlobalValue& value : module.global_values()) {
    if (!value.isDeclaration() && &value != &kernel) {
      value.setLinkage(llvm::GlobalValue::InternalLinkage);
    }
  }
  for (llvm::Function& function : module) {
    function.removeFnAttr("target-cpu");
    function.removeFnAttr("target-features");
  }
}

}  // namespace

std::string compile(llvm::Module& module, const kernel::Facts& facts, int architecture,
                    Stage stage) {
  llvm::Function& kernel = kernel::kernel_of(module);
  const Trace trace("compile for the GPU", kernel.getName());
  const std::vector<std::string> variables = kernel::variables_of(module);
  lower_textures(module);
  llvm::StripDebugInfo(module);
  run_passes(module, "function(instsimplify,simplifycfg,loop-simplify)");
  start_loads_early(module);
  kernel::plan_unrolling(module, kernel::Unrolling::for_gpu);
  kernel::link_libdevice(module);
  hide_all_but_the_kernel(module);
  if (facts.knows_block() && !kernel.hasFnAttribute("nvvm.maxntid")) {
    // This also keeps the registers within what a block of this size may use.
    kernel.addFnAttr("nvvm.maxntid", std::to_string(facts.thread_count()));
  }
  const Target target{device_triple,
                      std::format("sm_{}", std::min(architecture, newest_architecture)), "+ptx88"};
  const auto machine = target.machine(llvm::CodeGenOptLevel::Aggressive);
  run_passes(module, "default<O3>,function(infer-address-spaces,infer-alignment)", machine.get());
  start_loads_early(module);  // Again, now that loops are unrolled.
  if (architecture >= first_architecture_with_wide_atomics) widen_atomics(module);
  use_native_conversions(module);
  widen_copies(module);
  spell_out_atomics(module);
  bind_variables(module, variables);
  if (stage == Stage::ir) return to_text(module);
  return avoid_assembler_faults(emit_code(module, *machine, llvm::CodeGenFileType::AssemblyFile));
}

}  // namespace cuvee::gpu
