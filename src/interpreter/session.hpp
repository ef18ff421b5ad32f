#pragma once

#include "interpreter/cell_linker.hpp"
#include "interpreter/device_opener.hpp"
#include "interpreter/launch_watch.hpp"

namespace cuvee {

/// Compiles, links and runs cells, and takes back those that fail. Only one may exist in a process.
class Session {
 public:
  /// Something that a new process must be given to know what this one knows.
  struct Entry {
    enum class Kind : uint64_t { cell, include_folder, library } kind;
    std::string name;
    std::string text;
    size_t depth = 0;
  };

  explicit Session(const frontend::Options& options);

  enum class Statements : uint8_t { run, skip };
  std::optional<Failure> run_cell(const std::string& name, const std::string& text,
                                  Statements statements = Statements::run);
  std::optional<Failure> call(const std::function<void()>& body);
  void add_include_folder(const std::string& folder);
  void add_library(const std::string& name);
  /// Takes back the last cell that defined something.
  void undo();

  const std::vector<Entry>& journal() const { return journal_; }
  std::optional<Failure> replay(const Entry& entry);

  frontend::CellCompiler& compiler() { return compiler_; }
  Device& device() { return opener_.device(); }
  runtime::Runtime& runtime() { return host().runtime(); }

  /// Thrown if the device turns out not to be what cells were compiled for.
  struct WrongArchitecture {};

  /// These are for the cells' own code to call.
  static bool step(void (*statement)());
  static void before_result();
  static void wait_for_device();

 private:
  frontend::Options with_architecture(frontend::Options options);
  HostLinker& host();
  void rewind(size_t depth);

  const Cache cache_;
  DeviceOpener opener_;
  const frontend::Options options_;
  frontend::CellCompiler compiler_{options_};
  std::optional<runtime::Runtime> runtime_;
  std::optional<HostLinker> host_;
  std::optional<LaunchWatch> launches_;
  std::atomic<Device*> device_in_use_ = nullptr;
  CellLinker linker_{[this]() -> HostLinker& { return host(); }};
  std::vector<Entry> journal_;
  Statements statements_ = Statements::run;
  uint64_t steps_done_ = 0;
};

}  // namespace cuvee
