#pragma once

#include "device/device.hpp"

namespace cuvee::gpu {

/// A table in the PTX, to be filled with the address of each of the kernel's variables.
inline constexpr const char* address_table_name = "cuvee$addresses";

/// The name in the PTX of the kernel's own copy of a __constant__ variable.
inline std::string copy_name(const std::string& symbol) { return "cuvee$" + symbol + "$copy"; }

/// Optimises a prepared and specialised kernel, and returns its PTX.
std::string compile(llvm::Module& module, const kernel::Facts& facts, int architecture,
                    Stage stage);

}  // namespace cuvee::gpu
