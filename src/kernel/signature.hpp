#pragma once

#include <cstddef>
#include <cstring>
#include <string>
#include <vector>

#include "support/cache.hpp"

namespace llvm {
class Instruction;
class Module;
class Value;
}  // namespace llvm

namespace cuvee::kernel {

struct Parameter {
  size_t offset = 0;  ///< Among the packed arguments.
  size_t size = 0;
  bool accessed = false;  ///< A pointer that the kernel reads or writes through.
  bool written = false;
  bool worth_fixing = false;  ///< An integer that bounds a loop, divides or scales an index.
};

/// Where among the arguments a texture's or surface's handle is.
struct HandlePlace {
  size_t parameter = 0;
  size_t offset = 0;
  bool is_surface = false;
  bool written = false;

  bool operator==(const HandlePlace& other) const {
    return parameter == other.parameter && offset == other.offset;
  }

  uint64_t read(void* const* arguments) const {
    uint64_t handle = 0;
    std::memcpy(&handle, static_cast<const char*>(arguments[parameter]) + offset, sizeof handle);
    return handle;
  }
};

/// What a launch needs to know of a prepared kernel.
struct Signature {
  std::string symbol;
  std::vector<Parameter> parameters;
  size_t packed_size = 0;
  size_t static_shared_bytes = 0;
  size_t instruction_count = 0;
  unsigned most_threads = 1024;        ///< From __launch_bounds__.
  std::vector<std::string> variables;  ///< The device variables that it uses.
  std::vector<HandlePlace> handles;
  bool has_other_handles = false;  ///< Some that are not plainly among the arguments.
  /// Whether it may write memory that no parameter is known to point to.
  bool writes_elsewhere = false;
};

Signature find_signature(llvm::Module& module);

/// The symbols of the device variables that a module declares.
std::vector<std::string> variables_of(const llvm::Module& module);

/// The addresses that an instruction accesses, each with whether it writes there.
/// A null address stands for memory that could be anywhere.
std::vector<std::pair<llvm::Value*, bool>> accesses_of(llvm::Instruction& instruction);

/// A prepared kernel, from which variants are compiled.
struct Prepared {
  Bytes bitcode;
  Signature signature;
};

}  // namespace cuvee::kernel
