#include "interpreter/program.hpp"

#include <unistd.h>

#include <thread>

#include "frontend/host_code.hpp"
#include "interpreter/host_linker.hpp"
#include "support/error.hpp"
#include "support/settings.hpp"

namespace cuvee {
namespace {

/// Whether "f" or "f<int>" is the name of "void ns::f<int>(int*)".
bool is_named(llvm::StringRef signature, llvm::StringRef name) {
  for (size_t at = signature.find(name); at != llvm::StringRef::npos;
       at = signature.find(name, at + 1)) {
    const llvm::StringRef before = signature.take_front(at);
    const llvm::StringRef after = signature.drop_front(at + name.size());
    if (before.count('(') == before.count(')') &&
        (before.empty() || before.ends_with(" ") || before.ends_with("::")) &&
        (after.empty() || after.starts_with("(") || after.starts_with("<"))) {
      return true;
    }
  }
  return false;
}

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
    : options_(std::move(options)) {
  std::promise<int> architecture;
  [[maybe_unused]] std::future<void> opening = std::async(std::launch::async, [&] {
    try {
      device_ = open();
    } catch (...) {
      return architecture.set_exception(std::current_exception());
    }
    architecture.set_value(device_->architecture());
    device_->warm_up();
  });
  // A driver takes as long to start as a small file to compile, so bet on the same GPU as last
  // time.
  const std::shared_future<int> known = architecture.get_future();
  const Digest key = cache_key("architecture", options_.device, setting("CUVEE_DEVICE"));
  const Bytes last = cache_.load(key);
  const int guess = options_.architecture != 0 ? options_.architecture
                    : last                     ? RecordReader(last.view()).value<int>()
                                               : known.get();
  units_ = compile_files(options_, guess, cache_);
  if (options_.architecture == 0 && (!last || guess != known.get())) {
    cache_.store(key, RecordWriter(known.get()).bytes());
    if (guess != known.get()) units_ = compile_files(options_, known.get(), cache_);
  }
  if (options_.architecture > known.get() && device_->is_gpu()) {
    fail("-arch asks for sm_{}, but the GPU is sm_{}", options_.architecture, known.get());
  }

  for (const frontend::Unit& unit : units_) std::fputs(unit.diagnostics.c_str(), stderr);
  kernel::Library& library = runtime_.emplace(*device_, cache_).context.library;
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

std::string Program::show(const std::string& kernel,
                          const std::function<std::string(runtime::Kernel&)>& describe) {
  std::vector<std::string> matches;
  std::string all;
  for (const std::string& symbol : runtime_->context.library.kernels()) {
    all += "\n  " + kernel::display_name(symbol);
    if (symbol == kernel || is_named(kernel::display_name(symbol), kernel))
      matches.push_back(symbol);
  }
  if (matches.empty())
    fail("there is no kernel '{}'. The kernels are:{}", kernel, all.empty() ? " none" : all);
  std::string text;
  for (const std::string& symbol : matches) {
    text += describe(runtime_->kernel(symbol));
  }
  return text;
}

}  // namespace cuvee
