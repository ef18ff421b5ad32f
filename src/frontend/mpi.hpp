#pragma once

#include "frontend/options.hpp"

namespace cuvee::frontend {

/// Adds the folders of the MPI whose `mpicc` is on PATH, if there is one.
void add_mpi_folders(Options& options);

}  // namespace cuvee::frontend
