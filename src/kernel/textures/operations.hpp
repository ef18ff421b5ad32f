// Texture and surface operations in IR. cuvee/detail/texture_form.hpp declares them.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <optional>

#include "cuvee/detail/texture_form.hpp"
#include "kernel/variant.hpp"

namespace cuvee::textures {

inline constexpr llvm::StringLiteral lookup_name = "cuvee_texture_lookup";
inline constexpr llvm::StringLiteral fetch_name = "cuvee_texture_fetch";
inline constexpr llvm::StringLiteral read_name = "cuvee_surface_read";
inline constexpr llvm::StringLiteral write_name = "cuvee_surface_write";

/// The places of operands, after the form.
enum Operand : uint8_t {
  handle_operand = 1,
  layer_operand = 2,  // From here, of a lookup.
  point_operand = 3,
  level_operand = 6,
  gradients_operand = 7,
  cell_operand = 2,  // From here, of the others.
  last_operand = 5,  // A fetch's level, or what a write stores.
};

bool is_operation(llvm::StringRef name);
std::vector<llvm::CallInst*> operations_in(llvm::Module& module);
Form form_of(const llvm::CallInst& operation);

llvm::CallInst* call_operation(llvm::IRBuilderBase& builder, llvm::StringRef name, Form form,
                               llvm::ArrayRef<llvm::Value*> operands);

/// Where among a kernel's arguments a handle comes from, if it does.
std::optional<kernel::HandlePlace> place_of_handle(llvm::Value* handle);
std::vector<kernel::HandlePlace> handles_of(llvm::Module& module);

/// Tells each operation the mode of its handle, where the facts have it.
void fix_modes(llvm::Module& module, const kernel::Signature& signature,
               const kernel::Facts& facts);
/// Zero if it was not told.
uint32_t fixed_mode(const llvm::CallInst& operation);

}  // namespace cuvee::textures
