#include "autodiff/separation.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/MDBuilder.h>

#include <set>

#include "support/ir.hpp"

namespace cuvee::autodiff {
namespace {

constexpr uint32_t scratch_class = ~uint32_t{0};

/// The overlap class of the memory that starts at `object`, if that is known.
std::optional<uint32_t> class_of(const llvm::Value* object, const llvm::Function& kernel,
                                 const Analysis& analysis) {
  int64_t offset = 0;
  const auto* load = llvm::dyn_cast<llvm::LoadInst>(object);
  const auto* argument = llvm::dyn_cast<llvm::Argument>(
      load ? llvm::GetPointerBaseWithConstantOffset(load->getPointerOperand(), offset,
                                                    kernel.getDataLayout())
           : object);
  if (!argument || argument->hasByValAttr() != (load != nullptr)) return std::nullopt;
  if (argument->getArgNo() + 1 == kernel.arg_size()) {
    const size_t word = offset / sizeof(uint64_t);
    if (word == extra::scratch) return scratch_class;
    if (word < extra::count) return std::nullopt;
    return analysis.request.roots[(word - extra::count) / extra::per_root].overlap;
  }
  for (const auto& [root, use] : llvm::zip(analysis.roots, analysis.request.roots)) {
    if (root.variable.empty() && root.parameter == argument->getArgNo() && root.offset == offset)
      return use.overlap;
  }
  return std::nullopt;
}

}  // namespace

void separate_accesses(llvm::Function& generated, const Analysis& analysis) {
  llvm::MDBuilder builder(generated.getContext());
  llvm::MDNode* domain = builder.createAnonymousAliasScopeDomain();
  std::map<uint32_t, llvm::Metadata*> scopes;
  std::vector<std::pair<llvm::Instruction*, uint32_t>> accesses;
  for (llvm::Instruction& access : llvm::instructions(generated)) {
    if (!is_access(access) || access.isVolatile()) continue;
    llvm::SmallVector<const llvm::Value*> objects;
    llvm::getUnderlyingObjects(address_of_access(access), objects, nullptr, 0);
    std::set<std::optional<uint32_t>> classes;
    for (const llvm::Value* object : objects) classes.insert(class_of(object, generated, analysis));
    const std::optional<uint32_t> only = classes.size() == 1 ? *classes.begin() : std::nullopt;
    if (!only) continue;
    accesses.emplace_back(&access, *only);
    if (!scopes[*only]) scopes[*only] = builder.createAnonymousAliasScope(domain);
  }
  for (const auto& [access, own] : accesses) {
    llvm::SmallVector<llvm::Metadata*> others;
    for (const auto& [other, scope] : scopes) {
      if (other != own) others.push_back(scope);
    }
    llvm::LLVMContext& context = generated.getContext();
    access->setMetadata(llvm::LLVMContext::MD_alias_scope, llvm::MDNode::get(context, scopes[own]));
    access->setMetadata(llvm::LLVMContext::MD_noalias, llvm::MDNode::get(context, others));
  }
}

}  // namespace cuvee::autodiff
