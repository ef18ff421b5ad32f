#include "device/cpu/lower_operations.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSwitch.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

#include "device/cpu/lower_state.hpp"
#include "device/cpu/matrices.hpp"
#include "device/cpu/memory_intrinsics.hpp"
#include "device/cpu/primitives.hpp"
#include "device/cpu/services.hpp"
#include "kernel/conversions.hpp"
#include "kernel/library.hpp"
#include "kernel/operations.hpp"
#include "kernel/prepare.hpp"
#include "kernel/ptx/reader.hpp"
#include "kernel/textures/operations.hpp"
#include "support/error.hpp"
#include "support/ir.hpp"
#include "support/resources.hpp"

namespace cuvee::cpu {
namespace {

using kernel::Rounding;
using llvm::Value;
using Words = llvm::SmallVector<llvm::StringRef, 8>;

/// The parts of an NVVM intrinsic's name, less those that make no difference here.
Words words_of(llvm::StringRef name) {
  Words words;
  if (name == "llvm.trap" || name == "llvm.debugtrap") return {"trap"};
  if (!name.consume_front("llvm.nvvm.")) return words;
  for (const llvm::StringRef word : llvm::split(name, '.')) {
    if (!llvm::is_contained({"ftz", "aligned", "i32", "i64", "f32", "f64", "i32p", "i64p", "f32p"},
                            word)) {
      words.push_back(word);
    }
  }
  if (llvm::is_contained({"sin", "cos", "lg2"}, words[0])) words.resize(2);
  return words;
}

class IntrinsicLowering {
 public:
  IntrinsicLowering(llvm::CallInst& call, const llvm::Module& builtins)
      : call_(call),
        builtins_(builtins),
        builder_(&call),
        arguments_(call.args()),
        words_(words_of(callee_name(call))) {}

  /// Null if the call is to stay.
  Value* lower() {
    if (words_.empty()) return nullptr;
    if (const auto rounding =
            words_.size() > 1 ? kernel::parse_rounding(words_[1]) : std::nullopt) {
      return words_[0].contains('2') ? lower_conversion(*rounding) : lower_rounded(*rounding);
    }
    const auto id = llvm::StringSwitch<llvm::Intrinsic::ID>(words_[0])
                        .Case("fabs", llvm::Intrinsic::fabs)
                        .Case("floor", llvm::Intrinsic::floor)
                        .Case("ceil", llvm::Intrinsic::ceil)
                        .Case("trunc", llvm::Intrinsic::trunc)
                        .Case("round", llvm::Intrinsic::roundeven)
                        .Case("fmin", llvm::Intrinsic::minnum)
                        .Case("fmax", llvm::Intrinsic::maxnum)
                        .Default(llvm::Intrinsic::not_intrinsic);
    if (id && words_.size() <= 2) return builder_.CreateIntrinsic(call_.getType(), id, arguments_);
    // The forms from before Volta have no mask, and mean the lanes that are there.
    if ((words_[0] == "shfl" || words_[0] == "vote") && !llvm::is_contained(words_, "sync")) {
      words_.insert(words_[0] == "shfl" ? words_.begin() + 1 : words_.end(), "sync");
      arguments_.insert(arguments_.begin(), call_builtin("nvvm_activemask", {}));
    }
    Value* result = call_builtin("nvvm_" + llvm::join(words_, "_"), arguments_);
    return result ? adapt(result, call_.getType()) : nullptr;
  }

 private:
  Value* adapt(Value* value, llvm::Type* type) {
    if (value->getType() == type) return value;
    if (type->isStructTy()) {
      Value* pair = builder_.CreateInsertValue(llvm::PoisonValue::get(type),
                                               adapt(value, type->getStructElementType(0)), 0);
      return builder_.CreateInsertValue(
          pair, builder_.CreateTrunc(builder_.CreateLShr(value, 32), builder_.getInt1Ty()), 1);
    }
    const auto bits = [&](llvm::Type* of) { return builder_.getIntNTy(of->getScalarSizeInBits()); };
    value = builder_.CreateBitCast(value, bits(value->getType()));
    return builder_.CreateBitCast(builder_.CreateZExtOrTrunc(value, bits(type)), type);
  }

  Value* call_builtin(const std::string& name, llvm::SmallVector<Value*> arguments) {
    const llvm::Function* builtin = builtins_.getFunction(name);
    if (!builtin || builtin->arg_size() != arguments.size()) return nullptr;
    for (const llvm::Argument& parameter : builtin->args()) {
      Value*& argument = arguments[parameter.getArgNo()];
      argument = adapt(argument, parameter.getType());
    }
    return builder_.CreateCall(
        call_.getModule()->getOrInsertFunction(name, builtin->getFunctionType()), arguments);
  }

