#include "autodiff/prepare.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>

#include "autodiff/emit.hpp"
#include "autodiff/formula.hpp"
#include "autodiff/request.hpp"
#include "autodiff/rules.hpp"
#include "autodiff/swapped_sums.hpp"
#include "kernel/library.hpp"
#include "kernel/prepare.hpp"
#include "kernel/textures/operations.hpp"

namespace cuvee::autodiff {
namespace {

Value* mark(llvm::IRBuilder<>& builder, llvm::StringRef marker, llvm::ArrayRef<Value*> operands) {
  llvm::Type* type = operands[0]->getType();
  return call_pure(builder, marker + "." + llvm::Twine(int(real_of(type))), type, operands);
}

/// <cuvee/grad.hpp> marks users' derivatives by comments in a move, which other uses just run.
Value* read_marker(llvm::IRBuilder<>& builder, llvm::CallInst& call) {
  const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call.getCalledOperand());
  if (!assembly) return nullptr;
  for (const llvm::StringRef marker : {stop_marker, link_marker}) {
    if (assembly->getAsmString().contains(marker))
      return mark(builder, marker, llvm::to_vector_of<Value*>(call.args()));
  }
  // NVIDIA's hsin mends the last bit of two results by way of abs, which would flatten it at zero.
  const bool mends_sine = assembly->getAsmString().contains("spc,0X32B3") && call.arg_size() == 2;
  return mends_sine ? call.getArgOperand(1) : nullptr;
}

/// The constant that a sum or difference adds, if any. A sign that varies is left out.
std::optional<llvm::APFloat> constant_addend(const llvm::Instruction& sum) {
  using namespace llvm::PatternMatch;
  const llvm::StringRef rule = rule_name(sum);
  if (rule != "add" && rule != "sub" && rule != "fma") return std::nullopt;
  const llvm::APFloat* constant = nullptr;
  const auto is_constant = [&](unsigned index) {
    return match(sum.getOperand(index),
                 m_CombineOr(m_APFloat(constant), m_CopySign(m_APFloat(constant), m_Value())));
  };
  if (is_constant(rule == "fma" ? 2 : 1)) return rule == "sub" ? -*constant : *constant;
  return rule == "add" && is_constant(0) ? std::optional(*constant) : std::nullopt;
}

/// Adding a constant so large that no fraction is left, and taking it away again, is rounding.
void stop_at_rounding(llvm::Module& module) {
  for (llvm::Instruction* sum : collect(module)) {
    const std::optional<llvm::APFloat> constant = constant_addend(*sum);
    if (!constant ||
        ilogb(*constant) + 1 < int(llvm::APFloat::semanticsPrecision(constant->getSemantics())))
      continue;
    const bool is_undone = llvm::any_of(sum->users(), [&](const llvm::User* user) {
      const auto& next = *llvm::cast<llvm::Instruction>(user);
      const auto back = constant_addend(next);
      return (back && rule_name(next) != "fma" && back->bitwiseIsEqual(-*constant)) ||
             (rule_name(next) == "sub" && llvm::is_contained(sum->operands(), next.getOperand(0)) &&
              llvm::isa<llvm::Constant>(next.getOperand(0)));
    });
    if (!is_undone) continue;
    llvm::IRBuilder<> builder(sum->getNextNode());
    Value* rounded = mark(builder, stop_marker, sum);
    sum->replaceUsesWithIf(rounded, [&](const llvm::Use& use) { return use.getUser() != rounded; });
  }
}

/// Inline PTX gives shuffles that also say whether their lane was in range, whatever the value.
void split_off_predicates(llvm::Module& module) {
  for (llvm::ExtractValueInst* part : collect<llvm::ExtractValueInst>(module)) {
    auto* pair = llvm::dyn_cast<llvm::CallInst>(part->getAggregateOperand());
    const llvm::StringRef name = pair ? callee_name(*pair) : "";
    if (!name.starts_with("llvm.nvvm.shfl.sync.") || part->getIndices()[0] != 0) continue;
    replace_and_erase(part, llvm::IRBuilder<>(pair).CreateIntrinsic(
                                llvm::Intrinsic::lookupIntrinsicID(name.drop_back()),
                                llvm::to_vector_of<Value*>(pair->args())));
    pair->setArgOperand(1, llvm::Constant::getNullValue(pair->getArgOperand(1)->getType()));
    if (pair->use_empty()) pair->eraseFromParent();
  }
}

/// A struct parameter that the kernel changes is each thread's own, like any local variable.
void copy_written_parameters(llvm::Module& module) {
  llvm::Function& kernel = kernel::kernel_of(module);
  bool changed = false;
  for (llvm::Argument& argument : kernel.args()) {
    const bool is_written = llvm::any_of(collect<llvm::Instruction>(kernel), [&](auto* write) {
      if (!write->mayWriteToMemory() || !llvm::isa<llvm::StoreInst, llvm::MemIntrinsic>(write))
        return false;
      llvm::SmallVector<const Value*> objects;
      llvm::getUnderlyingObjects(write->getOperand(llvm::isa<llvm::StoreInst>(write)), objects);
      return llvm::is_contained(objects, &argument);
    });
    if (!argument.hasByValAttr() || !is_written) continue;
    llvm::IRBuilder<> builder(&kernel.getEntryBlock(), kernel.getEntryBlock().begin());
    llvm::AllocaInst* copy = builder.CreateAlloca(argument.getParamByValType());
    const llvm::Align alignment = argument.getParamAlign().valueOrOne();
    copy->setAlignment(std::max(alignment, copy->getAlign()));
    argument.replaceAllUsesWith(copy);
    builder.CreateMemCpy(copy, alignment, &argument, alignment,
                         *copy->getAllocationSize(module.getDataLayout()));
    changed = true;
  }
  if (changed) kernel::simplify(module);
}

/// Library functions that give results through pointers become ones that do not.
bool split_library_call(llvm::IRBuilder<>& builder, llvm::CallInst& call) {
  llvm::StringRef name = callee_name(call);
  if (!name.consume_front("__nv_") || call.arg_empty()) return false;
  Value* x = call.getArgOperand(0);
  const auto formula = [&](const llvm::Twine& text) {
    return evaluate_formula(builder, text.str(), llvm::to_vector_of<Value*>(call.args()),
                            call.getType()->isVoidTy() ? x->getType() : call.getType());
  };
  const llvm::StringRef fast = name.consume_front("fast_") ? "fast_" : "";
  if (name.starts_with("sincos")) {
    const llvm::StringRef scaled = name.contains("pi") ? "pi" : "";
    builder.CreateStore(formula(fast + "sin" + scaled + "(x)"), call.getArgOperand(1));
    builder.CreateStore(formula(fast + "cos" + scaled + "(x)"), call.getArgOperand(2));
    call.eraseFromParent();
  } else if (name.starts_with("modf")) {
    builder.CreateStore(formula("trunc(x)"), call.getArgOperand(1));
    replace_and_erase(&call, formula("x - trunc(x)"));
  } else if (name.starts_with("remquo")) {
    Value* quotient = builder.CreateFPToSI(formula("round((fmod(x, 8*y) - remainder(x, y))/y)"),
                                           builder.getInt32Ty());
    builder.CreateStore(builder.CreateSRem(builder.CreateFreeze(quotient), builder.getInt32(8)),
                        call.getArgOperand(2));
    replace_and_erase(&call, formula("remainder(x, y)"));
  } else if (llvm::is_contained({"norm", "normf", "rnorm", "rnormf"}, name)) {
    llvm::Type* type = call.getType();
    const Variable length(builder, llvm::Constant::getNullValue(type));
    emit_loop(builder, builder.getInt32(0), x, builder.getInt32(1), [&](Value* index) {
      Value* element =
          builder.CreateLoad(type, builder.CreateGEP(type, call.getArgOperand(1), index));
      length.set(builder,
                 evaluate_formula(builder, "hypot(x, y)", {length.get(builder), element}, type));
    });
    replace_and_erase(
        &call, evaluate_formula(builder, name[0] == 'r' ? "1/x" : "x", length.get(builder), type));
  } else if (name.starts_with("frexp")) {
    const std::string suffix = x->getType()->isFloatTy() ? "f" : "";
    Value* exponent = builder.CreateAdd(
        call_pure(builder, "__nv_ilogb" + suffix, builder.getInt32Ty(), x), builder.getInt32(1));
    exponent = builder.CreateSelect(builder.createIsFPClass(x, llvm::fcNormal | llvm::fcSubnormal),
                                    exponent, builder.getInt32(0));
    builder.CreateStore(exponent, call.getArgOperand(1));
    replace_and_erase(&call, call_pure(builder, "__nv_ldexp" + suffix, x->getType(),
                                       {x, builder.CreateNeg(exponent)}));
  } else {
    return false;
  }
  return true;
}

}  // namespace

void prepare(llvm::Module& module) {
  for (llvm::CallInst* call : collect<llvm::CallInst>(module)) {
    llvm::IRBuilder<> builder(call);
    if (Value* marker = read_marker(builder, *call)) {
      replace_and_erase(call, marker);
    } else {
      split_library_call(builder, *call);
    }
  }
  kernel::prepare(module, true);
  copy_written_parameters(module);
  stop_at_rounding(module);
  recognise_sums_by_swapping(module);
  split_off_predicates(module);
  // No derivative writes to an array, so what it reads there it can read again at any time.
  for (llvm::CallInst* operation : textures::operations_in(module)) {
    if (callee_name(*operation) != textures::write_name) operation->setDoesNotAccessMemory();
  }
}

}  // namespace cuvee::autodiff
