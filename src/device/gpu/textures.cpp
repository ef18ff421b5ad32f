#include "device/gpu/textures.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/InlineAsm.h>

#include <format>

#include "kernel/textures/operations.hpp"
#include "support/ir.hpp"

namespace cuvee::gpu {
namespace {

using llvm::Value;
using namespace textures;

class Lowering {
 public:
  explicit Lowering(llvm::CallInst& operation)
      : operation_(operation), builder_(&operation), form_(form_of(operation)) {}

  Value* lower() {
    const llvm::StringRef name = callee_name(operation_);
    return name == lookup_name || name == fetch_name ? lower_texture(name == fetch_name)
                                                     : lower_surface(name == write_name);
  }

 private:
  Value* operand(unsigned index) const { return operation_.getArgOperand(index); }
  const ShapeFacts& shape() const { return shapes[int(form_.shape)]; }

  static const char* constraint(const llvm::Type* type) {
    if (type->isFloatTy()) return "f";
    return type->isIntegerTy(64) ? "l" : type->isIntegerTy(32) ? "r" : "h";
  }

  std::string input(Value* value) {
    inputs_.push_back(value);
    return std::format("${}", outputs_.size() + inputs_.size() - 1);
  }

  std::string outputs(llvm::Type* type, unsigned count) {
    outputs_.assign(count, type);
    return count == 1 ? "{$0}" : count == 2 ? "{$0, $1}" : "{$0, $1, $2, $3}";
  }

  /// PTX has no vectors of three.
  std::string vector(llvm::SmallVector<Value*> values) {
    if (values.size() == 3) values.push_back(values.back());
    std::vector<std::string> names;
    for (Value* value : values) names.push_back(input(value));
    return "{" + llvm::join(names, ", ") + "}";
  }

  std::string coordinates(unsigned first, Value* layer = nullptr) {
    llvm::SmallVector<Value*> values;
    if (layer) values.push_back(layer);
    for (int axis = 0; axis < shape().coordinates; ++axis) values.push_back(operand(first + axis));
    return vector(values);
  }

  std::string address(unsigned first, unsigned layer) {
    const std::string handle = input(operand(handle_operand));
    return std::format("[{}, {}]", handle,
                       coordinates(first, shape().layered ? operand(layer) : nullptr));
  }

  llvm::CallInst* emit(const std::string& text, bool has_effects) {
    std::vector<std::string> constraints;
    for (const llvm::Type* type : outputs_)
      constraints.push_back(std::format("={}", constraint(type)));
    for (const Value* value : inputs_) constraints.emplace_back(constraint(value->getType()));
    llvm::Type* result = outputs_.empty() ? builder_.getVoidTy()
                         : outputs_.size() == 1
                             ? outputs_[0]
                             : llvm::StructType::get(builder_.getContext(), outputs_);
    auto* type = llvm::FunctionType::get(result, types_of(inputs_), false);
    llvm::CallInst* call = builder_.CreateCall(
        llvm::InlineAsm::get(type, text, llvm::join(constraints, ","), has_effects), inputs_);
    call->setDoesNotThrow();
    if (!has_effects) {
      call->setOnlyReadsMemory();
      call->addFnAttr(llvm::Attribute::WillReturn);
    }
    return call;
  }

  Value* to_channels(Value* result) {
    Value* channels = llvm::Constant::getNullValue(operation_.getType());
    for (unsigned index = 0; index < outputs_.size(); ++index) {
      Value* part = outputs_.size() == 1 ? result : builder_.CreateExtractValue(result, index);
      if (part->getType()->isIntegerTy(16)) part = builder_.CreateZExt(part, builder_.getInt32Ty());
      channels = builder_.CreateInsertElement(
          channels, builder_.CreateBitCast(part, builder_.getFloatTy()), index);
    }
    return channels;
  }

  Value* lower_texture(bool fetches) {
    const std::array opcodes = {"tex", "tex.level", "tex.grad", "tld4"};
    std::string opcode = opcodes[int(form_.action)];
    if (form_.action == Action::gather) opcode += std::format(".{}", "rgba"[form_.option]);
    // The bits are the same either way, but the driver would convert a float that is narrowed.
    const bool integers = form_.integers && !form_.residency;
    const std::string results =
        outputs(integers ? builder_.getInt32Ty() : builder_.getFloatTy(), 4);
    std::string rest = address(fetches ? cell_operand : point_operand, layer_operand);
    if (form_.action == Action::at_level) rest += ", " + input(operand(level_operand));
    for (unsigned side = 0; side < 2 && form_.action == Action::with_gradients; ++side)
      rest += ", " + coordinates(gradients_operand + 3 * side);
    std::string text =
        std::format("{}.{}.v4.{}.{} {}{}, {};", opcode, shape().ptx, integers ? "s32" : "f32",
                    fetches ? "s32" : "f32", results, form_.residency ? "|p" : "", rest);
    if (form_.residency) text = "{ .reg .pred p; " + text + " selp.f32 $0, 1.0, 0.0, p; }";
    return to_channels(emit(text, false));
  }

  Value* lower_surface(bool writes) {
    if (form_.shape >= Shape::cube) form_.shape = Shape::planes;
    const unsigned count = std::max(form_.size / 4, 1U);
    const std::string kind =
        std::format("b.{}{}.b{}.{}", shape().ptx, count > 1 ? std::format(".v{}", count) : "",
                    form_.size / count * 8, std::array{"zero", "clamp", "trap"}[form_.option]);
    llvm::Type* type = builder_.getIntNTy(form_.size < 4 ? 16 : 32);
    const std::string results = writes ? "" : outputs(type, count);
    const std::string place = address(cell_operand, cell_operand + 2);
    if (!writes)
      return to_channels(emit(std::format("suld.{} {}, {};", kind, results, place), true));
    llvm::SmallVector<Value*> values;
    for (unsigned index = 0; index < count; ++index) {
      Value* part = builder_.CreateExtractElement(operand(stored_operand), index);
      values.push_back(
          builder_.CreateTrunc(builder_.CreateBitCast(part, builder_.getInt32Ty()), type));
    }
    return emit(std::format("sust.{} {}, {};", kind, place, vector(values)), true);
  }

  llvm::CallInst& operation_;
  llvm::IRBuilder<> builder_;
  Form form_;
  llvm::SmallVector<llvm::Type*> outputs_;
  llvm::SmallVector<Value*> inputs_;
};

}  // namespace

void lower_textures(llvm::Module& module) {
  for (llvm::CallInst* operation : operations_in(module))
    replace_and_erase(operation, Lowering(*operation).lower());
}

}  // namespace cuvee::gpu
