#include "support/resources.hpp"

#include <dlfcn.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/MemoryBuffer.h>

#include <filesystem>
#include <mutex>

#include "support/error.hpp"

namespace cuvee {
namespace {

namespace fs = std::filesystem;

const fs::path& library_path() {
  static const fs::path path = [] {
    Dl_info info{};
    dladdr(reinterpret_cast<void*>(&library_path), &info);
    return fs::canonical(info.dli_fname);
  }();
  return path;
}

}  // namespace

std::string resource(std::string_view name) {
  return library_path().parent_path().parent_path() / "share/cuvee" / name;
}

std::string_view resource_bytes(std::string_view name) {
  static std::mutex mutex;
  static auto& loaded = *new llvm::StringMap<std::unique_ptr<llvm::MemoryBuffer>>;
  const std::scoped_lock lock(mutex);
  auto& buffer = loaded[name];
  if (!buffer) {
    auto file = llvm::MemoryBuffer::getFile(resource(name));
    if (!file) fail("cannot read {}: {}", resource(name), file.getError().message());
    buffer = std::move(*file);
  }
  return buffer->getBuffer();
}

void* open_resource_library(std::string_view name) {
  void* library = dlopen(resource(name).c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!library) fail("{}", dlerror());
  return library;
}

const std::string& build_identity() {
  static const std::string identity = [] {
    std::string text = CUVEE_VERSION;
    for (const fs::path& file : {library_path(), fs::path(resource("lib/cpu_builtins.bc")),
                                 fs::path(resource("lib/libdevice.bc"))}) {
      text += std::format(" {} {}", fs::file_size(file),
                          fs::last_write_time(file).time_since_epoch().count());
    }
    return text;
  }();
  return identity;
}

}  // namespace cuvee
