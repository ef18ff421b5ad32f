// Cuvee inside another language's process. There may be any number of programs, on both devices at
// once, and they work on memory that belongs to the caller. Nothing here mentions LLVM.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cuvee/detail/gradient_calls.hpp"
#include "cuvee/error.hpp"

#pragma GCC visibility push(default)

namespace cuvee::embedding {

/// The source is at fault. The message has the compiler's diagnostics.
struct CompileFailure : Error {
  using Error::Error;
};

/// Where one of the files that come with Cuvee is, such as "include/clang/stddef.h".
std::string resource_path(const std::string& name);

/// Whether CUVEE_DEVICE, or the machine, makes the GPU the default.
bool prefers_gpu();

/// A function of the device's own CUDA runtime, or null.
void* runtime_function(bool on_gpu, const std::string& name);

/// Has later work in one stream of the current GPU wait for what is now in another.
void order_streams(cudaStream_t earlier, cudaStream_t later);
void wait_for_gpu_stream(cudaStream_t stream);

/// Makes a GPU the thread's current one while this lives. A negative number changes nothing.
class UseGpu {
 public:
  explicit UseGpu(int number);
  UseGpu(const UseGpu&) = delete;
  UseGpu& operator=(const UseGpu&) = delete;
  ~UseGpu();

 private:
  int previous_ = -1;
};

/// The bytes from an array's lowest address to its highest.
struct Span {
  const char* start;
  const char* end;

  auto operator<=>(const Span&) const = default;
};

/// On the CPU, each of these calls returns when its work is done.
class Program {
 public:
  struct Compiled {
    std::string description;  ///< See `frontend::DeviceUnit`.
    std::string warnings;
  };

  /// A kernel that is ready to launch. It lasts as long as the process, as loaded code does.
  struct Function {
    struct Parameter {
      size_t offset;
      size_t size;
      bool written;
    };

    std::vector<Parameter> parameters;
    size_t packed_size = 0;
    bool writes_elsewhere = false;  ///< Other than through a parameter that is plainly a pointer.
    bool is_cooperative = false;
    void* kernel = nullptr;
    size_t shared_limit = 0;
  };

  /// A way in which a kernel reaches memory: a pointer at an offset in a parameter.
  struct Use {
    size_t parameter;
    size_t offset;
    bool read;
    bool written;
  };

  /// `flags` are nvcc's.
  Program(bool on_gpu, const std::vector<std::string>& flags);

  bool on_gpu() const;

  /// Adds the device side of a source. Later ones share the variables of earlier ones.
  Compiled add(const std::string& file, const std::string& source, bool with_prelude);
  /// Adds both sides of a source, and returns the address of one of its host functions.
  void* add_with_host(const std::string& file, const std::string& source,
                      const std::string& function);
  /// Calls such a function, which returns null or the text of an error.
  void call_host(void* function, void* argument, std::span<Span> memory);

  Function& function(const std::string& symbol);
  std::vector<Use> uses(const Function& function);
  /// The code of a kernel that assumes nothing of its launch: "ir", "asm" or "gradient".
  std::string show(const Function& function, const std::string& what);

  /// `memory` has every array among the arguments, and is reordered.
  void launch(Function& function, LaunchShape shape, void** arguments, std::span<Span> memory);
  void differentiate(const Function& function, LaunchShape shape,
                     const detail::GradientArgument* arguments, std::span<Span> memory,
                     bool is_tangent);

  /// Copies between a variable and memory on the host, in order with all other work.
  void copy_variable(const std::string& symbol, void* host, size_t size, bool to_device);

 private:
  struct State;

  State& state_;
};

}  // namespace cuvee::embedding

#pragma GCC visibility pop
