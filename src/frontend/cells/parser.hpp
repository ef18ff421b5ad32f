#pragma once

#include "frontend/arguments.hpp"
#include "frontend/cells/rewindable.hpp"

namespace cuvee::frontend {

/// Starts Clang on the prelude of one side, and then answers `CellRequest`s.
void serve_cells(Side side, const Options& options, const RewindableProcess::Serve& serve);

}  // namespace cuvee::frontend
