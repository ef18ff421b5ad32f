#include "interpreter/commands.hpp"

#include <llvm/Config/llvm-config.h>

#include <filesystem>

#include "interpreter/program.hpp"
#include "interpreter/show.hpp"
#include "support/error.hpp"

namespace cuvee {

void run_command(std::span<const std::string> words) {
  const auto separator = std::ranges::find(words, "--");
  const frontend::Options options = frontend::parse_options({words.begin(), separator});
  Program program(options, [&] { return open_device(options.device); });
  program.run({separator == words.end() ? separator : separator + 1, words.end()});
}

std::string show_command(std::span<const std::string> words) {
  frontend::Options options = frontend::parse_options(words);
  std::vector<std::string>& files = options.files;
  if (files.size() < 3) fail("usage: cuvee show ptx|asm|ir|gradient [FLAGS] FILE... KERNEL");
  const std::string what = files.front();
  const std::string kernel = files.back();
  files = {files.begin() + 1, files.end() - 1};
  if (what == "asm") options.device = "cpu";
  // Or its architecture would be the next run's first guess.
  if (what.ends_with("ptx")) options.device = "ptx";
  Program program(options, [&] {
    return what.ends_with("ptx") ? open_ptx_compiler(options.architecture)
                                 : open_device(options.device);
  });
  return show_kernel(program.runtime(), what, kernel);
}

std::string info_command(std::span<const std::string> words) {
  const frontend::Options options = frontend::parse_options(words);
  if (!options.files.empty()) fail("usage: cuvee info [--device auto|gpu|cpu]");
  std::string gpu;
  try {
    gpu = open_device("gpu")->description();
  } catch (const Error& error) {
    llvm::StringRef reason = error.what();
    reason.consume_front("there is no GPU: ");
    gpu = std::format("none: {}", reason);
  }
  const Cache cache;
  return std::format(
      "Cuvee {}\ndevice:  {}\ngpu:     {}\ncpu:     {}\ntoolkit: CUDA {}.{}, in {}\n"
      "clang:   {}, built in\ncache:   {}{}\n",
      CUVEE_VERSION, open_device(options.device)->is_gpu() ? "gpu" : "cpu", gpu,
      open_device("cpu")->description(), CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10,
      std::filesystem::canonical(resource("include/cuda")).parent_path().string(),
      LLVM_VERSION_STRING, cache.folder(), cache.writable() ? "" : " (not writable)");
}

}  // namespace cuvee