  /// Names such as f2ui.rz and ll2d.rp.
  Value* lower_conversion(Rounding rounding) {
    if (arguments_.size() != 1 || words_.size() != 2) return nullptr;
    const bool to_half = words_[0] == "f2h";
    Value* result =
        kernel::convert(builder_, arguments_[0], to_half ? builder_.getHalfTy() : call_.getType(),
                        !words_[0].contains('u'), rounding);
    return builder_.CreateBitCast(result, call_.getType());
  }

  Value* lower_rounded(Rounding rounding) {
    llvm::Type* type = call_.getType();
    if (words_.size() != 3 || (!type->isFloatTy() && !type->isDoubleTy())) return nullptr;
    const llvm::StringRef name = words_[0];
    Value* one = llvm::ConstantFP::get(type, 1);
    if (name == "rcp") arguments_.insert(arguments_.begin(), one);
    const auto& x = arguments_;
    if (rounding == Rounding::nearest) {
      if (name == "add") return builder_.CreateFAdd(x[0], x[1]);
      if (name == "mul") return builder_.CreateFMul(x[0], x[1]);
      if (name == "fma") return builder_.CreateFMA(x[0], x[1], x[2]);
      if (name == "sqrt") return builder_.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x[0]);
      return builder_.CreateFDiv(x[0], x[1]);
    }
    Value* wide = nullptr;
    if (type->isFloatTy() && llvm::is_contained({"add", "mul", "fma"}, name)) {
      // Sums and products are fused multiply-adds with an operand that changes nothing.
      const bool downwards = rounding == Rounding::down;
      if (name == "add") arguments_.insert(arguments_.begin(), one);
      if (name == "mul") arguments_.push_back(llvm::ConstantFP::getZero(type, !downwards));
      wide = call_builtin("cuvee_wide_fma", {x[0], x[1], x[2], builder_.getInt1(downwards)});
    } else {
      llvm::SmallVector<Value*> values = {builder_.getInt32(unsigned(rounding))};
      for (Value* operand : x)
        values.push_back(builder_.CreateFPExt(operand, builder_.getDoubleTy()));
      wide = call_builtin("cuvee_directed_" + (name == "rcp" ? "div" : name.str()), values);
    }
    return wide ? kernel::convert(builder_, wide, type, true, rounding) : nullptr;
  }

  llvm::CallInst& call_;
  const llvm::Module& builtins_;
  llvm::IRBuilder<> builder_;
  llvm::SmallVector<Value*> arguments_;
  Words words_;
};

/// Lowers intrinsics and links the builtins that they and the module call.
void use_builtins(llvm::Module& module) {
  auto builtins = read_bitcode_lazily(resource_bytes("lib/cpu_builtins.bc"), module.getContext());
  for (llvm::CallInst* call : collect<llvm::CallInst>(module)) {
    if (Value* lowered = IntrinsicLowering(*call, *builtins).lower())
      replace_and_erase(call, lowered);
  }
  link_needed(module, std::move(builtins));
}

void end_threads_at_exits(llvm::Function& kernel) {
  for (llvm::CallInst* call : collect<llvm::CallInst>(kernel)) {
    if (call->getIntrinsicID() != llvm::Intrinsic::nvvm_exit) continue;
    llvm::BasicBlock* block = call->getParent();
    block->splitBasicBlock(call);
    block->getTerminator()->eraseFromParent();
    llvm::IRBuilder<>(block).CreateRetVoid();
    call->eraseFromParent();
  }
}

void reject_what_is_left(llvm::Module& module) {
  for (const llvm::CallInst* call : collect<llvm::CallInst>(module)) {
    if (call->isInlineAsm()) {
      fail("{}{} on the CPU device", source_position(*call), kernel::ptx::why_unread(*call));
    }
    const llvm::Function* callee = call->getCalledFunction();
    const llvm::StringRef name = callee_name(*call);
    if (callee &&
        (!callee->isDeclaration() || name.starts_with("cuvee_") || find_service(name) ||
         is_special_register(name) || (callee->isIntrinsic() && !callee->isTargetIntrinsic()))) {
      continue;
    }
    fail("{}'{}' is not supported on the CPU device", source_position(*call),
         call->getCalledOperand()->getName());
  }
}

}  // namespace

void lower_operations(llvm::Module& module) {
  textures::replace_operations(module, "cpu", "lib/cpu_builtins.bc", [](llvm::CallInst& operation) {
    return textures::Replacement{{textures::fixed_mode(operation)}};
  });
  expose_accesses(module);
  lower_matrix_products(module);
  use_builtins(module);
  if (kernel::link_libdevice(module)) {
    kernel::ptx::read_inline_ptx(module);
    use_builtins(module);
    kernel::link_libdevice(module);  // For what its own inline PTX turned into.
  }
  kernel::inline_calls(module, false);
  end_threads_at_exits(kernel::kernel_of(module));
  kernel::simplify(module, kernel::Unrolling::for_cpu);
  reject_what_is_left(module);
}

}  // namespace cuvee::cpu
