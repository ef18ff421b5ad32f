#include "autodiff/textures.hpp"

#include "kernel/library.hpp"
#include "kernel/operations.hpp"
#include "kernel/prepare.hpp"
#include "kernel/textures/description.hpp"
#include "kernel/textures/operations.hpp"
#include "support/error.hpp"
#include "support/ir.hpp"

namespace cuvee::autodiff {
namespace {

llvm::Function& add_texture_parameters(llvm::Function& old, size_t handles) {
  llvm::LLVMContext& context = old.getContext();
  llvm::SmallVector<llvm::Type*> types(old.getFunctionType()->params());
  types.append(handles * texture_parameter_count, llvm::PointerType::getUnqual(context));
  auto* kernel = llvm::Function::Create(llvm::FunctionType::get(old.getReturnType(), types, false),
                                        old.getLinkage(), "", old.getParent());
  kernel->copyAttributesFrom(&old);
  kernel->setMemoryEffects(llvm::MemoryEffects::unknown());
  kernel->setSubprogram(old.getSubprogram());
  kernel->splice(kernel->begin(), &old);
  for (llvm::Argument& argument : old.args())
    argument.replaceAllUsesWith(kernel->getArg(argument.getArgNo()));
  llvm::AttrBuilder description(context);
  description.addAlignmentAttr(8).addByValAttr(
      llvm::ArrayType::get(llvm::Type::getInt32Ty(context), sizeof(textures::Description) / 4));
  for (size_t index = old.arg_size(); index < types.size(); index += texture_parameter_count)
    kernel->addParamAttrs(index + texture_description, description);
  kernel->takeName(&old);
  old.eraseFromParent();
  return *kernel;
}

void flatten(llvm::Module& module) {
  kernel::name_operations(module);
  kernel::inline_calls(module, false);
  kernel::simplify(module);
}

/// The number of places if its handle is at none of them.
size_t index_of_handle(const llvm::CallInst& operation,
                       llvm::ArrayRef<kernel::HandlePlace> places) {
  const auto place = textures::place_of_handle(operation.getArgOperand(textures::handle_operand));
  return llvm::find(places, place) - places.begin();
}

}  // namespace

std::vector<TextureUse> typical_uses(llvm::Module& module,
                                     llvm::ArrayRef<kernel::HandlePlace> places) {
  flatten(module);
  std::vector<TextureUse> uses(places.size());
  for (const llvm::CallInst* operation : textures::operations_in(module)) {
    const size_t index = index_of_handle(*operation, places);
    if (index == places.size()) continue;
    const textures::Form form = textures::form_of(*operation);
    const unsigned channels = places[index].is_surface ? form.size / 4 : form.size;
    const textures::Mode mode = {.alive = true,
                                 .shape = form.shape,
                                 .buffer = callee_name(*operation) == textures::fetch_name,
                                 .encoding = textures::Encoding::real,
                                 .channel_bytes = 4,
                                 .channels = std::max(channels, 1U),
                                 .address_x = textures::Address::clamp,
                                 .address_y = textures::Address::clamp,
                                 .address_z = textures::Address::clamp,
                                 .linear = callee_name(*operation) == textures::lookup_name};
    uses[index] = {std::bit_cast<uint32_t>(mode), TextureValue::hardware};
  }
  return uses;
}

void expose_texels(llvm::Module& module, llvm::ArrayRef<kernel::HandlePlace> places,
                   llvm::ArrayRef<TextureUse> uses) {
  flatten(module);
  const size_t first = kernel::kernel_of(module).arg_size();
  llvm::Function& kernel = add_texture_parameters(kernel::kernel_of(module), places.size());
  const auto choose = [&](llvm::CallInst& operation) -> std::optional<textures::Replacement> {
    const size_t index = index_of_handle(operation, places);
    if (index == places.size()) return std::nullopt;
    const TextureUse& use = uses[index];
    if (textures::form_of(operation).action == textures::Action::with_gradients &&
        std::bit_cast<textures::Mode>(use.mode).anisotropic) {
      fail("{}anisotropic filtering has no derivative", source_position(operation));
    }
    textures::Replacement replacement = {{use.mode, uint32_t(use.value), use.has_stand_in}};
    for (size_t part = 0; part < texture_parameter_count; ++part)
      replacement.values.push_back(kernel.getArg(first + index * texture_parameter_count + part));
    return replacement;
  };
  textures::replace_operations(module, "plain", "lib/autodiff_builtins.bc", choose);
}

}  // namespace cuvee::autodiff
