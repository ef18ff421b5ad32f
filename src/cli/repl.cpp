#include "cli/repl.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "cli/terminal.hpp"
#include "interpreter/interpreter.hpp"

namespace cuvee {
namespace {

void report(const std::optional<Failure>& failure) {
  const bool coloured = isatty(STDERR_FILENO) && !std::getenv("NO_COLOR");
  if (failure) std::fputs(failure->text(coloured).c_str(), stderr);
}

/// Cells share the stream, so that they can read the lines that follow them.
std::string read_line() {
  std::string line;
  for (int character = 0; !line.ends_with('\n') && (character = std::getchar()) != EOF;)
    line += char(character);
  return line;
}

void put_back(const std::string& text) {
  for (size_t index = text.size(); index-- > 0;) std::ungetc(uint8_t(text[index]), stdin);
}

/// What has been read from the pipe but not used. A new process would never see it.
std::string take_buffered_input() {
  const int original = dup(STDIN_FILENO);
  const int nothing = open("/dev/null", O_RDONLY);
  dup2(nothing, STDIN_FILENO);
  std::string text;
  for (std::string line; !(line = read_line()).empty();) text += line;
  dup2(original, STDIN_FILENO);
  close(original);
  close(nothing);
  return text;
}

/// Never waits for a line, since whoever writes may be waiting for this cell's output.
std::string peek_line() {
  const int flags = fcntl(STDIN_FILENO, F_GETFL);
  fcntl(STDIN_FILENO, F_SETFL, flags | O_NONBLOCK);
  std::string line = read_line();
  fcntl(STDIN_FILENO, F_SETFL, flags);
  std::clearerr(stdin);
  put_back(line);
  return line;
}

std::optional<std::string> read_piped_cell() {
  const std::string cell = Interpreter::read_cell(read_line, peek_line);
  return cell.empty() ? std::nullopt : std::optional(cell);
}

}  // namespace

void repl_command(std::span<const std::string> words) {
  Interpreter& interpreter = Interpreter::start(words);
  const bool is_terminal = isatty(STDIN_FILENO) != 0;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  interpreter.save_for_restart = take_buffered_input;
  if (interpreter.saved_by_face) {
    put_back(*interpreter.saved_by_face);
    report(interpreter.finish_restart());
  } else {
    if (is_terminal)
      std::puts("Cuvee " CUVEE_VERSION ". %help lists the commands, and Ctrl-D leaves.");
    report(interpreter.execute(""));  // Loads the files that were named.
  }
  if (is_terminal) open_terminal(interpreter);
  while (const auto cell = is_terminal ? read_typed_cell() : read_piped_cell())
    report(interpreter.execute(*cell));
}

}  // namespace cuvee
