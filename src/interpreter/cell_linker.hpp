#pragma once

#include <llvm/ADT/StringMap.h>

#include "frontend/cells/compiler.hpp"
#include "interpreter/host_linker.hpp"

namespace cuvee {

/// Links cells into the process and the kernel library, and takes them out again. Cells are known
/// by their depth in the compiler.
class CellLinker {
 public:
  /// `host` is called only once the device or a library is needed.
  explicit CellLinker(std::function<HostLinker&()> host) : host_(std::move(host)) {}

  /// Throws if symbols are undefined, after which the cell must be rewound. A cell that only adds
  /// definitions may wait for later cells to supply them, and then this returns a warning.
  std::string add(size_t depth, const frontend::CellCompiler::Result& cell);
  /// Runs the last cell's initialisers, which include its statements.
  void run_initializers();
  /// Puts in force the last cell's definitions that come before its next step.
  void reach_step(uint64_t steps_done);
  /// Removes the cells from this depth on.
  void rewind(size_t depth);

  void define(const std::string& symbol, void* address) { symbols_[symbol] = address; }

 private:
  struct Cell {
    size_t depth;
    std::string object;  // Until it is linked.
    std::vector<std::string> defined;
    std::vector<std::string> undefined;
    std::vector<frontend::Version> host_versions;
    std::vector<frontend::Version> device_versions;
    bool has_device_code = false;
  };

  struct Member {
    std::string symbol;
    uint64_t order;
    size_t depth;
  };
  using Families = llvm::StringMap<std::vector<Member>>;

  std::vector<Cell*> find_needed(Cell& cell, std::string& problems);
  void link(const std::vector<Cell*>& cells);
  void* resolve(const std::string& symbol);
  void update_host(const std::string& family);
  void update_device(const std::string& family);

  std::function<HostLinker&()> host_;
  std::deque<Cell> cells_;
  llvm::StringMap<void*> symbols_;
  llvm::StringMap<Cell*> waiting_;      // By the symbols that they define.
  llvm::StringMap<void*> own_targets_;  // What each version's slot held at first.
  Families host_families_;
  Families device_families_;
  std::unique_ptr<Loader> last_loader_;
  uint64_t next_step_ = 0;
};

}  // namespace cuvee
