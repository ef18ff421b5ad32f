#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace llvm {
class GlobalVariable;
}

namespace cuvee::kernel {

/// A device variable as it is before the program starts. It lives outside every compiled kernel,
/// so that all kernels and all their variants see the same one.
struct Variable {
  /// Eight bytes of `initial` to which another variable's address must be added.
  struct Reference {
    size_t offset;
    std::string symbol;
  };

  size_t size = 0;
  size_t alignment = 1;
  bool managed = false;
  std::string initial;  ///< Empty if it is all zeros.
  std::vector<Reference> references;
};

Variable describe_variable(const llvm::GlobalVariable& global);

}  // namespace cuvee::kernel
