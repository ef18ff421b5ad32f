#include "frontend/mpi.hpp"

#include <llvm/ADT/StringExtras.h>

#include <cstdio>
#include <memory>

namespace cuvee::frontend {

void add_mpi_folders(Options& options) {
  // Open MPI and MPICH both answer with the command that they would run.
  // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed.
  const std::unique_ptr<FILE, int (*)(FILE*)> answer(popen("mpicc -show 2>/dev/null", "r"), pclose);
  std::string command;
  for (int next = 0; answer && (next = std::fgetc(answer.get())) != EOF;) command += char(next);
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(command, words);
  for (llvm::StringRef word : words) {
    // Last, since MPI may share its folder with headers that must not displace ours.
    if (word.consume_front("-I")) options.last_folders.push_back(word.str());
    if (word.consume_front("-L")) options.library_folders.push_back(word.str());
  }
  // The C++ bindings are in a library of their own.
  if (!llvm::is_contained(options.libraries, "mpi_cxx") &&
      !llvm::is_contained(options.libraries, "mpicxx"))
    options.macros.insert(options.macros.end(), {"-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"});
}

}  // namespace cuvee::frontend
