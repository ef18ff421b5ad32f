#pragma once

#include <llvm/Target/TargetMachine.h>

#include <memory>
#include <string>

namespace cuvee {

inline constexpr const char* host_triple = "x86_64-conda-linux-gnu";
inline constexpr const char* device_triple = "nvptx64-nvidia-cuda";

struct Target {
  std::string triple;
  std::string processor;
  std::string features;

  /// Never fuses a product into a sum by itself: that is decided earlier, once for all variants.
  std::unique_ptr<llvm::TargetMachine> machine(llvm::CodeGenOptLevel level) const;
};

/// Registers the back ends with LLVM. Safe to call often.
void initialize_targets();

std::string emit_code(llvm::Module& module, llvm::TargetMachine& machine,
                      llvm::CodeGenFileType type);

}  // namespace cuvee
