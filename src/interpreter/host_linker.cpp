#include "interpreter/host_linker.hpp"

#include <dlfcn.h>
#include <llvm/Support/Regex.h>
#include <pthread.h>
#include <sys/stat.h>

#include <filesystem>

#include "frontend/arguments.hpp"
#include "frontend/closed_libraries.hpp"
#include "support/call_stack.hpp"
#include "support/error.hpp"
#include "support/settings.hpp"
#include "support/trace.hpp"

namespace cuvee {
namespace {

constexpr size_t most_missing_functions = 512;

/// A program may well mention a function that it never calls on this device. So each one that is
/// missing gets a function that stops the program and names it.
std::vector<std::string> missing_functions;

[[noreturn]] void report_missing(const std::string& name) {
  const std::string line = CallStack::here().users_line();
  runtime::stop_program(std::format(
      "{}{}{} is not available on the CPU device{}", line, line.empty() ? "" : ": ", name,
      frontend::is_closed_function(name)
          ? ": it is in one of NVIDIA's closed libraries, which need a GPU"
          : ""));
}

template <size_t... indices>
void* report_when_called(const std::string& name, std::index_sequence<indices...>) {
  static const std::array<void (*)(), sizeof...(indices)> reporters = {
      [] { report_missing(missing_functions[indices]); }...};
  if (missing_functions.size() == reporters.size()) return nullptr;
  missing_functions.push_back(name);
  return reinterpret_cast<void*>(reporters[missing_functions.size() - 1]);
}

/// What a linker would take from the static parts of the C library.
void* static_library_symbol(const std::string& name) {
  static const llvm::StringMap<void*> symbols = {
      {"atexit", address_of([](void (*function)()) { return std::atexit(function); })},
      {"at_quick_exit",
       address_of([](void (*function)()) { return std::at_quick_exit(function); })},
      {"pthread_atfork", address_of(pthread_atfork)},
      {"stat", address_of(::stat)},
      {"fstat", address_of(fstat)},
      {"lstat", address_of(lstat)},
      {"fstatat", address_of(fstatat)},
      {"stat64", address_of(::stat64)},
      {"fstat64", address_of(fstat64)},
      {"lstat64", address_of(lstat64)},
      {frontend::thread_local_lookup_symbol,
       address_of([](const char* variable) { return dlsym(RTLD_DEFAULT, variable); })},
  };
  return symbols.lookup(name);
}

}  // namespace

bool is_library_file(llvm::StringRef file) {
  return file.ends_with(".a") || file.ends_with(".so") || file.contains(".so.");
}

HostLinker::HostLinker(const frontend::Options& options, runtime::Runtime& runtime)
    : runtime_(runtime),
      folders_(options.library_folders),
      loader_([this](const std::string& symbol) { return resolve(symbol); }) {
  const std::string search_path = setting("LIBRARY_PATH");
  for (const llvm::StringRef folder : llvm::split(search_path, ':')) {
    if (!folder.empty()) folders_.push_back(folder.str());
  }
  folders_.insert(folders_.end(), {frontend::toolkit_folder() + "/lib64", "/usr/local/lib",
                                   "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"});
  for (const std::string& file : options.files) {
    if (is_library_file(file)) add_library_file(file);
  }
  for (const std::string& name : options.libraries) add_library(name);
  if (options.openmp) libraries_.push_back(open_resource_library("lib/libomp.so"));
}

void HostLinker::add_library(const std::string& name) {
  if (is_library_file(name)) return add_library_file(name);
  // These are in the process already, or are what we stand in for.
  if (llvm::is_contained({"c", "m", "dl", "rt", "pthread", "stdc++", "stdc++fs", "gomp", "omp",
                          "cudart", "cudart_static", "cudadevrt"},
                         name)) {
    return;
  }
  if (frontend::is_closed_library(name) && !runtime_.context.device.is_gpu()) return;
  if (name == "cuda") return add_library_file("libcuda.so.1");
  for (const std::string& folder : folders_) {
    // A toolkit's stubs are only for linking against, and all their functions fail.
    if (llvm::StringRef(folder).rtrim('/').ends_with("/stubs")) continue;
    for (const char* extension : {".so", ".a"}) {
      const std::string path = std::format("{}/lib{}{}", folder, name, extension);
      if (std::filesystem::exists(path)) return add_library_file(path);
    }
  }
  void* library = dlopen(std::format("lib{}.so", name).c_str(), RTLD_LAZY | RTLD_GLOBAL);
  if (!library)
    fail("cannot find the library -l{0}: name the folder of lib{0}.so or lib{0}.a with -L", name);
  libraries_.push_back(library);
}

void HostLinker::add_library_file(const std::string& path) {
  has_archives_ |= path.ends_with(".a");
  if (path.ends_with(".a")) return loader_.add_archive(path);
  const std::string full =
      std::filesystem::exists(path) ? std::filesystem::absolute(path).string() : path;
  void* library = dlopen(full.c_str(), RTLD_LAZY | RTLD_GLOBAL);
  if (!library) fail("cannot load a library: {}", dlerror());
  libraries_.push_back(library);
}

void* HostLinker::resolve(const std::string& symbol) {
  kernel::Library& library = runtime_.context.library;
  if (llvm::StringRef name = symbol; name.consume_front(frontend::variable_symbol_prefix)) {
    const auto [unit, variable] = name.split('.');
    return runtime_.register_variable(library.symbol(unit.str(), variable.str()));
  }
  // A device variable that another file defines.
  if (void* variable = runtime_.register_variable(library.symbol("", symbol))) return variable;
  if (void* function = runtime_.function(symbol)) return function;
  const auto missing = [&] {
    return report_when_called(symbol, std::make_index_sequence<most_missing_functions>());
  };
  if (symbol.starts_with("cuda") && nvidia_runtime_function(symbol)) return missing();
  if (void* address = static_library_symbol(symbol)) return address;
  for (void* shared : libraries_) {
    if (void* address = dlsym(shared, symbol.c_str()))
      return runtime_.gradients.watch(symbol, address);
  }
  if (!runtime_.context.device.is_gpu() && frontend::is_closed_function(symbol)) return missing();
  return dlsym(RTLD_DEFAULT, symbol.c_str());
}

void HostLinker::add(std::span<const frontend::Unit> units) {
  const Trace trace("link the host's code");
  for (const frontend::Unit& unit : units) loader_.add_object(unit.file, unit.host_object.view());
  for (const frontend::Unit& unit : units) {
    const void* table = loader_.find(frontend::kernel_table_symbol(unit.name));
    register_kernels(unit.name, static_cast<const frontend::KernelTableRow*>(table));
  }
}

void HostLinker::register_kernels(const std::string& unit, const frontend::KernelTableRow* table) {
  for (const frontend::KernelTableRow* row = table; row->stub; ++row) {
    const std::string symbol = runtime_.context.library.symbol(unit, row->device_name);
    if (!symbol.empty()) runtime_.register_kernel(row->stub, symbol);
  }
}

void* HostLinker::find_in_archives(const std::string& symbol) {
  if (!has_archives_) return nullptr;
  try {
    void* address = loader_.find(symbol);
    loader_.run_initializers();
    return address;
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace cuvee
