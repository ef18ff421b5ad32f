#include "frontend/dependencies.hpp"

#include <llvm/Support/Path.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ctime>

#include "frontend/dialect.hpp"

namespace cuvee::frontend {
namespace {

namespace vfs = llvm::vfs;

/// A file whose contents were read once, so that Clang sees exactly what was recorded.
class ReadFile : public vfs::File {
 public:
  ReadFile(vfs::Status status, std::unique_ptr<llvm::MemoryBuffer> contents)
      : status_(std::move(status)), contents_(std::move(contents)) {}

  llvm::ErrorOr<vfs::Status> status() override { return status_; }
  llvm::ErrorOr<std::unique_ptr<llvm::MemoryBuffer>> getBuffer(const llvm::Twine& name, int64_t,
                                                               bool, bool) override {
    return llvm::MemoryBuffer::getMemBufferCopy(contents_->getBuffer(), name);
  }
  std::error_code close() override { return {}; }

 private:
  vfs::Status status_;
  std::unique_ptr<llvm::MemoryBuffer> contents_;
};

class RecordingFileSystem : public vfs::ProxyFileSystem {
 public:
  RecordingFileSystem(const VirtualFiles& files, Dependencies& dependencies)
      : ProxyFileSystem(vfs::getRealFileSystem()), dependencies_(dependencies) {
    for (const auto& [path, bytes] : files) {
      memory_.addFile(absolute(path), 0, llvm::MemoryBuffer::getMemBuffer(bytes.view(), path));
    }
  }

  llvm::ErrorOr<vfs::Status> status(const llvm::Twine& path) override {
    if (is_virtual(path)) return memory_.status(absolute(path));
    auto result = ProxyFileSystem::status(path);
    note_lookup(path, static_cast<bool>(result));
    return result;
  }

  bool exists(const llvm::Twine& path) override { return static_cast<bool>(status(path)); }

  llvm::ErrorOr<std::unique_ptr<vfs::File>> openFileForRead(const llvm::Twine& path) override {
    if (is_virtual(path)) return memory_.openFileForRead(absolute(path));
    const auto found = status(path);
    if (!found) return found.getError();
    if (found->isDirectory()) return std::make_error_code(std::errc::is_a_directory);
    const uint64_t stamp = Dependencies::stamp(path.str());
    auto contents = llvm::MemoryBuffer::getFile(path, false, false, true);
    if (!contents) return contents.getError();
    dependencies_.note_contents(absolute(path), stamp, (*contents)->getBuffer());
    if (!is_own_header(absolute(path))) {
      std::string text = (*contents)->getBuffer().str();
      respell_for_clang(text);
      contents = llvm::MemoryBuffer::getMemBufferCopy(text);
    }
    const auto sized = vfs::Status::copyWithNewSize(*found, (*contents)->getBufferSize());
    return std::make_unique<ReadFile>(sized, std::move(*contents));
  }

 private:
  static bool is_virtual(const llvm::Twine& path) {
    return llvm::sys::path::filename(path.str()).starts_with(virtual_file_prefix);
  }

  std::string absolute(const llvm::Twine& path) const {
    llvm::SmallString<256> result;
    path.toVector(result);
    return makeAbsolute(result) ? path.str() : std::string(result);
  }

  void note_lookup(const llvm::Twine& path, bool exists) {
    const std::string full = absolute(path);
    // Most look-ups are among our own headers, which are never added to one at a time.
    if (!is_own_header(full)) dependencies_.note_lookup(full, exists);
  }

  vfs::InMemoryFileSystem memory_;
  Dependencies& dependencies_;
};

}  // namespace

Dependencies::Dependencies(RecordReader& reader) {
  for (auto count = reader.value<size_t>(); count > 0; --count) {
    const std::string_view path = reader.text();
    files_.emplace_hint(files_.end(), path, reader.value<File>());
  }
}

void Dependencies::write(RecordWriter& writer) const {
  writer.add(files_.size());
  for (const auto& [path, file] : files_) {
    writer.add(path);
    writer.add(file);
  }
}

void Dependencies::note(const std::string& path, const File& file) {
  File& known = files_.try_emplace(path, file).first->second;
  if (file.seen == known.seen && file.contents == known.contents) return;
  if (known.seen == Seen::present && file.seen == Seen::read) {
    known = file;
  } else if (known.seen != Seen::read || file.seen != Seen::present) {
    known.seen = Seen::read_while_changing;
  }
}

void Dependencies::note_lookup(const std::string& path, bool exists) {
  note(path, {exists ? Seen::present : Seen::missing, 0, {}});
}

void Dependencies::note_contents(const std::string& path, uint64_t stamp,
                                 std::string_view contents) {
  note(path, {Seen::read, stamp, Digest::of(contents)});
}

void Dependencies::merge(const Dependencies& other) {
  for (const auto& [path, file] : other.files_) note(path, file);
}

uint64_t Dependencies::stamp(const std::string& path) {
  constexpr time_t coarsest_clock_seconds = 2;
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return 0;
  if (status.st_ctim.tv_sec + coarsest_clock_seconds >= std::time(nullptr)) return 0;
  const RecordWriter fields(status.st_dev, status.st_ino, status.st_size, status.st_mtim,
                            status.st_ctim);
  return Digest::of(fields.bytes()).low;
}

bool Dependencies::unchanged(const std::string& path, const File& file) {
  if (file.seen == Seen::read_while_changing) return false;
  if (file.seen != Seen::read) {
    return (access(path.c_str(), F_OK) == 0) == (file.seen == Seen::present);
  }
  if (file.stamp != 0 && file.stamp == stamp(path)) return true;
  const auto contents = llvm::MemoryBuffer::getFile(path, false, false, true);
  return contents && Digest::of((*contents)->getBuffer()) == file.contents;
}

bool Dependencies::unchanged() const {
  return llvm::all_of(files_, [](const auto& file) { return unchanged(file.first, file.second); });
}

llvm::IntrusiveRefCntPtr<vfs::FileSystem> recording_file_system(const VirtualFiles& files,
                                                                Dependencies& dependencies) {
  return llvm::makeIntrusiveRefCnt<RecordingFileSystem>(files, dependencies);
}

}  // namespace cuvee::frontend
