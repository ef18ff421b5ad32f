// PTX's texture and surface instructions, which become the operations that CUDA's functions do.
#include "kernel/ptx/instruction.hpp"
#include "kernel/textures/operations.hpp"

namespace cuvee::kernel::ptx {
namespace {

using textures::Action;
using textures::Form;

/// "[handle, {layer, x, y}]", taken apart.
struct Target {
  Target(Instruction& in, size_t index, llvm::Type* type) {
    const auto* found = llvm::find_if(textures::shapes, [&](auto& row) { return in.has(row.ptx); });
    const auto parts = in.parts(index);
    if (found == std::end(textures::shapes) || parts.size() != 2) in.reject();
    shape = textures::Shape(found - std::begin(textures::shapes));
    handle = in.read(parts[0], in.builder.getInt64Ty());
    llvm::ArrayRef<Operand> rest =
        parts[1].parts.empty() ? parts.drop_front() : llvm::ArrayRef(parts[1].parts);
    layer = found->layered ? in.read(rest.consume_front(), in.builder.getInt32Ty())
                           : in.builder.getInt32(0);
    point = read_vector(in, rest, type);
    cell = {point[0], point[1], found->layered ? layer : point[2]};
  }

  std::array<Value*, 3> read_vector(Instruction& in, llvm::ArrayRef<Operand> parts,
                                    llvm::Type* type) const {
    std::array<Value*, 3> vector{};
    vector.fill(llvm::Constant::getNullValue(type));
    const size_t count = textures::shapes[int(shape)].coordinates;
    if (parts.size() < count) in.reject();
    for (size_t axis = 0; axis < count; ++axis) vector[axis] = in.read(parts[axis], type);
    return vector;
  }

  textures::Shape shape;
  Value* handle;
  Value* layer;
  std::array<Value*, 3> point;
  std::array<Value*, 3> cell;
};

void look_up(Instruction& in) {
  llvm::Type* type = in.type(1).element;
  const Target target(in, 1, type);
  Form form = {.shape = target.shape, .size = 4, .integers = !in.type().is_float()};
  in.has("base");
  form.action = in.opcode() == "tld4" ? Action::gather
                : in.has("level")     ? Action::at_level
                : in.has("grad")      ? Action::with_gradients
                                      : Action::sample;
  const size_t extra = form.action == Action::with_gradients ? 2 : form.action == Action::at_level;
  if (form.action == Action::gather)
    form.option = llvm::StringRef("rgba").find(in.which({"r", "g", "b", "a"}));
  if (!in.has("v4") || in.type().bits() != 32 || in.type(1).bits() != 32 ||
      in.operand_count() != 2 + extra)
    in.reject();
  Value* zero = llvm::Constant::getNullValue(type);
  Value* level = extra == 1 ? in.read(2, type) : zero;
  llvm::SmallVector<Value*> operands = {target.handle};
  if (type->isFloatTy()) {
    operands.push_back(target.layer);
    llvm::append_range(operands, target.point);
    operands.push_back(level);
    for (size_t index = 2; index < 4 && extra == 2; ++index)
      llvm::append_range(operands, target.read_vector(in, in.parts(index), type));
    operands.resize(textures::gradients_operand + 5, zero);
  } else {
    if (form.action != Action::sample || form.shape != textures::Shape::line) in.reject();
    operands.push_back(target.cell[0]);
  }
  Value* result = call_operation(
      in.builder, type->isFloatTy() ? textures::lookup_name : textures::fetch_name, form, operands);
  for (const auto& [index, part] : llvm::enumerate(in.parts(0).take_front(4)))
    in.write(part, in.builder.CreateExtractElement(result, index));
}

void access_surface(Instruction& in) {
  llvm::IRBuilder<>& builder = in.builder;
  const bool writes = in.opcode() == "sust";
  const Target target(in, writes ? 0 : 1, builder.getInt32Ty());
  const auto parts = in.parts(writes ? 1 : 0);
  in.ignore({"v2", "v4", "ca", "cg", "cs", "cv", "wb", "wt"});
  const unsigned bits = in.type().bits();
  const unsigned boundary = in.has("zero") ? 0 : in.has("clamp") ? 1 : 2;
  const Form form = {target.shape, {}, unsigned(parts.size()) * bits / 8, boundary, true};
  in.has("trap");
  if (!in.has("b") || form.size > 16) in.reject();
  llvm::Type* all = llvm::FixedVectorType::get(in.type().element, 128 / bits);
  llvm::SmallVector<Value*> operands = {target.handle};
  llvm::append_range(operands, target.cell);
  if (writes) {
    Value* value = llvm::Constant::getNullValue(all);
    for (const auto& [index, part] : llvm::enumerate(parts))
      value = builder.CreateInsertElement(value, in.read(part, in.type().element), index);
    operands.push_back(
        builder.CreateBitCast(value, llvm::FixedVectorType::get(builder.getFloatTy(), 4)));
    call_operation(builder, textures::write_name, form, operands);
    return;
  }
  Value* value =
      builder.CreateBitCast(call_operation(builder, textures::read_name, form, operands), all);
  for (const auto& [index, part] : llvm::enumerate(parts))
    in.write(part, builder.CreateExtractElement(value, index));
}

}  // namespace

void add_texture_handlers(Handlers& handlers) {
  handlers["tex"] = handlers["tld4"] = look_up;
  handlers["suld"] = handlers["sust"] = access_surface;
}

}  // namespace cuvee::kernel::ptx
