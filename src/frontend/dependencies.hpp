#pragma once

#include <llvm/Support/VirtualFileSystem.h>

#include <map>
#include <string>

#include "support/cache.hpp"

namespace cuvee::frontend {

/// What a compilation saw of the file system. Failed look-ups count too: a new header can shadow
/// the one that was found.
class Dependencies {
 public:
  Dependencies() = default;
  explicit Dependencies(RecordReader& reader);
  void write(RecordWriter& writer) const;

  void note_lookup(const std::string& path, bool exists);
  /// `stamp` must be taken before the contents are read.
  void note_contents(const std::string& path, uint64_t stamp, std::string_view contents);
  void merge(const Dependencies& other);

  /// Whether every file is still as it was.
  bool unchanged() const;

  /// Differs after any change to the file; 0 if its last change is too recent to rely on that.
  static uint64_t stamp(const std::string& path);

 private:
  enum class Seen : uint64_t { missing, present, read, read_while_changing };
  struct File {
    Seen seen;
    uint64_t stamp;
    Digest contents;
  };

  void note(const std::string& path, const File& file);
  static bool unchanged(const std::string& path, const File& file);

  std::map<std::string, File> files_;
};

/// Files that exist only in memory, by path. Their names must start with `virtual_file_prefix`.
using VirtualFiles = std::map<std::string, Bytes>;
inline constexpr std::string_view virtual_file_prefix = "(cuvee ";

/// The real file system, recording into `dependencies`, with `files` added.
llvm::IntrusiveRefCntPtr<llvm::vfs::FileSystem> recording_file_system(const VirtualFiles& files,
                                                                      Dependencies& dependencies);

}  // namespace cuvee::frontend
