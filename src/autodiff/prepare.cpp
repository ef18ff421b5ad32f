#include "autodiff/prepare.hpp"

#include <llvm/IR/InlineAsm.h>

#include "autodiff/emit.hpp"
#include "autodiff/formula.hpp"
#include "autodiff/rules.hpp"
#include "kernel/prepare.hpp"
#include "kernel/textures/operations.hpp"

namespace cuvee::autodiff {
namespace {

/// <cuvee/grad.hpp> marks users' derivatives by comments in a move, which other uses just run.
Value* read_marker(llvm::IRBuilder<>& builder, llvm::CallInst& call) {
  const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call.getCalledOperand());
  for (const llvm::StringRef marker : {stop_marker, link_marker}) {
    if (!assembly || !assembly->getAsmString().contains(marker)) continue;
    return call_pure(builder, marker + (call.getType()->isFloatTy() ? ".f32" : ".f64"),
                     call.getType(), llvm::to_vector_of<Value*>(call.args()));
  }
  return nullptr;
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
  // No derivative writes to an array, so what it reads there it can read again at any time.
  for (llvm::CallInst* operation : textures::operations_in(module)) {
    if (callee_name(*operation) != textures::write_name) operation->setDoesNotAccessMemory();
  }
}

}  // namespace cuvee::autodiff
