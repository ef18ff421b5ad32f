#include "kernel/operations.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/ADT/StringSwitch.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Support/Regex.h>

#include "kernel/library.hpp"
#include "support/ir.hpp"
#include "support/resources.hpp"

namespace cuvee::kernel {
namespace {

namespace intrinsic = llvm::Intrinsic;
using llvm::Value;

/// The functions of libdevice that LLVM has an exact equivalent of, without "__nv_".
const llvm::StringMap<intrinsic::ID> exact_equivalents = {
    {"min", intrinsic::smin},
    {"llmin", intrinsic::smin},
    {"umin", intrinsic::umin},
    {"ullmin", intrinsic::umin},
    {"max", intrinsic::smax},
    {"llmax", intrinsic::smax},
    {"umax", intrinsic::umax},
    {"ullmax", intrinsic::umax},
    {"abs", intrinsic::abs},
    {"llabs", intrinsic::abs},
    {"fabsf", intrinsic::fabs},
    {"fabs", intrinsic::fabs},
    {"fminf", intrinsic::minnum},
    {"fmin", intrinsic::minnum},
    {"fmaxf", intrinsic::maxnum},
    {"fmax", intrinsic::maxnum},
    {"floorf", intrinsic::floor},
    {"floor", intrinsic::floor},
    {"ceilf", intrinsic::ceil},
    {"ceil", intrinsic::ceil},
    {"truncf", intrinsic::trunc},
    {"trunc", intrinsic::trunc},
    {"copysignf", intrinsic::copysign},
    {"copysign", intrinsic::copysign},
    {"fmaf", intrinsic::fma},
    {"fma", intrinsic::fma},
    {"fmaf_rn", intrinsic::fma},
    {"fma_rn", intrinsic::fma},
    {"sqrtf", intrinsic::sqrt},
    {"sqrt", intrinsic::sqrt},
    {"brev", intrinsic::bitreverse},
    {"brevll", intrinsic::bitreverse},
};

const llvm::StringSet<> bit_casts = {"float_as_int",  "int_as_float",       "float_as_uint",
                                     "uint_as_float", "double_as_longlong", "longlong_as_double"};

/// What the optimiser may put in place of a call, which NVPTX has no instruction for.
const llvm::StringSet<> library_intrinsics = {"sin",  "cos",   "tan",   "exp",  "exp2", "exp10",
                                              "log",  "log2",  "log10", "pow",  "asin", "acos",
                                              "atan", "atan2", "sinh",  "cosh", "tanh"};

Value* name_call(llvm::IRBuilder<>& builder, llvm::CallInst& call, bool fast_math) {
  llvm::StringRef name = callee_name(call);
  llvm::SmallVector<Value*> arguments(call.args());
  if (name.consume_front("llvm.")) {
    const auto [stem, type] = name.split('.');
    if (!library_intrinsics.contains(stem) || (type != "f32" && type != "f64")) return nullptr;
    return call_pure(builder, "__nv_" + stem + (type == "f32" ? "f" : ""), call.getType(),
                     arguments);
  }
  if (!name.consume_front("__nv_")) return nullptr;
  if (bit_casts.contains(name)) return builder.CreateBitCast(arguments[0], call.getType());
  const intrinsic::ID id = exact_equivalents.lookup(name);
  if (!id || (fast_math && name == "sqrtf")) {
    call.setAttributes({});
    return nullptr;
  }
  if (id == intrinsic::abs) arguments.push_back(builder.getFalse());
  return builder.CreateIntrinsic(call.getType(), id, arguments);
}

/// Types narrower than 32 bits take the low bits of a 32-bit conversion.
Value* saturate(llvm::IRBuilder<>& builder, llvm::CastInst& cast) {
  llvm::Type* type = cast.getType();
  llvm::Type* wide = type->getScalarSizeInBits() < 32 ? type->getWithNewBitWidth(32) : type;
  const auto id = llvm::isa<llvm::FPToSIInst>(cast) ? intrinsic::fptosi_sat : intrinsic::fptoui_sat;
  return builder.CreateTrunc(builder.CreateIntrinsic(wide, id, {cast.getOperand(0)}), type);
}

Value* clamp_shift(llvm::IRBuilder<>& builder, llvm::BinaryOperator& shift) {
  Value* value = shift.getOperand(0);
  Value* count = shift.getOperand(1);
  if (llvm::isa<llvm::Constant>(count)) return nullptr;
  Value* last = llvm::ConstantInt::get(shift.getType(), shift.getType()->getScalarSizeInBits() - 1);
  if (shift.getOpcode() == llvm::Instruction::AShr) {
    return builder.CreateAShr(value, builder.CreateBinaryIntrinsic(intrinsic::umin, count, last));
  }
  return builder.CreateSelect(builder.CreateICmpULE(count, last),
                              builder.CreateBinOp(shift.getOpcode(), value, count),
                              llvm::Constant::getNullValue(shift.getType()));
}

Value* name_instruction(llvm::Instruction& instruction, bool fast_math) {
  llvm::IRBuilder<> builder(&instruction);
  if (auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) {
    return name_call(builder, *call, fast_math);
  }
  if (llvm::isa<llvm::FPToSIInst, llvm::FPToUIInst>(instruction)) {
    return saturate(builder, llvm::cast<llvm::CastInst>(instruction));
  }
  if (instruction.isShift()) {
    return clamp_shift(builder, llvm::cast<llvm::BinaryOperator>(instruction));
  }
  if (fast_math && instruction.getOpcode() == llvm::Instruction::FDiv &&
      instruction.getType()->isFloatTy()) {
    return call_pure(builder, "__nv_fast_fdividef", instruction.getType(),
                     {instruction.getOperand(0), instruction.getOperand(1)});
  }
  return nullptr;
}

/// The atomics that end in _block or _system. Clang loses the signedness of these.
void name_scoped_atomic(llvm::CallInst* call, bool is_unsigned) {
  using Update = llvm::AtomicRMWInst;
  llvm::StringRef name = callee_name(*call);
  if (!name.consume_front("llvm.nvvm.atomic.")) return;
  llvm::IRBuilder<> builder(call);
  const auto relaxed = llvm::AtomicOrdering::Monotonic;
  const auto scope =
      call->getContext().getOrInsertSyncScopeID(name.contains(".cta") ? "block" : "");
  Value* address = call->getArgOperand(0);
  Value* value = call->getArgOperand(1);
  if (name.starts_with("cas")) {
    Value* swap = builder.CreateAtomicCmpXchg(address, value, call->getArgOperand(2), {}, relaxed,
                                              relaxed, scope);
    return replace_and_erase(call, builder.CreateExtractValue(swap, 0));
  }
  const auto operation =
      llvm::StringSwitch<Update::BinOp>(name.split('.').first)
          .Case("add", value->getType()->isIntegerTy() ? Update::Add : Update::FAdd)
          .Case("min", is_unsigned ? Update::UMin : Update::Min)
          .Case("max", is_unsigned ? Update::UMax : Update::Max)
          .Case("inc", Update::UIncWrap)
          .Case("dec", Update::UDecWrap)
          .Case("and", Update::And)
          .Case("or", Update::Or)
          .Case("xor", Update::Xor)
          .Default(Update::Xchg);
  const auto stated = name.contains(".sys")
                          ? call->getContext().getOrInsertSyncScopeID(stated_system_scope)
                          : scope;
  replace_and_erase(call, builder.CreateAtomicRMW(operation, address, value, {}, relaxed, stated));
}

/// Clang makes atomicAdd and its kin sequentially consistent across the whole system.
void relax_atomics(llvm::Function& function) {
  static const llvm::Regex built_in("^_ZL[0-9]+__(u?)[a-z]*Atomic");
  llvm::SmallVector<llvm::StringRef> parts;
  if (!function.getName().contains("Atomic") || !built_in.match(function.getName(), &parts)) return;
  const auto scope = function.getContext().getOrInsertSyncScopeID("device");
  for (llvm::Instruction* instruction : collect(function)) {
    if (auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(instruction)) {
      update->setOrdering(llvm::AtomicOrdering::Monotonic);
      update->setSyncScopeID(scope);
    } else if (auto* swap = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(instruction)) {
      swap->setSuccessOrdering(llvm::AtomicOrdering::Monotonic);
      swap->setFailureOrdering(llvm::AtomicOrdering::Monotonic);
      swap->setSyncScopeID(scope);
    } else if (auto* call = llvm::dyn_cast<llvm::CallInst>(instruction)) {
      name_scoped_atomic(call, !parts[1].empty());
    }
  }
}

void mark_pure(llvm::Function& function) {
  function.setNotConvergent();
  function.setWillReturn();
  function.setDoesNotThrow();
  function.setNoSync();
  function.setDoesNotAccessMemory();
  for (llvm::Argument& argument : function.args()) {
    if (!argument.getType()->isPointerTy()) continue;
    function.setMemoryEffects(llvm::MemoryEffects::argMemOnly());
    argument.addAttr(
        llvm::Attribute::getWithCaptureInfo(function.getContext(), llvm::CaptureInfo::none()));
  }
}

/// To LLVM, __restrict__ means that not even a barrier changes the memory; to CUDA it does not.
void weaken_restrict(llvm::Module& module) {
  llvm::SetVector<llvm::Function*> synchronising;
  for (llvm::Instruction* instruction : collect(module)) {
    if (synchronises(*instruction)) synchronising.insert(instruction->getFunction());
  }
  for (size_t index = 0; index < synchronising.size(); ++index) {
    for (llvm::User* user : synchronising[index]->users()) {
      if (auto* call = llvm::dyn_cast<llvm::CallInst>(user))
        synchronising.insert(call->getFunction());
    }
  }
  for (llvm::Function* function : synchronising) {
    for (llvm::Argument& argument : function->args()) argument.removeAttr(llvm::Attribute::NoAlias);
  }
}

/// Programs cast their arrays to vector types without asking for the alignment, and get away with
/// it.
void align_arrays(llvm::Module& module) {
  const auto wanted = [&](llvm::Type* type) {
    const uint64_t size = type->isArrayTy() ? module.getDataLayout().getTypeAllocSize(type) : 1;
    return llvm::Align(size == 0 ? 16 : std::min<uint64_t>(std::bit_floor(size), 16));
  };
  for (llvm::AllocaInst* local : collect<llvm::AllocaInst>(module))
    local->setAlignment(std::max(local->getAlign(), wanted(local->getAllocatedType())));
  for (llvm::GlobalVariable& variable : module.globals()) {
    if (variable.getAlign())
      variable.setAlignment(std::max(*variable.getAlign(), wanted(variable.getValueType())));
  }
}

/// The product that `value` is, possibly negated, if it may be fused into `sum`.
llvm::BinaryOperator* fusable_product(Value* value, const llvm::Instruction& sum, bool& negated) {
  using namespace llvm::PatternMatch;
  if (match(value, m_FNeg(m_Value(value)))) negated = !negated;
  auto* product = llvm::dyn_cast<llvm::BinaryOperator>(value);
  const bool fusable = product && product->getOpcode() == llvm::Instruction::FMul &&
                       product->hasAllowContract() &&
                       (product->hasOneUse() || product->getParent() == sum.getParent());
  return fusable ? product : nullptr;
}

void fuse(llvm::BinaryOperator& sum) {
  const bool subtracts = sum.getOpcode() == llvm::Instruction::FSub;
  if ((!subtracts && sum.getOpcode() != llvm::Instruction::FAdd) || !sum.hasAllowContract()) return;
  if (sum.getOperand(0) == sum.getOperand(1)) return;
  std::array<bool, 2> negated = {false, subtracts};
  const std::array products = {fusable_product(sum.getOperand(0), sum, negated[0]),
                               fusable_product(sum.getOperand(1), sum, negated[1])};
  const bool second =
      products[1] && (!products[0] || (products[1]->hasOneUse() && !products[0]->hasOneUse()));
  llvm::BinaryOperator* product = products[second];
  if (!product) return;
  llvm::IRBuilder<> builder(&sum);
  Value* factor = product->getOperand(0);
  Value* addend = sum.getOperand(!second);
  if (negated[second]) factor = builder.CreateFNeg(factor);
  if (subtracts && !second) addend = builder.CreateFNeg(addend);
  replace_and_erase(&sum, builder.CreateFMA(factor, product->getOperand(1), addend));
}

}  // namespace

bool uses_fast_math(llvm::Module& module) {
  return kernel_of(module).getDenormalMode(llvm::APFloat::IEEEsingle()) !=
         llvm::DenormalMode::getIEEE();
}

bool synchronises(const llvm::Instruction& instruction) {
  if (instruction.isVolatile() || llvm::isa<llvm::FenceInst>(instruction)) return true;
  if (const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
      call && call->isInlineAsm()) {
    return call->mayHaveSideEffects();
  }
  const llvm::StringRef name = callee_name(instruction);
  return name.starts_with("llvm.nvvm.") && (name.contains("bar") || name.contains("fence"));
}

void name_operations(llvm::Module& module) {
  const bool fast_math = uses_fast_math(module);
  for (llvm::Instruction* instruction : collect(module)) {
    if (Value* named = name_instruction(*instruction, fast_math))
      replace_and_erase(instruction, named);
  }
  for (llvm::Function& function : module) {
    relax_atomics(function);
    if (function.isDeclaration() && function.getName().starts_with("__nv_")) mark_pure(function);
  }
  weaken_restrict(module);
  align_arrays(module);
}

void fuse_multiply_adds(llvm::Module& module) {
  for (llvm::BinaryOperator* sum : collect<llvm::BinaryOperator>(module)) fuse(*sum);
  for (llvm::Instruction* instruction : collect(module)) {
    if (llvm::isa<llvm::FPMathOperator>(instruction)) instruction->setHasAllowContract(false);
  }
}

bool link_libdevice(llvm::Module& module) {
  const auto is_wanted = [](const llvm::Function& function) {
    return function.isDeclaration() && function.getName().starts_with("__nv_") &&
           !function.use_empty();
  };
  if (llvm::none_of(module, is_wanted)) return false;
  const bool fast_math = uses_fast_math(module);
  llvm::SmallPtrSet<const llvm::Function*, 16> ours;
  for (const llvm::Function& function : module) {
    if (!function.isDeclaration()) ours.insert(&function);
  }
  link_needed(module, read_bitcode_lazily(resource_bytes("lib/libdevice.bc"), module.getContext()));
  // libdevice asks how the program was compiled.
  for (llvm::CallInst* call : collect<llvm::CallInst>(module)) {
    if (callee_name(*call) != "__nvvm_reflect") continue;
    llvm::StringRef question;
    llvm::getConstantStringInfo(call->getArgOperand(0)->stripPointerCasts(), question);
    const int answer = question == "__CUDA_ARCH" ? 750
                       : question == "__CUDA_FTZ"
                           ? fast_math
                           : question.starts_with("__CUDA_PREC") && !fast_math;
    replace_and_erase(call, llvm::ConstantInt::get(call->getType(), answer));
  }
  // Its functions are meant to be fused, as nvcc does, but not where a product is also used
  // rounded.
  for (llvm::BinaryOperator* operation : collect<llvm::BinaryOperator>(module)) {
    if (operation->getType()->isFloatingPointTy() && !ours.contains(operation->getFunction())) {
      operation->setHasAllowContract(operation->getOpcode() != llvm::Instruction::FMul ||
                                     operation->hasOneUse());
    }
  }
  fuse_multiply_adds(module);
  return true;
}

}  // namespace cuvee::kernel
