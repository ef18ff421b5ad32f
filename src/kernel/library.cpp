#include "kernel/library.hpp"

#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/Constants.h>
#include <llvm/Support/Regex.h>

#include "kernel/address_space.hpp"
#include "kernel/function_pointers.hpp"
#include "kernel/textures/operations.hpp"
#include "support/error.hpp"
#include "support/trace.hpp"

namespace cuvee::kernel {
namespace {

constexpr llvm::StringRef clash_marker = "$unit";

bool is_kernel(const llvm::Function& function) {
  return function.getCallingConv() == llvm::CallingConv::PTX_Kernel;
}

bool is_special(const llvm::GlobalValue& value) { return value.getName().starts_with("llvm."); }

/// About what LLVM keeps in order to read the rest of a module later.
constexpr size_t reader_bytes = size_t{40} << 10;

/// An index needs to know only that each function is defined.
void drop_reader(llvm::Module& index) {
  for (llvm::Function& function : index) {
    if (!function.isMaterializable()) continue;
    function.setIsMaterializable(false);
    llvm::IRBuilder<>(llvm::BasicBlock::Create(index.getContext(), "", &function))
        .CreateUnreachable();
  }
  check(index.materializeAll());
}

/// Whether each device supplies this itself.
bool is_built_in(const llvm::GlobalValue& value) {
  const llvm::StringRef name = value.getName();
  return is_special(value) || name.starts_with("__") || name == "vprintf" || name == "malloc" ||
         name == "free" || name == "cudaGraphSetConditional" || textures::is_operation(name) ||
         value.getAddressSpace() == shared_space || value.hasExternalWeakLinkage();
}

/// Whether a value is, or holds the address of, something that kernels cannot each have a copy of.
bool needs_one_home(const llvm::Constant& value, llvm::SmallPtrSetImpl<const llvm::Value*>& seen) {
  if (llvm::isa<llvm::Function, llvm::ConstantData>(value) || !seen.insert(&value).second) {
    return false;
  }
  if (const auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(&value)) {
    if (variable->getAddressSpace() == shared_space) return false;
    if (!variable->isConstant() || !variable->hasDefinitiveInitializer()) return true;
  }
  return llvm::any_of(value.operands(), [&](const llvm::Use& operand) {
    return needs_one_home(*llvm::cast<llvm::Constant>(operand), seen);
  });
}

bool needs_one_home(const llvm::GlobalVariable& variable) {
  llvm::SmallPtrSet<const llvm::Value*, 8> seen;
  return needs_one_home(variable, seen);
}

}  // namespace

std::string display_name(llvm::StringRef symbol) {
  // What marks a definition as a later one is no part of its name.
  static const llvm::Regex version(R"(\[abi:v[0-9]+\])");
  std::string name = llvm::demangle(symbol.split(clash_marker).first.split("$v").first);
  while (version.match(name)) name = version.sub("", name);
  return name;
}

llvm::Function& kernel_of(llvm::Module& module) { return *llvm::find_if(module, is_kernel); }

void Library::add(const std::string& name, Bytes bitcode) {
  const std::scoped_lock lock(mutex_);
  ++generation_;
  Unit& unit = units_.emplace_back(name, std::move(bitcode));
  // One context serves all indexes, since an interpreter adds thousands.
  static llvm::LLVMContext& context = *make_context().release();
  unit.index.module = read_bitcode_lazily(unit.bitcode.view(), context);
  if (unit.bitcode.view().size() < reader_bytes) drop_reader(*unit.index);
  for (llvm::GlobalValue& value : unit.index->global_values()) {
    if (!value.hasName()) value.setName("unnamed");
    if (value.isDeclaration() || is_special(value)) continue;
    const std::string own_name = value.getName().str();
    if (value.isWeakForLinker() && exported_.contains(own_name)) {
      unit.renamed[own_name] = exported_[own_name];
    } else if (owners_.contains(own_name)) {
      unit.renamed[own_name] = std::format("{}{}{}", own_name, clash_marker, units_.size());
    }
    value.setName(symbol_in(unit, value));
    owners_.try_emplace(value.getName(), &unit);
    if (!value.hasLocalLinkage()) exported_.try_emplace(own_name, value.getName());
  }
}

std::string Library::symbol_in(const Unit& unit, const llvm::GlobalValue& value) const {
  const auto& table = value.isDeclaration() ? exported_ : unit.renamed;
  const auto found = table.find(value.getName());
  return found == table.end() ? value.getName().str() : found->second;
}

std::string Library::symbol(const std::string& unit_name, const std::string& name) {
  const std::scoped_lock lock(mutex_);
  for (const Unit& unit : units_) {
    if (unit.name != unit_name) continue;
    if (unit.renamed.contains(name)) return unit.renamed.lookup(name);
    if (owners_.lookup(name) == &unit) return name;
  }
  return exported_.lookup(name);
}

std::vector<std::string> Library::kernels_of(const Unit& unit) const {
  std::vector<std::string> symbols;
  for (const llvm::Function& function : *unit.index) {
    const llvm::StringRef symbol = function.getName();
    if (is_kernel(function) && owners_.lookup(symbol) == &unit && !redirections_.contains(symbol)) {
      symbols.push_back(symbol.str());
    }
  }
  return symbols;
}

std::vector<std::string> Library::kernels() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> symbols;
  for (const Unit& unit : units_) llvm::append_range(symbols, kernels_of(unit));
  return symbols;
}

