#include "frontend/host_code.hpp"

#include <dlfcn.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include <format>

#include "support/target.hpp"
#include "support/trace.hpp"

namespace cuvee::frontend {
namespace {

/// Replaces Clang's calls that register a fat binary by a table of kernels, and turns the host's
/// stand-ins for device variables into undefined symbols.
void replace_registration(llvm::Module& module, const std::string& unit) {
  auto* pointer = llvm::PointerType::getUnqual(module.getContext());
  auto* row = llvm::StructType::get(pointer, pointer);
  std::vector<llvm::Constant*> rows;
  if (llvm::Function* registration = module.getFunction("__cuda_register_globals")) {
    for (llvm::CallInst* call : collect<llvm::CallInst>(*registration)) {
      auto* host = llvm::cast<llvm::GlobalObject>(call->getArgOperand(1));
      auto* name = llvm::cast<llvm::Constant>(call->getArgOperand(2));
      if (callee_name(*call) == "__cudaRegisterFunction") {
        rows.push_back(llvm::ConstantStruct::get(row, host, name));
        continue;
      }
      llvm::StringRef device_name;
      llvm::getConstantStringInfo(name, device_name);
      auto* variable = llvm::cast<llvm::GlobalVariable>(host);
      variable->setInitializer(nullptr);
      variable->setComdat(nullptr);
      variable->setSection("");
      variable->setLinkage(llvm::GlobalValue::ExternalLinkage);
      variable->setDSOLocal(false);
      variable->setName(std::format("{}{}.{}", variable_symbol_prefix, unit, device_name.str()));
    }
    const llvm::Function* constructor = module.getFunction("__cuda_module_ctor");
    llvm::transformGlobalCtors(module, [&](llvm::Constant* entry) {
      return entry->getAggregateElement(1) == constructor ? nullptr : entry;
    });
  }
  rows.push_back(llvm::Constant::getNullValue(row));
  auto* type = llvm::ArrayType::get(row, rows.size());
  module.getOrInsertGlobal(kernel_table_symbol(unit), type)
      ->setInitializer(llvm::ConstantArray::get(type, rows));
}

/// Our objects emulate thread-local storage, but libstdc++'s (std::call_once uses it) is real.
void redirect_library_thread_locals(llvm::Module& module) {
  for (llvm::GlobalVariable& variable : module.globals()) {
    if (!variable.isThreadLocal() || !variable.isDeclaration()) continue;
    if (!dlsym(RTLD_DEFAULT, variable.getName().str().c_str())) continue;
    for (llvm::User* user : llvm::make_early_inc_range(variable.users())) {
      auto* address = llvm::dyn_cast<llvm::IntrinsicInst>(user);
      if (!address) continue;
      llvm::IRBuilder<> builder(address);
      llvm::Value* name = builder.CreateGlobalString(variable.getName());
      replace_and_erase(address, call_external(builder, llvm::StringRef(thread_local_lookup_symbol),
                                               builder.getPtrTy(), name));
    }
  }
}

/// The array and raster headers mark the code that only plans launches as `minsize`. There is much
/// of it and it runs for nanoseconds, so it gets a few quick passes and is then left alone.
void finish_planning_code(llvm::Module& module, llvm::TargetMachine& machine) {
  const auto only_plans = [](const llvm::Function& function) {
    return function.hasMinSize() && !function.isDeclaration() &&
           function.getName().contains("5cuvee");
  };
  if (llvm::none_of(module, only_plans)) return;
  run_passes(module,
             "globaldce,function(lower-expect,sroa),cgscc(inline,function(sroa,early-cse,"
             "simplifycfg)),globaldce",
             &machine);
  for (llvm::Function& function : llvm::make_filter_range(module, only_plans)) {
    for (const auto kind : {llvm::Attribute::MinSize, llvm::Attribute::OptimizeForSize,
                            llvm::Attribute::AlwaysInline})
      function.removeFnAttr(kind);
    function.addFnAttr(llvm::Attribute::NoInline);
    function.addFnAttr(llvm::Attribute::OptimizeNone);
  }
}

}  // namespace

std::string compile_host_code(llvm::Module& module, const std::string& unit,
                              const Options& options) {
  replace_registration(module, unit);
  redirect_library_thread_locals(module);
  // Code reaches this by a 32-bit displacement, so it must be among the objects themselves.
  llvm::GlobalVariable* handle =
      module.getOrInsertGlobal("__dso_handle", llvm::Type::getInt8Ty(module.getContext()));
  handle->setInitializer(llvm::Constant::getNullValue(handle->getValueType()));
  handle->setLinkage(llvm::GlobalValue::WeakAnyLinkage);
  const auto level = llvm::CodeGenOpt::getLevel(options.host_optimization);
  const auto machine =
      Target{host_triple, "x86-64", ""}.machine(level.value_or(llvm::CodeGenOptLevel::Default));
  {
    const Trace trace("optimise host code");
    if (options.host_optimization > 0) finish_planning_code(module, *machine);
    run_passes(module, std::format("globaldce,default<O{}>", options.host_optimization),
               machine.get());
  }
  const Trace trace("emit host code");
  return emit_code(module, *machine, llvm::CodeGenFileType::ObjectFile);
}

}  // namespace cuvee::frontend
