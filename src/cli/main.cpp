#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <string>
#include <vector>

#include "cli/repl.hpp"
#include "interpreter/commands.hpp"

namespace {

constexpr const char* usage = R"(Cuvee runs CUDA C++ at once, on an NVIDIA GPU or on the CPU.

usage: cuvee [COMMAND]

  run [FLAGS] FILE... [-- ARGS]         compile .cu, .cpp and .c files, and run main
  repl [FLAGS] [FILE...]                run cells as they are typed or piped; the default
  show ptx|asm|ir [FLAGS] FILE KERNEL   print what the compiler makes of a kernel
  show gradient [FLAGS] FILE KERNEL     explain what its gradient recomputes and saves
  jupyter install [FLAGS]               register the Jupyter kernel
  info                                  list the devices, toolkit and cache in use
  --help, --version

flags:
  --device auto|gpu|cpu   where kernels run; auto is the GPU if there is one
  --check                 stop at the first memory error or race; runs on the CPU
  -I -D -U -L -l -O -std -arch -rdc --use_fast_math -Xcompiler   as for nvcc

environment:
  CUVEE_DEVICE      the default for --device
  CUVEE_THREADS     how many threads the CPU device uses
  CUVEE_CACHE_DIR   where compiled code is kept
  CUVEE_TRACE       if set, print each step of compiling with its time

examples:
  cuvee run -Iinclude -DN=1024 main.cu solver.cu -- input.dat
  cuvee run --check main.cu
  echo 'sqrtf(2)' | cuvee

In the interpreter, %help lists its commands. From Python, `import cuvee`.
)";

bool asks_for_help(const std::vector<std::string>& words) {
  // What follows -- is the program's.
  return std::any_of(words.begin(), std::ranges::find(words, "--"),
                     [](const std::string& word) { return word == "--help" || word == "-h"; });
}

[[noreturn]] void run_jupyter(std::vector<std::string> words) {
  if (!words.empty() && words.back() == "install")
    std::rotate(words.begin(), words.end() - 1, words.end());
  std::string program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("cuvee-jupyter");
  std::vector<char*> pointers = {program.data()};
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  execv(program.c_str(), pointers.data());
  throw std::system_error(errno, std::generic_category(), "cannot run " + program);
}

int dispatch(const std::vector<std::string>& words) {
  // --device may also come before the command.
  std::vector<std::string> rest = words;
  const size_t position = rest.empty() || !rest[0].starts_with("--device") ? 0
                          : rest[0] == "--device"                          ? 2
                                                                           : 1;
  const std::string command = position < rest.size() ? rest[position] : "";
  if (position < rest.size()) rest.erase(rest.begin() + std::ptrdiff_t(position));

  if (command == "help" || asks_for_help(words)) {
    std::fputs(usage, stdout);
  } else if (command == "--version") {
    std::puts("cuvee " CUVEE_VERSION);
  } else if (command == "repl" || command.empty()) {
    cuvee::repl_command(rest);
  } else if (command == "run") {
    cuvee::run_command(rest);
  } else if (command == "jupyter") {
    run_jupyter(rest);
  } else if (command == "show") {
    std::fputs(cuvee::show_command(rest).c_str(), stdout);
  } else if (command == "info") {
    std::fputs(cuvee::info_command(rest).c_str(), stdout);
  } else {
    std::fprintf(stderr, "cuvee: error: unknown command '%s'\n", command.c_str());
    std::error_code ignored;
    if (std::filesystem::is_regular_file(command, ignored))
      std::fprintf(stderr, "To run that file: cuvee run %s\n", command.c_str());
    else
      std::fputs("`cuvee --help` lists the commands.\n", stderr);
    return 2;
  }
  return 0;
}

}  // namespace

int main(int count, char** words) {
  try {
    return dispatch({words + 1, words + count});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cuvee: error: %s\n", error.what());
    return 1;
  }
}
