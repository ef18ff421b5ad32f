#include "device/cpu/lower_state.hpp"

#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/ReplaceConstant.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "device/cpu/primitives.hpp"
#include "kernel/address_space.hpp"
#include "kernel/library.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

using llvm::Value;

constexpr llvm::StringLiteral register_prefix = "llvm.nvvm.read.ptx.sreg.";

/// The registers that are fields of `BlockState`.
const llvm::StringMap<size_t> register_offsets = [] {
  llvm::StringMap<size_t> offsets = {
      {"dynamic_smem_size", offsetof(BlockState, dynamic_shared_bytes)},
      {"smid", offsetof(BlockState, multiprocessor)},
      {"nsmid", offsetof(BlockState, multiprocessor_count)},
      {"envreg1", offsetof(BlockState, workspace)},
      {"envreg2", offsetof(BlockState, workspace) + 4}};
  for (size_t axis = 0; axis < 3; ++axis) {
    const std::string suffix = {'.', char('x' + axis)};
    offsets["ctaid" + suffix] = offsetof(BlockState, block_index) + 4 * axis;
    offsets["ntid" + suffix] = offsetof(BlockState, block_size) + 4 * axis;
    offsets["nctaid" + suffix] = offsetof(BlockState, grid_size) + 4 * axis;
  }
  return offsets;
}();

Value* load_field(llvm::IRBuilderBase& builder, llvm::Type* type, Value* base, size_t offset) {
  return builder.CreateLoad(type, builder.CreateConstGEP1_64(builder.getInt8Ty(), base, offset));
}

/// The block's shape, and where one thread is in it.
class Geometry {
 public:
  Geometry(llvm::IRBuilderBase& builder, Value* state, const kernel::Facts& facts, Layout layout)
      : builder_(builder), layout_(layout) {
    for (size_t axis = 0; axis < 3; ++axis) {
      size_[axis] = facts.knows_block() ? builder.getInt32(facts.block[axis])
                                        : load_field(builder, builder.getInt32Ty(), state,
                                                     offsetof(BlockState, block_size) + 4 * axis);
    }
  }

  Value* group_count() {
    Value* rows = builder_.CreateMul(size_[1], size_[2]);
    return layout_.by_rows ? builder_.CreateMul(groups_for(size_[0]), rows)
                           : groups_for(builder_.CreateMul(size_[0], rows));
  }

  /// Adds the thread's registers, and "exists", which is false for lanes that pad a vector.
  void locate(Value* group, llvm::StringMap<Value*>& registers) {
    Value* lane = lane_in_vector(builder_, layout_.lanes);
    Value* linear = thread_in(group, lane);
    Value* rest = layout_.by_rows ? group : linear;
    Value* x = take_digit(rest, layout_.by_rows ? groups_for(size_[0]) : size_[0], 0);
    registers["tid.x"] = layout_.by_rows ? thread_in(x, lane) : x;
    registers["tid.y"] = take_digit(rest, size_[1], 1);
    registers["tid.z"] = rest;
    registers["laneid"] =
        layout_.lanes == warp_size ? lane : builder_.CreateAnd(linear, warp_size - 1);
    registers["warpid"] = builder_.CreateUDiv(linear, builder_.getInt32(warp_size));

    Value* limit = layout_.by_rows
                       ? size_[0]
                       : builder_.CreateMul(size_[0], builder_.CreateMul(size_[1], size_[2]));
    const auto* known = llvm::dyn_cast<llvm::ConstantInt>(limit);
    const bool padded = layout_.lanes > 1 && (!known || known->getZExtValue() % layout_.lanes != 0);
    if (padded) {
      registers["exists"] =
          builder_.CreateICmpULT(layout_.by_rows ? registers["tid.x"] : linear, limit);
    }
  }

 private:
  Value* groups_for(Value* threads) {
    return builder_.CreateUDiv(builder_.CreateAdd(threads, builder_.getInt32(layout_.lanes - 1)),
                               builder_.getInt32(layout_.lanes));
  }

