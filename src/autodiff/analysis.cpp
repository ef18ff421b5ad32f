#include "autodiff/analysis.hpp"

#include <llvm/Analysis/CFG.h>

#include "support/ir.hpp"

namespace cuvee::autodiff {

LaunchSizes launch_sizes(const Request& request) {
  const auto& block = request.facts.block;
  return {block[0], block[1], block[2], request.grid[0], request.grid[1], request.grid[2]};
}

bool is_barrier(const llvm::Instruction& instruction) {
  return callee_name(instruction).starts_with("llvm.nvvm.barrier.");
}

bool orders_memory(const llvm::Instruction& instruction) {
  const llvm::StringRef name = callee_name(instruction);
  return name.starts_with("llvm.nvvm.bar") || name.starts_with("llvm.nvvm.membar") ||
         llvm::isa<llvm::FenceInst>(instruction);
}

bool only_reports(const llvm::Instruction& instruction) {
  return llvm::is_contained({"vprintf", "__assertfail", "llvm.trap"}, callee_name(instruction));
}

Analysis::Analysis(llvm::Function& kernel, const Request& request, const std::vector<Root>& roots)
    : kernel(kernel),
      request(request),
      roots(roots),
      parameter_count(request.paired.size()),
      memory(kernel, roots, parameter_count),
      addresses(kernel, launch_sizes(request)),
      structure(kernel),
      variation(structure, memory, addresses, request.facts.block) {
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
    if (!is_access(instruction)) continue;
    if (!llvm::isa<llvm::StoreInst>(instruction)) reads.push_back(&instruction);
    if (!llvm::isa<llvm::LoadInst>(instruction)) writes.push_back(&instruction);
  }
}

llvm::Value* Analysis::load_extra(llvm::IRBuilder<>& builder, size_t index,
                                  llvm::Type* type) const {
  llvm::Value* words = builder.GetInsertBlock()->getParent()->getArg(kernel.arg_size() - 1);
  return builder.CreateLoad(type, builder.CreateConstGEP1_64(builder.getInt64Ty(), words, index));
}

llvm::Value* Analysis::load_root_extra(llvm::IRBuilder<>& builder, size_t root, size_t which,
                                       llvm::Type* type) const {
  return load_extra(builder, extra::count + root * extra::per_root + which, type);
}

bool Analysis::is_shadowed(size_t object) const {
  if (object < roots.size()) return request.roots[object].has_shadow;
  if (const Object& given = memory.objects()[object]; given.kind == Object::Kind::argument)
    return request.paired[llvm::cast<llvm::Argument>(given.base)->getArgNo()] == '2';
  return object == memory.indirect() &&
         (request.has_table || request.paired.find('1') != std::string::npos);
}

bool Analysis::is_global(const llvm::Instruction& access) const {
  const Objects objects = memory.accessed_by(access);
  return llvm::any_of(objects.set_bits(), [&](size_t object) {
    return object <= memory.indirect() || is_shadowed(object);
  });
}

bool Analysis::is_local(const llvm::Instruction& access) const {
  return memory.all_are(memory.accessed_by(access), Object::Kind::local);
}

bool Analysis::may_share_object(const llvm::Instruction& first,
                                const llvm::Instruction& second) const {
  const Objects ones = memory.accessed_by(first);
  const Objects others = memory.accessed_by(second);
  for (const size_t one : ones.set_bits()) {
    for (const size_t other : others.set_bits()) {
      const size_t later = std::max(one, other);
      if (one == other || later == memory.indirect() ||
          (later < roots.size() && request.roots[one].overlap == request.roots[other].overlap)) {
        return true;
      }
    }
  }
  return false;
}

bool Analysis::may_collide(llvm::Instruction& first, llvm::Instruction& second,
                           Addresses::Between between) const {
  return may_share_object(first, second) &&
         (is_local(first) || addresses.may_collide(first, second, between, !is_global(first)));
}

bool Analysis::may_follow(llvm::Instruction& first, llvm::Instruction& second,
                          const llvm::Loop* level) const {
  if (!may_share_object(first, second) || (level && !level->contains(&second))) return false;
  const llvm::BasicBlock* from = first.getParent();
  const llvm::BasicBlock* to = second.getParent();
  // Within a loop, a write or read in another arm may still be a step ahead in another thread.
  const bool is_later = from == to ? first.comesBefore(&second)
                                   : structure.node_of(from).order < structure.node_of(to).order &&
                                         (level || llvm::isPotentiallyReachable(from, to));
  if (is_later) return may_collide(first, second, Addresses::Between::any);
  const llvm::Loop* common = loop_of(first);
  while (common && !common->contains(&second)) common = common->getParentLoop();
  return common != level && may_collide(first, second, Addresses::Between::other_times);
}

}  // namespace cuvee::autodiff
