#pragma once

#include "device/cpu/processor.hpp"
#include "device/device.hpp"

namespace cuvee::cpu {

/// Compiles a prepared and specialised kernel. The loadable form is a record of its `Plan`, its
/// object file and, if it is checked, its `check::Description`.
std::string compile(llvm::Module& module, const kernel::Facts& facts, const Processor& processor,
                    Stage stage);

}  // namespace cuvee::cpu
