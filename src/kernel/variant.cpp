#include "kernel/variant.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/MDBuilder.h>

#include <format>

#include "kernel/library.hpp"
#include "kernel/textures/operations.hpp"
#include "support/ir.hpp"

namespace cuvee::kernel {
namespace {

bool has(uint32_t set, size_t index) {
  return index < Facts::most_parameters && (set >> index & 1);
}

void fix_block_shape(llvm::Module& module, const std::array<uint32_t, 3>& block) {
  for (llvm::CallInst* call : collect<llvm::CallInst>(module)) {
    llvm::StringRef name = callee_name(*call);
    if (!name.consume_front("llvm.nvvm.read.ptx.sreg.") || name.ends_with(".w")) continue;
    const bool is_size = name.starts_with("ntid.");
    if (!is_size && !name.starts_with("tid.")) continue;
    const uint32_t size = block[name.back() - 'x'];
    if (is_size || size == 1) {
      replace_and_erase(call, llvm::ConstantInt::get(call->getType(), is_size ? size : 0));
    } else {
      call->addRangeRetAttr({llvm::APInt(32, 0), llvm::APInt(32, size)});
    }
  }
}

/// The pointer parameters that an access may go through; nothing if it may go anywhere else.
std::optional<uint32_t> parameters_behind(const llvm::Value* address) {
  llvm::SmallVector<const llvm::Value*> objects;
  llvm::getUnderlyingObjects(address, objects, nullptr, 0);
  uint32_t parameters = 0;
  for (const llvm::Value* object : objects) {
    const auto* argument = llvm::dyn_cast<llvm::Argument>(object);
    if (argument && argument->getArgNo() < Facts::most_parameters) {
      parameters |= 1U << argument->getArgNo();
    } else if (!llvm::isa<llvm::GlobalVariable>(object)) {
      return std::nullopt;
    }
  }
  return parameters;
}

/// Alias scopes say this of loads and stores alone. The `noalias` attribute would also let LLVM
/// move them across barriers.
void separate_accesses(llvm::Function& kernel, uint32_t isolated) {
  llvm::MDBuilder builder(kernel.getContext());
  llvm::MDNode* domain = builder.createAnonymousAliasScopeDomain();
  std::array<llvm::MDNode*, Facts::most_parameters> scopes{};
  for (size_t index = 0; index < scopes.size(); ++index) {
    if (has(isolated, index)) scopes[index] = builder.createAnonymousAliasScope(domain);
  }
  const auto add = [&](llvm::Instruction& access, unsigned kind, uint32_t parameters) {
    llvm::SmallVector<llvm::Metadata*> list;
    for (size_t index = 0; index < scopes.size(); ++index) {
      if (has(parameters, index)) list.push_back(scopes[index]);
    }
    if (list.empty()) return;
    access.setMetadata(kind,
                       llvm::MDNode::concatenate(access.getMetadata(kind),
                                                 llvm::MDNode::get(kernel.getContext(), list)));
  };
  for (llvm::Instruction& access : llvm::instructions(kernel)) {
    const llvm::Value* address = llvm::getLoadStorePointerOperand(&access);
    const std::optional<uint32_t> own = address ? parameters_behind(address) : std::nullopt;
    if (!own || access.isVolatile() || access.isAtomic()) continue;
    if (llvm::isa<llvm::Argument>(llvm::getUnderlyingObject(address, 0)) && (*own & isolated)) {
      add(access, llvm::LLVMContext::MD_alias_scope, *own);
    }
    add(access, llvm::LLVMContext::MD_noalias, isolated & ~*own);
  }
}

}  // namespace

bool Facts::hold_for(const Facts& launch) const {
  if ((knows_block() && block != launch.block) || checked != launch.checked) return false;
  if ((isolated & ~launch.isolated) || (aligned & ~launch.aligned) || (fixed & ~launch.fixed) ||
      whole_rows > launch.whole_rows || small_memory > launch.small_memory) {
    return false;
  }
  for (uint32_t rest = fixed; rest != 0; rest &= rest - 1) {
    if (values[std::countr_zero(rest)] != launch.values[std::countr_zero(rest)]) return false;
  }
  return llvm::all_of(llvm::zip(texture_modes, launch.texture_modes), [](const auto& modes) {
    return std::get<0>(modes) == 0 || std::get<0>(modes) == std::get<1>(modes);
  });
}

void specialise(llvm::Module& module, const Signature& signature, const Facts& facts) {
  llvm::Function& kernel = kernel_of(module);
  textures::fix_modes(module, signature, facts);
  if (facts.knows_block()) fix_block_shape(module, facts.block);
  for (llvm::Argument& argument : kernel.args()) {
    const size_t index = argument.getArgNo();
    if (has(facts.fixed, index)) {
      argument.replaceAllUsesWith(
          llvm::ConstantInt::get(argument.getType(), facts.values[index], false, true));
    }
    if (has(facts.aligned, index)) {
      argument.addAttr(llvm::Attribute::getWithAlignment(module.getContext(), llvm::Align(16)));
    }
    if (has(facts.isolated, index) && !signature.parameters[index].written &&
        !signature.writes_elsewhere) {
      argument.removeAttr(llvm::Attribute::ReadNone);
      argument.addAttr(llvm::Attribute::NoAlias);
      argument.addAttr(llvm::Attribute::ReadOnly);
    }
  }
  if (facts.isolated) separate_accesses(kernel, facts.isolated);
}

}  // namespace cuvee::kernel
