// Integers count as varied only while they hold the bits of a varied floating value. Nothing can be
// done with those, but following them is how a lost derivative is noticed.
#include "autodiff/activity.hpp"

#include <llvm/Demangle/Demangle.h>

#include "autodiff/emit.hpp"
#include "autodiff/floats.hpp"
#include "autodiff/rules.hpp"
#include "autodiff/shuffles.hpp"
#include "kernel/ptx/reader.hpp"
#include "kernel/textures/operations.hpp"

namespace cuvee::autodiff {
namespace {

constexpr const char* remedy =
    "Give it a derivative with cuvee::with_derivative, or hide its input with cuvee::stop_gradient";

/// Its result is an honest integer, or a floating value that is made from one.
bool ends_derivatives(const llvm::Instruction& instruction) {
  if (llvm::isa<llvm::CmpInst, llvm::GetElementPtrInst, llvm::SIToFPInst, llvm::UIToFPInst,
                llvm::FPToSIInst, llvm::FPToUIInst>(instruction)) {
    return true;
  }
  const llvm::StringRef name = callee_name(instruction);
  if (name.starts_with("__nv_") && (name.contains("int2") || name.contains("ll2")))
    return !name.contains("hiloint");
  const bool exposes_bits =
      name.contains("hiint") || name.contains("loint") || name.contains("half");
  return (name.starts_with("__nv_") || name.starts_with("llvm.fpto") ||
          name.starts_with("llvm.is.fpclass")) &&
         instruction.getType()->isIntegerTy() && !exposes_bits;
}

std::string describe(const llvm::Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  if (!call) return std::format("the operation '{}'", instruction.getOpcodeName());
  if (call->isInlineAsm())
    return std::format("this inline PTX ({})", kernel::ptx::why_unread(*call));
  if (textures::is_operation(callee_name(instruction)))
    return "a texture or surface whose handle is not plainly one of the kernel's arguments";
  const std::string name = llvm::demangle(callee_name(instruction));
  return call->getCalledFunction()->isDeclaration()
             ? std::format("'{}'", name)
             : std::format("'{}', which is recursive or too large to inline", name);
}

}  // namespace

Value* written_value(const llvm::Instruction& write) {
  return write.getOperand(llvm::isa<llvm::StoreInst>(write) ? 0 : write.getNumOperands() - 1);
}

llvm::SmallVector<Value*, 4> value_operands(const llvm::Instruction& instruction) {
  if (ends_derivatives(instruction) || is_access(instruction)) return {};
  if (is_shuffle(instruction)) return {instruction.getOperand(1)};
  llvm::SmallVector<Value*, 4> operands;
  const bool by_rule = has_rule(instruction);
  for (unsigned index = llvm::isa<llvm::SelectInst>(instruction);
       index < operand_count(instruction); ++index) {
    if (!by_rule || is_differentiable_in(instruction, index))
      operands.push_back(instruction.getOperand(index));
  }
  return operands;
}

Activity::Activity(const Analysis& analysis)
    : analysis_(analysis), varied_objects_(analysis.memory.none()) {
  for (size_t object = 0; object < varied_objects_.size(); ++object)
    varied_objects_[object] = analysis.is_shadowed(object);
  useful_objects_ = varied_objects_;
  for (size_t index = 0; index < analysis.parameter_count; ++index) {
    const llvm::Argument* argument = analysis.kernel.getArg(index);
    if (analysis.request.paired[index] == '1' && argument->getType()->isFloatingPointTy())
      varied_.insert(argument);
  }
  for (size_t before = 0, now = 1; before != now;) {
    for (const llvm::Instruction& instruction : llvm::instructions(analysis.kernel)) {
      if (varies(instruction)) varied_.insert(&instruction);
    }
    before = std::exchange(now, 2 + varied_.size() + varied_objects_.count());
  }
  find_useful();
  for (llvm::Instruction& instruction : llvm::instructions(analysis.kernel)) check(instruction);
}

bool Activity::varies(const llvm::Instruction& instruction) {
  const Memory& memory = analysis_.memory;
  if (!is_access(instruction)) {
    return llvm::any_of(value_operands(instruction),
                        [&](const Value* operand) { return varied_.contains(operand); });
  }
  const Objects objects = memory.accessed_by(instruction);
  if (!llvm::isa<llvm::LoadInst>(instruction) && varied_.contains(written_value(instruction))) {
    for (const unsigned object : objects.set_bits()) {
      if (!memory.objects()[object].is_global()) varied_objects_.set(object);
    }
  }
  return objects.anyCommon(varied_objects_) && (instruction.getType()->isFloatingPointTy() ||
                                                instruction.hasMetadata(Floats::suspect_tag));
}

void Activity::find_useful() {
  const Memory& memory = analysis_.memory;
  const std::vector<llvm::Instruction*> all = collect(analysis_.kernel);
  for (size_t before = 0, now = 1; before != now;) {
    for (const llvm::Instruction* instruction : llvm::reverse(all)) {
      if (is_access(*instruction)) {
        const Objects objects = memory.accessed_by(*instruction);
        if (useful_.contains(instruction)) useful_objects_ |= objects;
        if (!llvm::isa<llvm::LoadInst>(instruction) && objects.anyCommon(useful_objects_) &&
            !instruction->hasMetadata(Floats::remainder_tag)) {
          useful_.insert(written_value(*instruction));
        }
      } else if (useful_.contains(instruction) ||
                 (instruction->mayWriteToMemory() && !only_reports(*instruction) &&
                  !is_shuffle(*instruction))) {
        useful_.insert_range(value_operands(*instruction));
      }
    }
    before = std::exchange(now, 2 + useful_.size() + useful_objects_.count());
  }
}

bool Activity::needs_shadow(const llvm::Instruction& access) const {
  if (!access.getAccessType()->isFloatingPointTy() && !access.hasMetadata(Floats::fragment_tag))
    return false;
  if (llvm::isa<llvm::LoadInst>(access)) return is_active(&access);
  return analysis_.memory.accessed_by(access).anyCommon(varied_objects_ & useful_objects_);
}

void Activity::check_write(llvm::Instruction& write) const {
  const Memory& memory = analysis_.memory;
  const Objects objects = memory.accessed_by(write);
  const Value* value = written_value(write);
  const auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(&write);
  const bool is_sum = update && (update->getOperation() == llvm::AtomicRMWInst::FAdd ||
                                 update->getOperation() == llvm::AtomicRMWInst::FSub);
  if (!llvm::isa<llvm::StoreInst>(write) && !is_sum && (is_active(value) || needs_shadow(write))) {
    refuse(write, "of the atomics, only atomicAdd has a derivative. {}", remedy);
  }
  if (!varied_.contains(value) || write.hasMetadata(Floats::remainder_tag)) return;
  if (!value->getType()->isFloatingPointTy() && objects.anyCommon(useful_objects_)) {
    refuse(write,
           "a floating value is stored here in pieces, or as an integer, so its derivative would "
           "be lost. "
           "Store it whole, or hide it with cuvee::stop_gradient");
  }
  for (const size_t object : objects.set_bits()) {
    if (!memory.objects()[object].is_global() || analysis_.is_shadowed(object)) continue;
    for (llvm::Instruction* read : analysis_.reads) {
      if (!useful_.contains(read) || !memory.accessed_by(*read)[object] ||
          !analysis_.may_follow(write, *read, nullptr))
        continue;
      refuse(write,
             "a value with a derivative is stored here in memory that has no shadow, and read "
             "again at {}"
             "pass that memory with cuvee::wrt, or hide the value with cuvee::stop_gradient",
             source_position(*read));
    }
  }
}

void Activity::check(llvm::Instruction& instruction) const {
  if (is_access(instruction)) {
    if (llvm::isa<llvm::LoadInst>(instruction)) return;
    if (is_active(&instruction)) {
      refuse(instruction,
             "the value that an atomic returns depends on the order of threads, and has no "
             "derivative");
    }
    return check_write(instruction);
  }
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  const bool is_texture = textures::is_operation(callee_name(instruction));
  if (is_texture && (call->getType()->isVoidTy() || is_active(call)))
    refuse(instruction, "there is no derivative for {}", describe(instruction));
  const bool is_opaque = call && !call->doesNotAccessMemory() && !only_reports(*call) &&
                         !call->onlyAccessesInaccessibleMemory();
  if (is_opaque && llvm::any_of(call->args(), [&](const Value* argument) {
        return analysis_.memory.targets(argument).anyCommon(varied_objects_) ||
               varied_.contains(argument);
      })) {
    refuse(instruction, "there is no derivative for {}. {}", describe(instruction), remedy);
  }
  if (!is_active(&instruction) || instruction.getType()->isIntegerTy() || has_rule(instruction))
    return;
  if (llvm::isa<llvm::PHINode, llvm::SelectInst>(instruction) || is_shuffle(instruction)) return;
  if (llvm::isa<llvm::BitCastInst>(instruction)) {
    refuse(instruction,
           "this value is made from the bits of one that has a derivative, which would be lost. {}",
           remedy);
  }
  refuse(instruction, "there is no derivative for {}. {}", describe(instruction), remedy);
}

}  // namespace cuvee::autodiff
