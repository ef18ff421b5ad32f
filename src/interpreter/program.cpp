#include "interpreter/program.hpp"

#include <unistd.h>

#include <thread>

#include "frontend/host_code.hpp"
#include "interpreter/host_linker.hpp"
#include "support/error.hpp"

namespace cuvee {
namespace {

std::vector<frontend::Unit> compile_files(frontend::Options options, int architecture,
                                          const Cache& cache) {
  options.architecture = architecture;
  std::vector<std::string> sources;
  llvm::copy_if(options.files, std::back_inserter(sources), std::not_fn(is_library_file));
  if (sources.empty()) fail("no source file was given");
  std::vector<frontend::Unit> units(sources.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < sources.size(); index = next++) {
      units[index] = frontend::compile_unit(sources[index], options, cache);
    }
  };
  const size_t threads = std::clamp<size_t>(std::thread::hardware_concurrency(), 1, sources.size());
  std::vector<std::future<void>> helpers(threads - 1);
  for (std::future<void>& helper : helpers) helper = std::async(std::launch::async, work);
  work();
  for (std::future<void>& helper : helpers) helper.get();
  return units;
}

}  // namespace

Program::Program(frontend::Options options, const std::function<std::unique_ptr<Device>()>& open)
    : options_(std::move(options)), opener_(options_, cache_, open) {
  opener_.start();
  const int guess = opener_.likely_architecture();
  units_ = compile_files(options_, guess, cache_);
  if (guess != opener_.architecture())
    units_ = compile_files(options_, opener_.architecture(), cache_);
  opener_.wait_until_warm();

  for (const frontend::Unit& unit : units_) std::fputs(unit.diagnostics.c_str(), stderr);
  if (options_.check) opener_.device().set_checking(Checking::ends_program);
  kernel::Library& library = runtime_.emplace(opener_.device(), cache_).context.library;
  for (const frontend::Unit& unit : units_) {
    if (unit.failed) fail("'{}' did not compile", unit.file);
    if (!unit.device_bitcode.view().empty()) library.add(unit.name, unit.device_bitcode);
  }
  library.check_definitions();
}

void Program::run(std::span<const std::string> arguments) {
  HostLinker& linker = *new HostLinker(options_, *runtime_);
  linker.add(units_);
  const auto main = reinterpret_cast<int (*)(int, char**, char**)>(linker.find("main"));

  auto& words = *new std::vector<std::string>{units_[0].file};
  llvm::append_range(words, arguments);
  auto& pointers = *new std::vector<char*>;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);

  // Registered first, so it comes after all that the program does at exit.
  std::atexit([] {
    CUVEE_RUNTIME_FUNCTION(runtime::Runtime::current().context.device, cudaDeviceSynchronize)();
  });
  // An exception that the program does not catch ends it, as it would end a native one.
  [&]() noexcept {
    linker.run_initializers();
    std::exit(main(int(words.size()), pointers.data(), environ));
  }();
  std::abort();
}

}  // namespace cuvee
