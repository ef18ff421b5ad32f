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
  stored_operand = 5,
};

bool is_operation(llvm::StringRef name);
std::vector<llvm::CallInst*> operations_in(llvm::Module& module);
Form form_of(const llvm::CallInst& operation);

llvm::CallInst* call_operation(llvm::IRBuilderBase& builder, llvm::StringRef name, Form form,
                               llvm::ArrayRef<llvm::Value*> operands);

/// Where among a kernel's arguments a handle comes from, if it does.
std::optional<kernel::HandlePlace> place_of_handle(llvm::Value* handle);
void find_handles(llvm::Module& module, kernel::Signature& signature);

/// Tells each operation the mode of its handle, where the facts have it.
void fix_modes(llvm::Module& module, const kernel::Signature& signature,
               const kernel::Facts& facts);
/// Zero if it was not told.
uint32_t fixed_mode(const llvm::CallInst& operation);

/// What a function that replaces an operation takes before the form, and between that and the
/// handle.
struct Replacement {
  llvm::SmallVector<uint32_t> constants;
  llvm::SmallVector<llvm::Value*> values;
};

/// Replaces operations named cuvee_a_b by `prefix`_a_b from a library, cut down to their constants.
/// The first of those is the mode. Those that `choose` has nothing for stay.
void replace_operations(llvm::Module& module, llvm::StringRef prefix, const char* library,
                        llvm::function_ref<std::optional<Replacement>(llvm::CallInst&)> choose);

}  // namespace cuvee::textures
