// NVIDIA's headers and Clang's own say much in inline PTX. Each asm statement is translated into a
// function of its own, with its registers as local variables, and that is inlined on success.
#include "kernel/ptx/reader.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <map>

#include "kernel/ptx/instruction.hpp"
#include "support/error.hpp"
#include "support/ir.hpp"

namespace cuvee::kernel::ptx {
namespace {

constexpr const char* reason_kind = "cuvee.unread";

const Handlers& handlers() {
  static const Handlers table = [] {
    Handlers all;
    add_arithmetic_handlers(all);
    add_bit_handlers(all);
    add_comparison_handlers(all);
    add_matrix_handlers(all);
    add_memory_handlers(all);
    add_memory_barrier_handlers(all);
    add_texture_handlers(all);
    add_thread_handlers(all);
    return all;
  }();
  return table;
}

/// LLVM's builder trusts its caller, so an instruction's type must suit it before that is called.
bool has_suitable_type(const Instruction& in) {
  const auto is_among = [&](llvm::StringRef names) {
    return llvm::is_contained(llvm::split(names, ' '), in.opcode());
  };
  if (in.type_count() == 0) return true;
  const Type& type = in.type();
  if (is_among("copysign testp rcp sqrt rsqrt fma")) return type.is_float();
  if (is_among("lop3 shf bmsk prmt")) return type.element->isIntegerTy(32);
  if (is_among("mbarrier")) return type.element->isIntegerTy(64);
  if (is_among("bfe bfi bfind shl shr clz popc brev rem mul24 mad24 addc subc madc cvta suld sust"))
    return !type.is_float() && type.bits() >= 8;
  return !is_among("and or xor not cnot") || !type.is_float();
}

class Translator {
 public:
  /// The function takes the statement's inputs, and then the address of the carry flag.
  explicit Translator(llvm::Function& function)
      : function_(function),
        builder_(llvm::BasicBlock::Create(function.getContext(), "", &function)) {}

  void translate(const llvm::InlineAsm& assembly) {
    const auto outputs = bind_operands(assembly);
    for (const Statement& statement : parse(assembly.getAsmString())) translate(statement);
    for (const auto& [name, block] : labels_) {
      if (!defined_labels_.contains(name)) fail("the PTX label '{}' is not defined", name);
    }
    llvm::Type* type = function_.getReturnType();
    Value* result = type->isVoidTy() ? nullptr : llvm::PoisonValue::get(type);
    for (const auto& [index, slot] : llvm::enumerate(outputs)) {
      Value* bits = builder_.CreateLoad(slot->getAllocatedType(), slot);
      Value* value = builder_.CreateBitOrPointerCast(bits, output_type(index));
      result = type->isStructTy() ? builder_.CreateInsertValue(result, value, index) : value;
    }
    result ? builder_.CreateRet(result) : builder_.CreateRetVoid();
  }

 private:
  llvm::Type* output_type(size_t index) const {
    llvm::Type* type = function_.getReturnType();
    return type->isStructTy() ? type->getStructElementType(index) : type;
  }

  llvm::AllocaInst* declare(const std::string& name, llvm::Type* type, unsigned count = 1) {
    if (type->isAggregateType()) fail("an operand of this asm statement is not a number");
    llvm::IRBuilder<> entry(&function_.getEntryBlock(), function_.getEntryBlock().begin());
    llvm::Type* bits = entry.getIntNTy(function_.getDataLayout().getTypeSizeInBits(type) * count);
    llvm::AllocaInst* slot = entry.CreateAlloca(bits);
    entry.CreateStore(llvm::Constant::getNullValue(bits), slot);
    return scopes_.back()[name] = slot;
  }

  std::vector<llvm::AllocaInst*> bind_operands(const llvm::InlineAsm& assembly) {
    std::vector<llvm::AllocaInst*> outputs;
    llvm::Argument* input = function_.arg_begin();
    const auto constraints = assembly.ParseConstraints();
    for (const auto& [index, constraint] : llvm::enumerate(constraints)) {
      if (constraint.isIndirect) fail("memory operands of asm statements are not supported");
      const std::string name = std::format("${}", index);
      if (constraint.Type == llvm::InlineAsm::isOutput) {
        outputs.push_back(declare(name, output_type(outputs.size())));
      } else if (constraint.Type == llvm::InlineAsm::isInput) {
        llvm::AllocaInst* slot = declare(name, input->getType());
        Value* bits = builder_.CreateBitOrPointerCast(input++, slot->getAllocatedType());
        unsigned tied = 0;
        if (llvm::to_integer(constraint.Codes[0], tied)) slot = outputs[tied];
        builder_.CreateStore(builder_.CreateZExtOrTrunc(bits, slot->getAllocatedType()), slot);
      }
    }
    return outputs;
  }

