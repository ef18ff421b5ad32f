#include "interpreter/interpreter.hpp"

#include <llvm/ADT/StringExtras.h>

#include <set>

#include "frontend/cells/completeness.hpp"
#include "frontend/source.hpp"
#include "interpreter/restart.hpp"
#include "interpreter/show.hpp"
#include "support/error.hpp"

namespace cuvee {
namespace {

using Outcome = std::optional<Failure>;

bool is_command(llvm::StringRef line) {
  line = line.ltrim();
  return line.size() > 1 && line[0] == '%' && llvm::isAlpha(line[1]);
}

bool is_in_word(char character) { return llvm::isAlnum(character) || character == '_'; }

size_t word_start(const std::string& text, size_t cursor) {
  while (cursor > 0 && is_in_word(text[cursor - 1])) --cursor;
  return cursor;
}

std::pair<llvm::StringRef, llvm::StringRef> split_word(llvm::StringRef text) {
  const auto [word, rest] = llvm::getToken(text);
  return {word, rest.trim()};
}

class LiveInterpreter final : public Interpreter {
 public:
  LiveInterpreter(const frontend::Options& options, std::optional<Handover> handover)
      : session_(options),
        device_(options.device),
        files_(options.files),
        handover_(std::move(handover)) {
    if (!handover_) return;
    saved_by_face = handover_->face;
    cells_ = handover_->cells;
    files_.clear();
  }

  Outcome execute(const std::string& text) override {
    for (const std::string& file : std::exchange(files_, {})) {
      if (Outcome failure = is_library_file(file) ? Outcome() : execute("%load " + file))
        return failure;
    }
    // Commands stand on lines of their own, and what lies between them makes cells.
    for (llvm::StringRef rest = text; !rest.trim().empty();) {
      const llvm::StringRef whole = rest;
      const bool has_command = is_command(rest);
      do rest = rest.split('\n').second;
      while (!rest.empty() && !is_boundary(whole.drop_back(rest.size()), rest, has_command));
      const std::string part = whole.drop_back(rest.size()).str();
      pending_ = rest;
      if (frontend::is_blank(part)) continue;
      try {
        if (Outcome failure = has_command
                                  ? run_command(part)
                                  : session_.run_cell(std::format("cell {}", ++cells_), part))
          return failure;
      } catch (const Session::WrongArchitecture&) {
        pending_ = whole;
        restart_on(device_);
      } catch (const Error& error) {
        return Failure{"CommandError", error.what()};
      }
    }
    return std::nullopt;
  }

  Outcome call(const std::function<void()>& body) override { return session_.call(body); }

  Outcome finish_restart() override {
    const Handover handover = *std::exchange(handover_, std::nullopt);
    for (const Session::Entry& entry : handover.journal) {
      Outcome failure;
      try {
        failure = session_.replay(entry);
      } catch (const Error& error) {
        failure = {"CommandError", error.what()};
      }
      if (failure)
        std::fprintf(stderr, "warning: %s was not restored: %s\n", entry.name.c_str(),
                     failure->message.c_str());
    }
    return execute(handover.pending);
  }

  Completions complete(const std::string& text, size_t cursor) override {
    const size_t start = word_start(text, cursor);
    const std::string word = text.substr(start, cursor - start);
    std::set<std::string> names;
    if (llvm::StringRef(text).take_front(start).ltrim() == "%") {
      for (const Command& command : commands()) {
        if (command.name.starts_with(word)) names.emplace(command.name);
      }
    } else {
      for (const auto& found : find_names(text, start, word)) names.insert(found.name);
    }
    return {start, {names.begin(), names.end()}};
  }

  std::string inspect(const std::string& text, size_t cursor) override {
    if (cursor > 0 && text[cursor - 1] == '(' && !is_in_word(text[cursor])) --cursor;
    const size_t start = word_start(text, cursor);
    const std::string word = llvm::StringRef(text).substr(start).take_while(is_in_word).str();
    std::string description;
    for (const auto& found :
         word.empty() ? std::vector<frontend::Completion>() : find_names(text, start, word)) {
      if (!found.declaration.empty()) description += found.declaration + "\n";
    }
    return description;
  }

  std::string device_description() {
    return std::format("{}: {}", session_.device().is_gpu() ? "gpu" : "cpu",
                       session_.device().description());
  }

 private:
  struct Command {
    std::string_view name;
    std::string_view arguments;
    std::string_view help;
    Outcome (LiveInterpreter::*run)(const std::string& argument);
  };

  static std::span<const Command> commands() {
    using Self = LiveInterpreter;
    static const std::array all = std::to_array<Command>({
        {"help", "", "list these commands", &Self::help},
        {"timeit", "STATEMENT", "time a statement, with the kernels that it launches", &Self::time},
        {"show", "ptx|asm|ir|gradient NAME", "print what the compiler makes of a kernel",
         &Self::show},
        {"check", "[on|off|STATEMENT]", "look for memory errors and races, on the CPU",
         &Self::check},
        {"load", "FILE", "run a file as a cell", &Self::load},
        {"link", "LIBRARY", "link a library, by its path or its name as after -l", &Self::link},
        {"include", "FOLDER", "look for headers in a folder", &Self::include},
        {"device", "[auto|gpu|cpu]", "name the device, or restart on another", &Self::device},
        {"undo", "", "take back the last cell that defined something", &Self::undo},
        {"restart", "", "start afresh with every definition, but run no statement",
         &Self::restart_here},
    });
    return all;
  }

