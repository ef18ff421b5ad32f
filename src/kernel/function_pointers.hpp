#pragma once

#include <cstdint>
#include <string_view>

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace cuvee::kernel {

/// What a pointer to this function holds, in every kernel alike.
uint64_t function_number(const llvm::Function& function);
uint64_t function_number(std::string_view symbol);

/// Replaces the addresses of functions by their numbers, and each indirect call by a choice among
/// the module's functions that carry `call_target_attribute`.
void number_function_pointers(llvm::Module& module);

inline constexpr const char* call_target_attribute = "cuvee.call-target";

}  // namespace cuvee::kernel
