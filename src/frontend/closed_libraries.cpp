#include "frontend/closed_libraries.hpp"

#include <llvm/Support/Regex.h>

#include "support/error.hpp"

namespace cuvee::frontend {
namespace {

const std::string libraries = "(cublas|cufft|cusolver|cusparse|cudnn|nccl|npp|nvrtc|nvjpeg)";
/// Of cuRAND only the host's half is closed, and the driver's functions have no stem of their own.
const std::string functions = "(" + libraries + "[a-z]?|curand|cu)[A-Z]";

}  // namespace

bool is_closed_library(llvm::StringRef name) {
  return llvm::Regex("^((cuda|curand)(_static)?$|" + libraries + ")").match(name);
}

bool is_closed_function(llvm::StringRef name) {
  static const llvm::Regex pattern("^" + functions);
  return pattern.match(name);
}

bool mentions_closed_library(llvm::StringRef source) {
  return llvm::Regex("[^a-zA-Z0-9_]" + functions + "[a-zA-Z0-9_]* *\\(").match(source);
}

std::string advice_on_header(llvm::StringRef name) {
  if (name == "mpi.h") return "note: pass -lmpi, with MPI's mpicc on PATH\n";
  if (!llvm::Regex("^" + libraries).match(name)) return {};
  return std::format(
      "note: {} belongs to one of NVIDIA's closed libraries, which need a GPU and a CUDA toolkit "
      "in CUDA_HOME or /usr/local/cuda\n",
      name);
}

}  // namespace cuvee::frontend