void Library::check_definitions_of(const Unit& unit) {
  const auto is_foreign = [&](const llvm::GlobalValue& value) {
    return value.isDeclaration() && !is_built_in(value);
  };
  // As with nvcc, it does not matter what is missing from code that no kernel reaches.
  if (llvm::none_of(unit.index->global_values(), is_foreign)) return;
  for (const std::string& kernel : kernels_of(unit)) link(kernel);
}

void Library::check_definitions() {
  const std::scoped_lock lock(mutex_);
  const auto is_missing = [&](const llvm::GlobalValue& value) {
    return value.isDeclaration() && !is_built_in(value) && !exported_.contains(value.getName());
  };
  const auto lacks_something = [&](const Unit& unit) {
    return llvm::any_of(unit.index->global_values(), is_missing);
  };
  if (llvm::none_of(units_, lacks_something)) return;
  for (const Unit& unit : units_) check_definitions_of(unit);
}

void Library::check_last_unit() {
  const std::scoped_lock lock(mutex_);
  check_definitions_of(units_.back());
}

std::vector<std::string> Library::remove_last_unit() {
  const std::scoped_lock lock(mutex_);
  ++generation_;
  std::vector<std::string> gone;
  for (const llvm::GlobalValue& value : units_.back().index->global_values()) {
    const llvm::StringRef symbol = value.getName();
    if (owners_.lookup(symbol) != &units_.back()) continue;
    owners_.erase(symbol);
    redirections_.erase(symbol);
    if (const llvm::StringRef name = symbol.split(clash_marker).first;
        exported_.lookup(name) == symbol)
      exported_.erase(name);
    gone.push_back(symbol.str());
  }
  units_.pop_back();
  return gone;
}

void Library::redirect(const std::string& symbol, const std::string& replacement) {
  const std::scoped_lock lock(mutex_);
  ++generation_;
  if (symbol == replacement) {
    redirections_.erase(symbol);
  } else {
    redirections_[symbol] = replacement;
  }
}

std::string Library::redirected(const std::string& symbol) {
  const std::scoped_lock lock(mutex_);
  const auto found = redirections_.find(symbol);
  return found == redirections_.end() ? symbol : found->second;
}

void Library::apply_redirections(llvm::Module& module) const {
  for (llvm::GlobalValue& value : module.global_values()) {
    const auto found = redirections_.find(value.getName());
    if (found == redirections_.end()) continue;
    llvm::GlobalValue* replacement = module.getNamedValue(found->second);
    if (auto* function = llvm::dyn_cast<llvm::Function>(&value); function && !replacement) {
      replacement = llvm::Function::Create(
          function->getFunctionType(), llvm::GlobalValue::ExternalLinkage, found->second, module);
    } else if (!replacement) {
      auto* variable = new llvm::GlobalVariable(
          module, value.getValueType(), false, llvm::GlobalValue::ExternalLinkage, nullptr,
          found->second, nullptr, llvm::GlobalValue::NotThreadLocal, value.getAddressSpace());
      variable->setConstant(llvm::cast<llvm::GlobalVariable>(value).isConstant());
      replacement = variable;
    }
    value.replaceAllUsesWith(replacement);
  }
}

std::unique_ptr<llvm::Module> Library::load(const Unit& unit, llvm::LLVMContext& context) const {
  auto module = read_bitcode_lazily(unit.bitcode.view(), context);
  for (llvm::GlobalValue& value : module->global_values()) {
    if (!value.hasName()) value.setName("unnamed");
    if (!is_special(value)) value.setName(symbol_in(unit, value));
  }
  apply_redirections(*module);
  return module;
}

void Library::import(const Unit& unit, llvm::Module& module) const {
  std::unique_ptr<llvm::Module> source = load(unit, module.getContext());
  for (llvm::Function& function : *source) {
    if (function.isDeclaration()) continue;
    const llvm::Function* wanted = module.getFunction(function.getName());
    function.setComdat(nullptr);
    // Other kernels are only named, to be launched. The module has the name of its own.
    if (is_kernel(function) &&
        !(wanted && wanted->isDeclaration() && function.getName() == module.getName())) {
      function.deleteBody();
      continue;
    }
    function.setVisibility(llvm::GlobalValue::DefaultVisibility);
    function.setLinkage(wanted && wanted->isDeclaration() ? llvm::GlobalValue::ExternalLinkage
                                                          : llvm::GlobalValue::InternalLinkage);
  }
  for (llvm::GlobalVariable& variable : llvm::make_early_inc_range(source->globals())) {
    if (is_special(variable)) {
      variable.eraseFromParent();
      continue;
    }
    if (variable.isDeclaration()) continue;
    variable.setComdat(nullptr);
    if (variable.getAddressSpace() == shared_space) {
      variable.setLinkage(llvm::GlobalValue::WeakODRLinkage);
    } else if (needs_one_home(variable)) {
      variable.setInitializer(nullptr);
      variable.setSection("");
      variable.setLinkage(llvm::GlobalValue::ExternalLinkage);
    } else {
      variable.setLinkage(llvm::GlobalValue::PrivateLinkage);
    }
  }
  module.setTargetTriple(source->getTargetTriple());
  module.setDataLayout(source->getDataLayout());
  link_needed(module, std::move(source));
}