  Value* thread_in(Value* group, Value* lane) {
    return builder_.CreateAdd(builder_.CreateMul(group, builder_.getInt32(layout_.lanes)), lane);
  }

  /// Splits off the lowest digit of a mixed-radix number.
  Value* take_digit(Value*& number, Value* radix, size_t axis) {
    Value* one = builder_.getInt32(1);
    if (std::all_of(size_.begin() + axis + 1, size_.end(),
                    [&](Value* size) { return size == one; })) {
      return std::exchange(number, builder_.getInt32(0));
    }
    if (radix == one) return builder_.getInt32(0);
    Value* digit = builder_.CreateURem(number, radix);
    number = builder_.CreateUDiv(number, radix);
    return digit;
  }

  llvm::IRBuilderBase& builder_;
  Layout layout_;
  std::array<Value*, 3> size_{};
};

/// The callee's view of a struct passed by value at `address`.
Value* own_copy(llvm::IRBuilder<>& builder, const llvm::Argument& argument, Value* address,
                bool source_may_change) {
  if (!source_may_change && is_only_read(argument)) return address;
  llvm::AllocaInst* copy = builder.CreateAlloca(argument.getParamByValType());
  const llvm::DataLayout& layout = copy->getDataLayout();
  const llvm::Align alignment = argument.getParamAlign().valueOrOne();
  copy->setAlignment(std::max(alignment, copy->getAlign()));
  builder.CreateMemCpy(copy, alignment, address, alignment,
                       layout.getTypeAllocSize(copy->getAllocatedType()));
  return copy;
}

/// Moves a function's body into one with the state parameters. Calls still name the old one.
llvm::Function* add_state_parameters(llvm::Function& old, const kernel::Signature* signature) {
  llvm::LLVMContext& context = old.getContext();
  llvm::Type* pointer = llvm::PointerType::getUnqual(context);
  llvm::SmallVector<llvm::Type*> types = {pointer, pointer, llvm::Type::getInt32Ty(context)};
  if (signature) {
    types.append({pointer, pointer});
  } else {
    llvm::append_range(types, old.getFunctionType()->params());
  }
  auto* function = llvm::Function::Create(
      llvm::FunctionType::get(old.getReturnType(), types, false),
      llvm::GlobalValue::InternalLinkage, "scalar." + old.getName(), old.getParent());
  function->splice(function->begin(), &old);
  llvm::IRBuilder<> builder(&*function->getEntryBlock().begin());
  for (llvm::Argument& argument : old.args()) {
    Value* value = nullptr;
    if (signature) {
      value = builder.CreateConstGEP1_64(builder.getInt8Ty(), function->getArg(arguments_parameter),
                                         signature->parameters[argument.getArgNo()].offset);
      if (!argument.hasByValAttr()) value = builder.CreateLoad(argument.getType(), value);
    } else {
      value = function->getArg(state_parameters + argument.getArgNo());
    }
    argument.replaceAllUsesWith(
        argument.hasByValAttr() ? own_copy(builder, argument, value, !signature) : value);
  }
  return function;
}

void redirect_calls(llvm::Function& old, llvm::Function& function) {
  for (llvm::User* user : llvm::make_early_inc_range(old.users())) {
    auto* call = llvm::cast<llvm::CallInst>(user);
    llvm::SmallVector<Value*> arguments;
    for (unsigned index = 0; index < state_parameters; ++index) {
      arguments.push_back(call->getFunction()->getArg(index));
    }
    llvm::append_range(arguments, call->args());
    replace_and_erase(call, llvm::IRBuilder<>(call).CreateCall(&function, arguments));
  }
  old.eraseFromParent();
}

