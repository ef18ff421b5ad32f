#pragma once

#include <string>

#include "frontend/arguments.hpp"
#include "frontend/clang.hpp"
#include "support/cache.hpp"

namespace cuvee::frontend {

/// The job that parses one side of a file, with the CUDA prelude and as many of the file's leading
/// includes as possible taken from precompiled headers. What those depend on is added to
/// `dependencies`.
ClangJob plan_parse(Side side, const Options& options, const std::string& file,
                    const std::string& source, const Cache& cache, Dependencies& dependencies);

}  // namespace cuvee::frontend
