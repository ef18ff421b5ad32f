// NVIDIA's libraries that come without source, and so cannot run on the CPU device.
#pragma once

#include <llvm/ADT/StringRef.h>

#include <string>

namespace cuvee::frontend {

/// By its name as after -l.
bool is_closed_library(llvm::StringRef name);
bool is_closed_function(llvm::StringRef name);
/// Whether source code seems to call one.
bool mentions_closed_library(llvm::StringRef source);
/// A note to follow the error for a missing header, if it is one of theirs or MPI's.
std::string advice_on_header(llvm::StringRef name);

}  // namespace cuvee::frontend
