#pragma once

#include <llvm/IR/Instructions.h>

#include <string>

namespace cuvee::kernel::ptx {

/// Replaces inline PTX by plain IR, NVVM intrinsics and libdevice calls. A statement that cannot
/// be read stays as it is, since it may yet prove to be dead.
void read_inline_ptx(llvm::Module& module);

/// Why a remaining asm statement could not be read.
std::string why_unread(const llvm::CallInst& assembly);

}  // namespace cuvee::kernel::ptx
