// `cuvee jupyter`. It is a program of its own, so that no other command loads Jupyter's libraries.
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cuvee/error.hpp"
#include "display/surface.hpp"
#include "interpreter/interpreter.hpp"
#include "jupyter/kernel.hpp"

namespace {

namespace fs = std::filesystem;

constexpr const char* usage = "usage: cuvee jupyter install [--prefix FOLDER] [FLAGS]";

fs::path data_folder() {
  for (const auto& [name, rest] : {std::pair("JUPYTER_DATA_DIR", ""),
                                   {"XDG_DATA_HOME", "jupyter"},
                                   {"HOME", ".local/share/jupyter"}}) {
    if (const char* value = std::getenv(name); value && *value) return fs::path(value) / rest;
  }
  throw cuvee::Error("HOME is not set: say where to install with --prefix");
}

void install(std::vector<std::string> flags) {
  std::erase(flags, "--user");  // Jupyter's own word for the default.
  fs::path folder;
  if (const auto prefix = std::ranges::find(flags, "--prefix"); prefix != flags.end()) {
    if (prefix + 1 == flags.end()) throw cuvee::Error(usage);
    folder = fs::path(prefix[1]) / "share/jupyter";
    flags.erase(prefix, prefix + 2);
  }
  cuvee::Interpreter::check_flags(flags);
  folder = (folder.empty() ? data_folder() : folder) / "kernels/cuvee";
  flags.insert(flags.begin(), {fs::read_symlink("/proc/self/exe"), "kernel", "{connection_file}"});
  const nlohmann::json specification = {{"argv", flags},
                                        {"display_name", "Cuvee (CUDA C++)"},
                                        {"language", "c++"},
                                        {"interrupt_mode", "signal"}};
  fs::create_directories(folder);
  cuvee::write_file(folder / "kernel.json", specification.dump(2) + "\n");
  std::printf("Installed the kernel 'cuvee' in %s\n", folder.c_str());
}

}  // namespace

int main(int count, char** pointers) {
  const std::vector<std::string> words(pointers + 1, pointers + count);
  try {
    if (words.size() >= 2 && words[0] == "kernel")
      cuvee::jupyter::run_kernel(words[1], std::span(words).subspan(2));
    if (words.empty() || words[0] != "install") throw cuvee::Error(usage);
    install({words.begin() + 1, words.end()});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cuvee: error: %s\n", error.what());
    return 1;
  }
}