void lower_registers(llvm::Function& function, bool is_kernel, const kernel::Facts& facts,
                     Layout layout) {
  llvm::BasicBlock& entry = function.getEntryBlock();
  for (llvm::AllocaInst* local : collect<llvm::AllocaInst>(function)) {
    if (local->isStaticAlloca()) local->moveBefore(entry.begin());
  }
  llvm::IRBuilder<> builder(&entry, entry.getFirstNonPHIOrDbgOrAlloca());
  Value* state = function.getArg(state_parameter);
  llvm::StringMap<Value*> registers;
  Geometry(builder, state, facts, layout).locate(function.getArg(group_parameter), registers);
  if (Value* exists = registers.lookup("exists"); exists && is_kernel) {
    llvm::BasicBlock* body = entry.splitBasicBlock(builder.GetInsertPoint());
    auto* skip = llvm::BasicBlock::Create(function.getContext(), "", &function);
    llvm::IRBuilder<>(skip).CreateRetVoid();
    llvm::ReplaceInstWithInst(entry.getTerminator(), llvm::BranchInst::Create(body, skip, exists));
  }
  for (llvm::CallInst* call : collect<llvm::CallInst>(function)) {
    llvm::StringRef name = callee_name(*call);
    if (name == primitive::shared_memory) {
      replace_and_erase(call, function.getArg(shared_parameter));
    } else if (name == primitive::checker) {
      builder.SetInsertPoint(call);
      replace_and_erase(call,
                        load_field(builder, call->getType(), state, offsetof(BlockState, checker)));
    } else if (name.consume_front(register_prefix)) {
      builder.SetInsertPoint(call);
      Value* value = registers.lookup(name);
      replace_and_erase(
          call, value ? value
                      : load_field(builder, call->getType(), state, register_offsets.lookup(name)));
    }
  }
}

/// Shared variables become offsets, which is what pointers into that address space hold.
void place_shared_variables(llvm::Module& module) {
  for (const auto& [variable, offset] : shared_layout(module)) {
    auto* number = llvm::ConstantInt::get(llvm::Type::getInt64Ty(module.getContext()), offset);
    llvm::convertUsersOfConstantsToInstructions({variable});
    variable->replaceAllUsesWith(llvm::ConstantExpr::getIntToPtr(number, variable->getType()));
    variable->eraseFromParent();
  }
}

/// Expands constant expressions that hide a cast between address spaces.
void expose_casts(llvm::Function& function) {
  std::vector<llvm::Instruction*> work = collect(function);
  while (!work.empty()) {
    llvm::Instruction* user = work.back();
    work.pop_back();
    for (llvm::Use& use : user->operands()) {
      auto* expression = llvm::dyn_cast<llvm::ConstantExpr>(use.get());
      if (!expression || expression->getOpcode() == llvm::Instruction::IntToPtr) continue;
      auto* phi = llvm::dyn_cast<llvm::PHINode>(user);
      llvm::Instruction* exposed = expression->getAsInstruction();
      exposed->insertBefore(
          (phi ? phi->getIncomingBlock(use)->getTerminator() : user)->getIterator());
      phi ? phi->setIncomingValueForBlock(phi->getIncomingBlock(use), exposed) : use.set(exposed);
      work.push_back(exposed);
    }
  }
}

void lower_shared_addresses(llvm::Function& function) {
  expose_casts(function);
  Value* base = function.getArg(shared_parameter);
  const auto is_shared = [](const llvm::Type* type) {
    return type->isPointerTy() && type->getPointerAddressSpace() == kernel::shared_space;
  };
  llvm::IRBuilder<> builder(function.getContext());
  const auto to_generic = [&](Value* pointer) {
    return builder.CreatePtrAdd(base, builder.CreatePtrToInt(pointer, builder.getInt64Ty()));
  };
  for (llvm::Instruction* instruction : collect(function)) {
    builder.SetInsertPoint(instruction);
    if (auto* cast = llvm::dyn_cast<llvm::AddrSpaceCastInst>(instruction)) {
      if (is_shared(cast->getSrcTy())) {
        replace_and_erase(cast, to_generic(cast->getOperand(0)));
      } else if (is_shared(cast->getDestTy())) {
        Value* offset = builder.CreatePtrDiff(builder.getInt8Ty(), cast->getOperand(0), base);
        replace_and_erase(cast, builder.CreateIntToPtr(offset, cast->getDestTy()));
      }
    } else if (!llvm::isa<llvm::CallInst>(instruction)) {
      for (const auto& [address, writes] : kernel::accesses_of(*instruction)) {
        if (is_shared(address->getType()))
          instruction->replaceUsesOfWith(address, to_generic(address));
      }
    }
  }
}

}  // namespace

