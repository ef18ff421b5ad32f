#include "cli/terminal.hpp"

#include <histedit.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <csignal>
#include <cstdlib>
#include <filesystem>

namespace cuvee {
namespace {

constexpr int history_size = 1000;
constexpr size_t most_listed = 60;

Interpreter* interpreter = nullptr;
EditLine* editor = nullptr;
History* past = nullptr;
std::string cell;

std::string history_file() {
  const char* state = std::getenv("XDG_STATE_HOME");
  const char* home = std::getenv("HOME");
  if (!state && !home) return "";
  const auto folder =
      (state ? std::filesystem::path(state) : std::filesystem::path(home) / ".local/state") /
      "cuvee";
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  return folder / "history";
}

const char* prompt(EditLine*) {
  if (!isatty(STDOUT_FILENO) || std::getenv("NO_COLOR"))
    return cell.empty() ? "cuvee> " : "  ...> ";
  return cell.empty() ? "\1\033[1;35m\1cuvee>\1\033[0m\1 " : "\1\033[35m\1  ...>\1\033[0m\1 ";
}

unsigned char complete(EditLine*, int) {
  const LineInfo* line = el_line(editor);
  const std::string typed(line->buffer, line->cursor);
  if (typed.find_first_not_of(' ') == std::string::npos) {
    el_insertstr(editor, "  ");
    return CC_REFRESH;
  }
  const std::string text = cell + typed;
  const auto [start, names] = interpreter->complete(text, text.size());
  if (names.empty()) return CC_ERROR;
  const std::string common(names.front().begin(),
                           std::ranges::mismatch(names.front(), names.back()).in1);
  if (common.size() > text.size() - start) {
    el_insertstr(editor, common.substr(text.size() - start).c_str());
    return CC_REFRESH;
  }
  std::putchar('\n');
  for (size_t index = 0; index < std::min(names.size(), most_listed); ++index)
    std::printf("%s  ", names[index].c_str());
  std::puts(names.size() > most_listed ? "..." : "");
  return CC_REDISPLAY;
}

/// While it lives, Ctrl-C makes the editor's read fail.
class CancelOnInterrupt {
 public:
  CancelOnInterrupt() {
    struct sigaction action{};
    action.sa_handler = [](int) {};
    sigaction(SIGINT, &action, &previous_);
  }
  CancelOnInterrupt(const CancelOnInterrupt&) = delete;
  CancelOnInterrupt& operator=(const CancelOnInterrupt&) = delete;
  ~CancelOnInterrupt() { sigaction(SIGINT, &previous_, nullptr); }

 private:
  struct sigaction previous_{};
};

}  // namespace

void open_terminal(Interpreter& driven) {
  interpreter = &driven;
  std::setlocale(LC_CTYPE, "");
  editor = el_init("cuvee", stdin, stdout, stderr);
  past = history_init();
  HistEvent event;
  history(past, &event, H_SETSIZE, history_size);
  history(past, &event, H_SETUNIQUE, 1);
  history(past, &event, H_LOAD, history_file().c_str());
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_HIST, history, past);
  el_set(editor, EL_PROMPT_ESC, prompt, '\1');
  el_set(editor, EL_ADDFN, "complete", "Complete a name", complete);
  el_set(editor, EL_BIND, "^I", "complete", nullptr);
  el_set(editor, EL_BIND, "^R", "em-inc-search-prev", nullptr);
  el_source(editor, nullptr);
}

std::optional<std::string> read_typed_cell() {
  const CancelOnInterrupt cancel;
  cell.clear();
  // Two empty lines give up on a cell that would never be complete.
  while (cell.empty() || (Interpreter::judge(cell) == Interpreter::Status::incomplete &&
                          !cell.ends_with("\n\n\n"))) {
    int count = 0;
    el_resize(editor);
    if (const char* line = el_gets(editor, &count)) {
      cell += line;
      continue;
    }
    const bool cancelled = count < 0 && errno == EINTR;
    std::putchar('\n');
    if (!cancelled) return std::nullopt;
    cell.clear();
  }
  if (const size_t end = cell.find_last_not_of(" \n"); end != std::string::npos) {
    HistEvent event;
    history(past, &event, H_ENTER, cell.substr(0, end + 1).c_str());
    history(past, &event, H_SAVE, history_file().c_str());
  }
  return cell;
}

}  // namespace cuvee
