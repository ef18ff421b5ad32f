#pragma once

#include "cuvee/error.hpp"
#include "frontend/cells/messages.hpp"
#include "frontend/cells/rewindable.hpp"
#include "frontend/options.hpp"

namespace cuvee::frontend {

/// Compiles cells, each in the light of those before. Each side has a Clang of its own, in a
/// process of its own. Make it before starting any thread.
class CellCompiler {
 public:
  struct Result {
    CompiledCell host;
    CompiledCell device;
    std::string warnings;
  };

  /// `options.architecture` must be set.
  explicit CellCompiler(const Options& options);

  /// Throws the diagnostics if the cell has errors, and is then as it was before.
  Result compile(const std::string& name, const std::string& text);
  void add_include_folder(const std::string& folder);
  /// The names that could follow `text` and start with `word`.
  std::vector<Completion> complete(const std::string& text, const std::string& word);

  /// How many cells and folders it has taken. The next cell's unit is named by this number.
  size_t depth() const { return history_.size(); }
  /// Forgets all but the first `depth` of them.
  void rewind(size_t depth) { history_.resize(depth); }

  /// Safe to call from any thread.
  void interrupt() const;

 private:
  CompiledCell await(const RewindableProcess& side, const std::string& request);
  Result submit(const CellRequest& request);

  RewindableProcess host_;
  RewindableProcess device_;
  std::vector<std::string> history_;
};

/// Clang's messages about a cell that did not compile.
struct CompileError : Error {
  using Error::Error;
};

}  // namespace cuvee::frontend
