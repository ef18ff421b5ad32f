#include "interpreter/program.hpp"

#include <unistd.h>

#include <thread>

#include "frontend/host_code.hpp"
#include "interpreter/host_linker.hpp"
#include "support/error.hpp"
#include "support/trace.hpp"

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

}  // namespace

Program::Program(frontend::Options options, std::unique_ptr<Device> device)
    : options_(std::move(options)), device_(std::move(device)), runtime_(*device_, cache_) {
  if (options_.architecture == 0) options_.architecture = device_->architecture();
  if (device_->is_gpu() && options_.architecture > device_->architecture()) {
    fail("-arch asks for sm_{}, but the GPU is sm_{}", options_.architecture,
         device_->architecture());
  }
  const std::jthread warming([this] { device_->warm_up(); });
  compile_files();
  for (const frontend::Unit& unit : units_) {
    if (!unit.device_bitcode.view().empty())
      runtime_.context.library.add(unit.name, unit.device_bitcode);
  }
  runtime_.context.library.check_definitions();
}

void Program::compile_files() {
  std::vector<std::string> sources;
  llvm::copy_if(options_.files, std::back_inserter(sources), std::not_fn(is_library_file));
  if (sources.empty()) fail("no source file was given");
  units_.resize(sources.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < sources.size(); index = next++) {
      units_[index] = frontend::compile_unit(sources[index], options_, cache_);
    }
  };
  std::vector<std::future<void>> helpers(
      std::min<size_t>(sources.size(), std::thread::hardware_concurrency()) - 1);
  for (std::future<void>& helper : helpers) helper = std::async(std::launch::async, work);
  work();
  for (std::future<void>& helper : helpers) helper.get();

  for (const frontend::Unit& unit : units_) std::fputs(unit.diagnostics.c_str(), stderr);
  for (const frontend::Unit& unit : units_) {
    if (unit.failed) fail("'{}' did not compile", unit.file);
  }
}

void Program::run(std::span<const std::string> arguments) {
  HostLinker& linker = *new HostLinker(options_, runtime_);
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
  linker.run_initializers();
  std::exit(main(int(words.size()), pointers.data(), environ));
}

std::string Program::show(const std::string& kernel, Stage stage) {
  std::vector<std::string> matches;
  std::string all;
  for (const std::string& symbol : runtime_.context.library.kernels()) {
    all += "\n  " + kernel::display_name(symbol);
    if (symbol == kernel || is_named(kernel::display_name(symbol), kernel))
      matches.push_back(symbol);
  }
  if (matches.empty())
    fail("there is no kernel '{}'. The kernels are:{}", kernel, all.empty() ? " none" : all);
  std::string text;
  for (const std::string& symbol : matches) {
    text += runtime_.kernel(symbol).compile({.whole_rows = 1, .small_memory = 1}, stage);
  }
  return text;
}

}  // namespace cuvee
