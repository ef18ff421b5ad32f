#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "interpreter/failure.hpp"

#pragma GCC visibility push(default)
namespace cuvee {

/// What the faces drive: cells, and the commands that start with %. Output goes to the standard
/// streams and the current `Surface`. Only one may exist in a process, and it must be made on the
/// main thread before any other thread starts.
class Interpreter {
 public:
  /// Takes the flags of `cuvee run`.
  static Interpreter& start(std::span<const std::string> words);
  /// Throws if `start` would not take them.
  static void check_flags(std::span<const std::string> words);
  virtual ~Interpreter() = default;

  virtual std::optional<Failure> execute(const std::string& text) = 0;
  /// Runs the user's code from outside a cell, as when a widget calls back.
  virtual std::optional<Failure> call(const std::function<void()>& body) = 0;

  enum class Status : uint8_t { complete, incomplete, invalid };
  static Status judge(const std::string& text);
  /// Takes the lines of one cell or command, which is empty at the end of the input. A line that
  /// `peek_line` gives is taken too if it plainly goes on from a complete cell, as `else` does.
  static std::string read_cell(const std::function<std::string()>& read_line,
                               const std::function<std::string()>& peek_line);

  struct Completions {
    size_t start;  ///< Where the word that they complete begins.
    std::vector<std::string> names;
  };
  virtual Completions complete(const std::string& text, size_t cursor) = 0;
  /// The declarations of the name at the cursor; empty if there is none.
  virtual std::string inspect(const std::string& text, size_t cursor) = 0;

  /// %restart replaces the process. This is called just before, for what the face wants to keep.
  std::function<std::string()> save_for_restart;
  /// What it returned, in the new process. The face must then call `finish_restart`.
  std::optional<std::string> saved_by_face;
  virtual std::optional<Failure> finish_restart() = 0;
};

}  // namespace cuvee
#pragma GCC visibility pop