std::vector<std::pair<llvm::GlobalVariable*, size_t>> shared_layout(llvm::Module& module) {
  std::vector<std::pair<llvm::GlobalVariable*, size_t>> places;
  size_t end = reserved_shared_bytes;
  for (const bool is_dynamic : {false, true}) {
    for (llvm::GlobalVariable& variable : module.globals()) {
      if (variable.getAddressSpace() != kernel::shared_space ||
          variable.isDeclaration() != is_dynamic)
        continue;
      const size_t size = module.getDataLayout().getTypeAllocSize(variable.getValueType());
      // Arrays start on a cache line, so that no vector of them straddles two.
      const size_t wanted = is_dynamic ? 1024 : size >= 64 ? 64 : 1;
      const size_t offset =
          llvm::alignTo(end, std::max<size_t>(variable.getAlign().valueOrOne().value(), wanted));
      if (!is_dynamic) end = offset + size;
      places.emplace_back(&variable, offset);
    }
  }
  return places;
}

bool is_special_register(llvm::StringRef intrinsic) {
  return intrinsic.consume_front(register_prefix) &&
         (register_offsets.contains(intrinsic) ||
          llvm::is_contained({"tid.x", "tid.y", "tid.z", "laneid", "warpid"}, intrinsic));
}

bool reads_launch_state(const llvm::Instruction& instruction) {
  if (!llvm::isa<llvm::LoadInst>(instruction)) return false;
  llvm::APInt offset(64, 0);
  const auto* source =
      llvm::dyn_cast<llvm::Argument>(instruction.getOperand(0)->stripAndAccumulateConstantOffsets(
          instruction.getDataLayout(), offset, true));
  return source &&
         (source->getArgNo() == state_parameter || source->getArgNo() == arguments_parameter);
}

Value* lane_in_vector(llvm::IRBuilderBase& builder, unsigned lanes) {
  if (lanes == 1) return builder.getInt32(0);
  return call_pure(builder, primitive::lane, builder.getInt32Ty());
}

Value* group_count(llvm::IRBuilderBase& builder, Value* state, const kernel::Facts& facts,
                   Layout layout) {
  return Geometry(builder, state, facts, layout).group_count();
}

llvm::Function& lower_state(llvm::Module& module, const kernel::Facts& facts, Layout layout) {
  const kernel::Signature signature = kernel::find_signature(module);
  for (const std::string& symbol : signature.variables) {
    module.getNamedGlobal(symbol)->setName(variable_prefix + symbol);
    module.getNamedGlobal((variable_prefix + symbol).str())->setDSOLocal(false);
  }
  place_shared_variables(module);

  const llvm::Function* old_kernel = &kernel::kernel_of(module);
  llvm::Function* kernel = nullptr;
  std::vector<std::pair<llvm::Function*, llvm::Function*>> moved;
  for (llvm::Function* old : llvm::to_vector(llvm::make_pointer_range(module))) {
    if (old->isDeclaration()) {
      old->setDSOLocal(false);
      continue;
    }
    moved.emplace_back(old, add_state_parameters(*old, old == old_kernel ? &signature : nullptr));
    if (old == old_kernel) kernel = moved.back().second;
  }
  for (const auto& [old, function] : moved) {
    redirect_calls(*old, *function);
    lower_registers(*function, function == kernel, facts, layout);
    lower_shared_addresses(*function);
  }
  kernel->setLinkage(llvm::GlobalValue::ExternalLinkage);
  return *kernel;
}

}  // namespace cuvee::cpu
