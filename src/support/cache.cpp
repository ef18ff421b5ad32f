#include "support/cache.hpp"

#include <fcntl.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/Support/CachePruning.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Support/xxhash.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <format>

#include "support/settings.hpp"
#include "support/uninterruptible.hpp"

namespace cuvee {
namespace {

namespace fs = llvm::sys::fs;

// llvm::pruneCache touches only files with this prefix, abandoned temporary ones included.
constexpr std::string_view entry_prefix = "/llvmcache-";
constexpr uint64_t megabyte = 1 << 20;

/// Ends every entry. It covers the key too, so an entry under the wrong name is a damaged one.
std::string seal(const Digest& key, std::string_view bytes) {
  return RecordWriter(key, Digest::of(bytes)).bytes();
}
constexpr size_t seal_size = 2 * sizeof(Digest);

/// Writing past `ulimit -f` would end the process.
bool may_write(size_t size) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

void prune(const std::string& name, uint64_t size_limit, std::chrono::seconds interval) {
  // LLVM ends the process if the folder's name goes away meanwhile, and a descriptor's cannot.
  const int folder = open(name.c_str(), O_PATH | O_CLOEXEC);
  if (folder < 0) return;
  llvm::pruneCache(std::format("/proc/self/fd/{}/", folder),
                   {.Interval = interval,
                    .Expiration = std::chrono::days(60),
                    .MaxSizePercentageOfAvailableSpace = 0,
                    .MaxSizeBytes = size_limit,
                    .MaxSizeFiles = 20000});
  close(folder);
}

}  // namespace

Digest Digest::of(std::string_view bytes) {
  const llvm::XXH128_hash_t hash = llvm::xxh3_128bits(llvm::arrayRefFromStringRef(bytes));
  return {hash.low64, hash.high64};
}

std::string Digest::hex() const { return std::format("{:016x}{:016x}", high, low); }

Bytes::Bytes(std::string text) {
  auto owner = std::make_shared<const std::string>(std::move(text));
  view_ = *owner;
  owner_ = std::move(owner);
}

Cache::Cache() : size_limit_(numeric_setting("CUVEE_CACHE_MB", 2048, 1 << 30) * megabyte) {
  llvm::SmallString<128> folder(setting("CUVEE_CACHE_DIR"));
  if (folder.empty()) {
    if (!llvm::sys::path::cache_directory(folder)) return;
    llvm::sys::path::append(folder, "cuvee");
  }
  // The program may change its working directory.
  if (fs::make_absolute(folder)) return;
  folder_ = folder.str();
  writable_ = !fs::create_directories(folder_, true, fs::owner_all) &&
              access(folder_.c_str(), W_OK | X_OK) == 0;
}

std::string Cache::path(const Digest& key) const {
  return std::format("{}{}{}", folder_, entry_prefix, key.hex());
}

Bytes Cache::load(const Digest& key) const {
  if (folder_.empty()) return {};
  const int file = open(path(key).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return {};
  const llvm::scope_exit closer([file] { close(file); });
  struct stat status{};
  // Entries hold code, so those that another user could have written are never trusted.
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
      status.st_mode & (S_IWGRP | S_IWOTH)) {
    return {};
  }
  auto buffer = llvm::MemoryBuffer::getOpenFile(file, "", status.st_size, false);
  if (!buffer || (*buffer)->getBufferSize() < seal_size) return {};
  const llvm::StringRef whole = (*buffer)->getBuffer();
  const std::string_view bytes = whole.drop_back(seal_size);
  if (whole.take_back(seal_size) != seal(key, bytes)) return {};
  futimens(file, nullptr);  // Pruning drops the entries that were used longest ago.
  return {std::shared_ptr<llvm::MemoryBuffer>(std::move(*buffer)), bytes};
}

void Cache::store(const Digest& key, std::string_view bytes) const {
  if (!writable_ || !may_write(bytes.size() + seal_size)) return;
  // It may have been deleted since.
  if (fs::create_directories(folder_, true, fs::owner_all)) return;
  std::string temporary = path(key) + "-XXXXXX";
  const int file = mkostemp(temporary.data(), O_CLOEXEC);
  if (file < 0) return;
  llvm::raw_fd_ostream stream(file, true);
  stream << bytes << seal(key, bytes);
  stream.close();
  if (stream.has_error() || fs::rename(temporary, path(key))) unlink(temporary.c_str());
  stream.clear_error();

  // Listing the folder is too slow to do for every small entry.
  prune(folder_, size_limit_, std::chrono::seconds(bytes.size() > size_limit_ / 1024 ? 0 : 60));
}

std::shared_ptr<void> Cache::take_turn(const Digest& key) const {
  const int file = writable_ ? open((folder_ + "/turns").c_str(),
                                    O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)
                             : -1;
  if (file < 0) return nullptr;
  struct flock byte = {
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = off_t(key.low >> 2), .l_len = 1};
  fcntl(file, F_OFD_SETLKW, &byte);
  byte.l_type = F_UNLCK;
  return {nullptr, [file, byte](void*) {
            fcntl(file, F_OFD_SETLK, &byte);  // Closing is not enough once the process has forked.
            close(file);
          }};
}

Bytes Cache::load_or_build(const Digest& key, const std::function<std::string()>& build) const {
  const Uninterruptible scope;
  if (Bytes found = load(key)) return found;
  Bytes built(build());
  store(key, built.view());
  return built;
}

}  // namespace cuvee