  /// A line of code can start with the remainder operator, but only if what is before is
  /// unfinished.
  static bool is_boundary(llvm::StringRef before, llvm::StringRef rest, bool after_command) {
    return (after_command || is_command(rest)) && judge(before.str()) != Status::incomplete;
  }

  std::vector<frontend::Completion> find_names(const std::string& text, size_t start,
                                               const std::string& word) {
    llvm::StringRef before = llvm::StringRef(text).take_front(start);
    before.consume_front("%timeit");
    return session_.compiler().complete(before.str(), word);
  }

  Outcome run_command(llvm::StringRef line) {
    const auto [name, argument] = split_word(line.ltrim().drop_front());
    const auto command = std::ranges::find(commands(), std::string_view(name), &Command::name);
    if (command == commands().end()) fail("there is no command %{}: see %help", name);
    if (command->arguments.empty() != argument.empty() && !command->arguments.starts_with('[')) {
      fail("usage: %{} {}", name, command->arguments);
    }
    Outcome outcome = (this->*command->run)(
        (name == "timeit" || name == "check" ? argument : argument.trim("\"")).str());
    std::fflush(stdout);
    return outcome;
  }

  static Outcome print(const std::string& text) {
    std::puts(llvm::StringRef(text).rtrim('\n').str().c_str());
    return std::nullopt;
  }

  Outcome help(const std::string&) {
    std::string text =
        "A cell is CUDA C++. A last expression without a semicolon shows its value.\n";
    for (const Command& command : commands()) {
      text += std::format("  %{:31}{}\n", std::format("{} {}", command.name, command.arguments),
                          command.help);
    }
    return print(text);
  }

  Outcome time(const std::string& statement) {
    // Keeping an expression's value stops the optimiser from dropping the work.
    const bool is_expression = !statement.ends_with(';') && !statement.ends_with('}');
    return session_.run_cell("%timeit",
                             std::format("cuvee::detail::time_statement([] {{ {}{}{}; }});",
                                         is_expression ? "cuvee::detail::Kept(), (" : "", statement,
                                         is_expression ? "\n)" : "\n"));
  }

  Outcome show(const std::string& words) {
    const auto [what, name] = split_word(words);
    if (name.empty()) fail("usage: %show ptx|asm|ir|gradient NAME");
    return print(show_kernel(session_.runtime(), what.str(), name.str()));
  }

  Outcome check(const std::string& argument) {
    Device& device = session_.runtime().context.device;
    if (device.is_gpu() && argument != "off")
      fail("%check works on the CPU device: %device cpu restarts there with every definition");
    const bool is_switch = argument.empty() || argument == "on" || argument == "off";
    const bool stays_on = is_switch ? argument != "off" : device.is_checking();
    if (argument != "off") device.set_checking(Checking::fails_kernel);
    const Outcome outcome = is_switch ? Outcome() : session_.run_cell("%check", argument);
    if (!stays_on) device.set_checking(Checking::off);
    return outcome;
  }

  Outcome load(const std::string& path) {
    return session_.run_cell(path, frontend::read_source(path));
  }

  Outcome link(const std::string& name) {
    session_.add_library(name.starts_with("-l") ? name.substr(2) : name);
    return std::nullopt;
  }

  Outcome include(const std::string& folder) {
    session_.add_include_folder(folder);
    return std::nullopt;
  }

  Outcome device(const std::string& choice) {
    if (choice.empty()) return print(device_description());
    if (open_device(choice)->is_gpu() != session_.device().is_gpu()) restart_on(choice);
    return std::nullopt;
  }

  Outcome undo(const std::string&) {
    session_.undo();
    return std::nullopt;
  }

  Outcome restart_here(const std::string&) { restart_on(device_); }

  [[noreturn]] void restart_on(const std::string& device) {
    restart(
        {device, save_for_restart ? save_for_restart() : "", pending_, cells_, session_.journal()});
  }

  Session session_;
  const std::string device_;
  std::vector<std::string> files_;  // From the command line, until they are loaded.
  std::optional<Handover> handover_;
  std::string pending_;
  uint64_t cells_ = 0;
};

}  // namespace

Interpreter& Interpreter::start(std::span<const std::string> words) {
  frontend::Options options = frontend::parse_options(words);
  std::optional<Handover> handover = take_handover();
  if (handover) options.device = handover->device;
  return *new LiveInterpreter(options, std::move(handover));  // Cells' code may run until exit.
}

void Interpreter::check_flags(std::span<const std::string> words) {
  frontend::parse_options(words);
}

Interpreter::Status Interpreter::judge(const std::string& text) {
  llvm::StringRef code = llvm::StringRef(text).ltrim();
  while (is_command(code) && !code.consume_front("%timeit")) code = code.split('\n').second.ltrim();
  return Status(frontend::judge_completeness(code));
}

std::string Interpreter::read_cell(const std::function<std::string()>& read_line,
                                   const std::function<std::string()>& peek_line) {
  std::string text = frontend::without_byte_order_mark("the input", read_line());
  llvm::StringRef code = llvm::StringRef(text).ltrim();
  const bool has_command = is_command(code);
  if (has_command && !code.consume_front("%timeit")) return text;
  frontend::GrowingCell cell;
  cell.add(code);
  while (cell.completeness() == frontend::Completeness::incomplete ||
         (!has_command && cell.is_continued_by(peek_line()))) {
    const std::string line = read_line();
    if (line.empty()) break;
    cell.add(line);
    text += line;
  }
  return text;
}

}  // namespace cuvee