/// Declares every function whose address is taken, if the module calls through any pointer.
void Library::declare_call_targets(llvm::Module& module) {
  if (llvm::none_of(collect<llvm::CallInst>(module), std::mem_fn(&llvm::CallInst::isIndirectCall)))
    return;
  for (Unit& unit : units_) {
    if (!unit.call_targets) {
      const OwnedModule whole = read_bitcode(unit.bitcode.view());
      unit.call_targets.emplace();
      for (const llvm::Function& function : *whole) {
        if (function.hasAddressTaken(nullptr, false, true, true) && !is_kernel(function)) {
          unit.call_targets->push_back(symbol_in(unit, function));
        }
      }
    }
    for (const std::string& symbol : *unit.call_targets) {
      if (!owners_.contains(symbol)) continue;
      module.getOrInsertFunction(symbol, llvm::Type::getVoidTy(module.getContext()));
      module.getFunction(symbol)->addFnAttr(call_target_attribute);
    }
  }
}

/// Gives variables from other files their real size, which an `extern` may have left out.
void Library::declare_variables(llvm::Module& module) const {
  for (llvm::GlobalVariable& variable : module.globals()) {
    const Unit* owner = owners_.lookup(variable.getName());
    if (!owner || !variable.isDeclaration() || variable.getAddressSpace() == shared_space) continue;
    const llvm::GlobalVariable* definition = owner->index->getNamedGlobal(variable.getName());
    const uint64_t size = definition->getDataLayout().getTypeAllocSize(definition->getValueType());
    auto* type = llvm::ArrayType::get(llvm::Type::getInt8Ty(module.getContext()), size);
    variable.replaceInitializer(llvm::Constant::getNullValue(type));
    variable.setInitializer(nullptr);
    variable.setAlignment(definition->getAlign());
  }
}

OwnedModule Library::link(const std::string& kernel) {
  const Trace trace("link", kernel);
  const std::scoped_lock lock(mutex_);
  OwnedModule result{make_context(), nullptr};
  result.module = std::make_unique<llvm::Module>(kernel, *result.context);
  result->getOrInsertFunction(kernel, llvm::Type::getVoidTy(*result.context));
  // Only its definition says that a function is a kernel.
  const auto is_child = [&](const llvm::Function& function) {
    const Unit* owner = function.getName() == kernel ? nullptr : owners_.lookup(function.getName());
    const llvm::Function* definition =
        owner ? owner->index->getFunction(function.getName()) : nullptr;
    return definition && is_kernel(*definition);
  };
  const auto can_import = [&](const llvm::Function& function) {
    return function.isDeclaration() && owners_.contains(function.getName()) && !is_child(function);
  };
  for (;;) {
    declare_call_targets(*result);
    const auto wanted = llvm::find_if(*result, can_import);
    if (wanted == result->end()) break;
    import(*owners_.lookup(wanted->getName()), *result);
  }
  declare_variables(*result);
  number_function_pointers(*result);
  for (llvm::Function& other : llvm::make_early_inc_range(*result)) {
    if (is_child(other)) other.eraseFromParent();
  }

  for (llvm::GlobalValue& value : result->global_values()) {
    if (!value.isDeclaration()) {
      if (value.getName() != kernel && llvm::isa<llvm::Function>(value)) {
        value.setLinkage(llvm::GlobalValue::InternalLinkage);
      }
    } else if (!is_built_in(value) && !owners_.contains(value.getName()) &&
               (!value.use_empty() || value.getName() == kernel)) {
      fail("undefined symbol '{}' in device code, used by the kernel '{}'",
           display_name(value.getName()), display_name(kernel));
    }
  }
  return result;
}

std::optional<Variable> Library::variable(const std::string& symbol) {
  const std::scoped_lock lock(mutex_);
  const Unit* unit = owners_.lookup(symbol);
  const llvm::GlobalVariable* global = unit ? unit->index->getNamedGlobal(symbol) : nullptr;
  if (!global) return std::nullopt;
  Variable variable = describe_variable(*global);
  for (Variable::Reference& reference : variable.references) {
    const llvm::GlobalValue* target = unit->index->getNamedValue(reference.symbol);
    if (target->isDeclaration()) reference.symbol = symbol_in(*unit, *target);
  }
  return variable;
}

}  // namespace cuvee::kernel
