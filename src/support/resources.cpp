#include "support/resources.hpp"

#include <dlfcn.h>
#include <link.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/xxhash.h>

#include <filesystem>
#include <fstream>
#include <mutex>
#include <span>
#include <vector>

#include "support/error.hpp"

namespace cuvee {
namespace {

namespace fs = std::filesystem;

Dl_info this_library() {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(&this_library), &info);
  return info;
}

struct Layout {
  struct Borrowed {
    std::string name;
    std::string path;
  };

  Layout() {
    const fs::path prefix = fs::canonical(this_library().dli_fname).parent_path().parent_path();
    folder = prefix / "share/cuvee/";
    header_folders = {folder + "include/"};
    // Only an installed Cuvee has this list. A build has links instead, which a wheel cannot hold.
    std::ifstream list(folder + "borrowed.txt");
    for (std::string name, relative; list >> name >> relative;) {
      const std::string path = prefix / relative;
      if (!fs::exists(path)) {
        fail("{} is missing: this environment lacks a package that Cuvee was built with", path);
      }
      borrowed.push_back({name, path});
      if (name.starts_with("include/")) header_folders.push_back(path + "/");
    }
  }

  std::string folder;
  std::vector<Borrowed> borrowed;
  std::vector<std::string> header_folders;
};

const Layout& layout() {
  static const auto& found = *new Layout;
  return found;
}

/// The notes of this library as it was loaded. One is the linker's hash of all of it.
std::string library_notes() {
  const auto* base = static_cast<const char*>(this_library().dli_fbase);
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(base);
  const auto* segments = reinterpret_cast<const Elf64_Phdr*>(base + header->e_phoff);
  std::string notes;
  for (const Elf64_Phdr& segment : std::span(segments, header->e_phnum)) {
    if (segment.p_type == PT_NOTE) notes.append(base + segment.p_vaddr, segment.p_filesz);
  }
  return notes;
}

}  // namespace

std::string resource(std::string_view name) {
  for (const Layout::Borrowed& borrowed : layout().borrowed) {
    llvm::StringRef rest = name;
    if (rest.consume_front(borrowed.name) && (rest.empty() || rest.starts_with('/')))
      return borrowed.path + rest.str();
  }
  return layout().folder + std::string(name);
}

bool is_own_header(std::string_view path) {
  return llvm::any_of(layout().header_folders,
                      [&](const std::string& folder) { return path.starts_with(folder); });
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
    std::string text = library_notes();
    for (const char* name :
         {"lib/cpu_builtins.bc", "lib/autodiff_builtins.bc", "lib/libdevice.bc"}) {
      text += std::format(" {}", llvm::xxh3_64bits(resource_bytes(name)));
    }
    // Headers come and go here with the environment's packages, and no entry records their absence.
    const auto changed = fs::last_write_time(resource("include/cuda"));
    return std::format("{} {}", text, changed.time_since_epoch().count());
  }();
  return identity;
}

}  // namespace cuvee
