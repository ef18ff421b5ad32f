// How a file's host code is tied to its device code.
#pragma once

#include <string>
#include <string_view>

#include "frontend/options.hpp"
#include "support/ir.hpp"

namespace cuvee::frontend {

/// A row of the table that every object has under the name `kernel_table_symbol(unit)`.
struct KernelTableRow {
  const void* stub;  ///< What the host's code passes to name the kernel; null in the last row.
  const char* device_name;
};

inline std::string kernel_table_symbol(const std::string& unit) { return "cuvee.kernels." + unit; }

/// Host code refers to a device variable by the undefined symbol PREFIX + UNIT + "." + NAME.
inline constexpr std::string_view variable_symbol_prefix = "cuvee.variable.";

/// Host code finds a thread-local variable of a shared library through this `void*(const char*)`.
inline constexpr std::string_view thread_local_lookup_symbol = "cuvee.find_thread_local";

/// Optimises Clang's host module and returns it as an object file.
std::string compile_host_code(llvm::Module& module, const std::string& unit,
                              const Options& options);

}  // namespace cuvee::frontend
