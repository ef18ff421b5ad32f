// The way into differentiation. Each function takes a module that `autodiff::prepare` has made.
#pragma once

#include <llvm/IR/Module.h>

#include "autodiff/request.hpp"

namespace cuvee::autodiff {

/// Leaves the module in canonical form, which `differentiate` does not take.
Interface find_interface(llvm::Module& module);

struct Derivative {
  Plan plan;
  std::string report;
  std::unique_ptr<llvm::Module> module;
  /// The kernel that measures the plan's extents, if it has any of unknown length.
  std::unique_ptr<llvm::Module> measuring;
};

/// Uses up the module to make its kernel's derivative, prepared for a device to compile. Throws,
/// naming the line, where that cannot be done.
Derivative differentiate(llvm::Module& module, const Request& request);

/// The number of 64-bit words in the generated kernel's last parameter.
size_t extra_word_count(size_t roots);

}  // namespace cuvee::autodiff