  llvm::AllocaInst* find_register(const std::string& name) const {
    for (const auto& scope : llvm::reverse(scopes_)) {
      if (llvm::AllocaInst* slot = scope.lookup(name)) return slot;
    }
    return nullptr;
  }

  llvm::BasicBlock* new_block() {
    return llvm::BasicBlock::Create(function_.getContext(), "", &function_);
  }

  llvm::BasicBlock* label(const std::string& name) {
    llvm::BasicBlock*& block = labels_[name];
    if (!block) block = new_block();
    return block;
  }

  void continue_in(llvm::BasicBlock* block) {
    if (!builder_.GetInsertBlock()->getTerminator()) builder_.CreateBr(block);
    builder_.SetInsertPoint(block);
  }

  void translate(const Statement& statement) {
    switch (statement.kind) {
      case Statement::Kind::open_scope:
        scopes_.emplace_back();
        return;
      case Statement::Kind::close_scope:
        if (scopes_.size() == 1) fail("a PTX scope spans several asm statements");
        scopes_.pop_back();
        return;
      case Statement::Kind::label:
        if (!defined_labels_.insert(statement.words[0]).second) fail("a PTX label is repeated");
        return continue_in(label(statement.words[0]));
      case Statement::Kind::declaration:
        return translate_declaration(statement);
      case Statement::Kind::instruction:
        return translate_instruction(statement);
    }
  }

  void translate_declaration(const Statement& statement) {
    const std::optional<Type> type = Type::parse(statement.words.back(), function_.getContext());
    if (!type || statement.words.size() != 2) {
      fail("the PTX declaration '.{}' is not supported", statement.spelling());
    }
    for (const Operand& name : statement.operands) declare(name.text, type->element, type->count);
  }

  void translate_instruction(const Statement& statement) {
    Instruction instruction(
        statement, builder_, [this](const std::string& name) { return find_register(name); },
        function_.getArg(function_.arg_size() - 1));
    llvm::BasicBlock* next = new_block();
    if (!statement.guard.text.empty()) {
      llvm::BasicBlock* guarded = new_block();
      builder_.CreateCondBr(instruction.read(statement.guard, builder_.getInt1Ty()), guarded, next);
      builder_.SetInsertPoint(guarded);
    }
    if (instruction.opcode() == "bra") {
      builder_.CreateBr(label(instruction.operand(0).text));
    } else {
      const auto handler = handlers().lookup(instruction.opcode());
      if (!handler || !has_suitable_type(instruction)) instruction.reject();
      handler(instruction);
      instruction.check_modifiers();
    }
    continue_in(next);
  }

  llvm::Function& function_;
  llvm::IRBuilder<> builder_;
  std::vector<llvm::StringMap<llvm::AllocaInst*>> scopes_{1};
  std::map<std::string, llvm::BasicBlock*> labels_;
  std::set<std::string> defined_labels_;
};

void read(llvm::CallInst* call, Value* carry) {
  llvm::SmallVector<Value*> arguments(call->args());
  arguments.push_back(carry);
  const auto types = types_of(arguments);
  llvm::Function* function =
      llvm::Function::Create(llvm::FunctionType::get(call->getType(), types, false),
                             llvm::GlobalValue::InternalLinkage, "", call->getModule());
  try {
    Translator(*function).translate(*llvm::cast<llvm::InlineAsm>(call->getCalledOperand()));
    if (llvm::verifyFunction(*function)) fail("the types in this PTX do not fit its instructions");
    llvm::CallInst* replacement = llvm::IRBuilder<>(call).CreateCall(function, arguments);
    replace_and_erase(call, replacement);
    llvm::InlineFunctionInfo unused;
    llvm::InlineFunction(*replacement, unused, false, nullptr, false);
  } catch (const Error& error) {
    llvm::LLVMContext& context = call->getContext();
    call->setMetadata(reason_kind,
                      llvm::MDNode::get(context, llvm::MDString::get(context, error.what())));
  }
  function->eraseFromParent();
}

}  // namespace

void read_inline_ptx(llvm::Module& module) {
  std::map<llvm::Function*, Value*> carries;
  // Backwards, since splitting a block costs as much as is left in it.
  const auto calls = collect<llvm::CallInst>(module);
  for (llvm::CallInst* call : llvm::reverse(calls)) {
    if (!call->isInlineAsm()) continue;
    Value*& carry = carries[call->getFunction()];
    if (!carry) {
      llvm::IRBuilder<> entry(&*call->getFunction()->getEntryBlock().begin());
      carry = entry.CreateAlloca(entry.getInt1Ty());
    }
    read(call, carry);
  }
}

std::string why_unread(const llvm::CallInst& assembly) {
  const llvm::MDNode* reason = assembly.getMetadata(reason_kind);
  return reason ? llvm::cast<llvm::MDString>(reason->getOperand(0))->getString().str()
                : "this inline PTX is not supported";
}

}  // namespace cuvee::kernel::ptx
