// Each line is one word of a command line.
#include <llvm/ADT/StringExtras.h>

#include "frontend/options.hpp"
#include "fuzz.hpp"

void fuzz(const std::string& input) {
  if (llvm::StringRef(input).contains("mpi")) return;  // That would start mpicc.
  std::vector<std::string> words;
  for (const llvm::StringRef word : llvm::split(input, '\n')) words.push_back(word.str());
  const cuvee::frontend::Options options = cuvee::frontend::parse_options(words);
  expect(options.host_optimization >= 0 && options.host_optimization <= 3);
  expect(options.architecture >= 0 && options.architecture < 1000);
}
