// Parsing headers is most of a compile. They are precompiled as a chain: the prelude, then each
// group of the file's leading includes. A group that draws any diagnostic is left in the file, so
// that messages read as they would without this.
#include "frontend/precompiled.hpp"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include <filesystem>
#include <format>

#include "frontend/leading_includes.hpp"
#include "support/activity.hpp"
#include "support/trace.hpp"

namespace cuvee::frontend {
namespace {

constexpr const char* prelude_header = "cuvee/detail/prelude.hpp";

struct Header {
  explicit Header(const Bytes& entry) {
    RecordReader reader(entry.view());
    dependencies = Dependencies(reader);
    digest = reader.value<Digest>();
    bytes = entry.part(reader.text());
    counter = reader.value<uint32_t>();
    tested_macros = reader.texts();
    included_names = reader.texts();
  }

  bool usable() const { return !bytes.view().empty(); }

  Dependencies dependencies;
  Digest digest;
  Bytes bytes;
  uint32_t counter;
  std::vector<std::string> tested_macros;
  std::vector<std::string> included_names;
};

class Chain {
 public:
  Chain(Side side, const Options& options, const Cache& cache, Dependencies& dependencies)
      : options_(options),
        cache_(cache),
        dependencies_(dependencies),
        search_(search_arguments(options)),
        once_(options.macros) {
    job_.arguments = language_arguments(side, options);
  }

  /// Most programs share one prelude. It is given only the macros that it asks about, since Clang's
  /// has more in it than nvcc's, and -DN=5 must not reach the names that it uses.
  void add_prelude() {
    const std::string path = std::format("/{}prelude)", virtual_file_prefix);
    const std::string text = std::format("#include <{}>\n", prelude_header);
    std::vector<std::string> arguments = {"-fpch-instantiate-templates"};
    Header header = precompile(path, text, arguments, false);
    const auto is_tested = [&](llvm::StringRef flag) {
      const llvm::StringRef name = flag.substr(2, flag.find_first_of("=(") - 2);
      return name.starts_with("_") || llvm::is_contained(header.tested_macros, name);
    };
    llvm::copy_if(once_, std::back_inserter(arguments), is_tested);
    std::erase_if(once_, is_tested);
    const bool shadowed = is_shadowed(header);
    if (shadowed) llvm::append_range(arguments, search_);
    if (arguments.size() > 1) header = precompile(path, text, arguments, shadowed);
    if (header.usable()) return append(header, path, text);
    once_ = options_.macros;
    once_.insert(once_.end(), {"-include", prelude_header});
  }

  /// Returns how much of the file is now precompiled.
  size_t add_leading_includes(const std::string& file, const std::string& source) {
    for (const std::string& name : options_.forced_includes) {
      once_.insert(once_.end(), {"-include", name});
    }
    if (!cache_.writable()) return 0;
    size_t end = 0;
    for (const IncludeGroup& group : find_leading_includes(source)) {
      // Quoted names are looked up beside the file, while other groups can serve any file.
      std::filesystem::path path = group.has_quoted_include ? file : "/";
      path.replace_filename(std::format("{}includes {})", virtual_file_prefix, ++groups_));
      if (!add(path, group.text, group.has_quoted_include)) break;
      end = group.end;
    }
    return end;
  }

  ClangJob finish(const std::string& file, std::string text) {
    llvm::append_range(job_.arguments, user_arguments());
    job_.file = file;
    job_.text = std::move(text);
    return std::move(job_);
  }

 private:
  std::vector<std::string> user_arguments() const {
    std::vector<std::string> arguments = search_;
    llvm::append_range(arguments, once_);
    return arguments;
  }

  /// Whether the user's include folders have a file that the header would take for one of ours.
  bool is_shadowed(const Header& header) {
    for (const std::string& folder :
         llvm::concat<const std::string>(options_.include_folders, options_.system_folders)) {
      for (const std::string& name : header.included_names) {
        const std::string path = std::filesystem::absolute(folder) / name;
        if (llvm::sys::fs::exists(path)) return true;
        dependencies_.note_lookup(path, false);
      }
    }
    return false;
  }

  bool add(const std::string& path, const std::string& text, bool users_own) {
    std::vector<std::string> arguments = user_arguments();
    // The user's templates may need what the rest of the file declares.
    if (!users_own) arguments.emplace_back("-fpch-instantiate-templates");
    const bool relative = users_own || !search_.empty() || !options_.forced_includes.empty();
    const Header header = precompile(path, text, arguments, relative);
    if (!header.usable()) return false;
    append(header, path, text);
    once_.clear();
    return true;
  }

  void append(const Header& header, const std::string& path, const std::string& text) {
    job_.precompiled_header = std::format("/{}{}).pch", virtual_file_prefix, header.digest.hex());
    job_.virtual_files[job_.precompiled_header] = header.bytes;
    job_.virtual_files[path] = Bytes(text);
    job_.counter = header.counter;
    dependencies_.merge(header.dependencies);
  }

  Header precompile(const std::string& path, const std::string& text,
                    const std::vector<std::string>& arguments, bool has_relative_paths) const {
    const std::string directory = has_relative_paths ? std::filesystem::current_path() : "";
    const Digest key = cache_key("header", job_.arguments, arguments, job_.precompiled_header, path,
                                 text, directory);
    if (const Bytes entry = cache_.load(key)) {
      Header header(entry);
      if (header.dependencies.unchanged()) return header;
    }
    const Trace trace("precompile", path);
    const Activity activity("precompiling headers, which later runs will reuse");
    ClangJob job = job_;
    llvm::append_range(job.arguments, arguments);
    job.file = path;
    job.virtual_files[path] = Bytes(text);
    ParsedHeader parsed = parse_to_precompiled_header(job);
    // A failure is stored too, so that it is not met again on every run.
    if (parsed.failed || !parsed.repeatable || !parsed.diagnostics.empty()) parsed.bytes.clear();
    RecordWriter writer;
    parsed.dependencies.write(writer);
    writer.add(Digest::of(parsed.bytes));
    writer.add(parsed.bytes);
    writer.add(parsed.counter);
    writer.add(parsed.tested_macros);
    writer.add(parsed.included_names);
    cache_.store(key, writer.bytes());
    return Header(Bytes(writer.bytes()));
  }

  const Options& options_;
  const Cache& cache_;
  Dependencies& dependencies_;
  const std::vector<std::string> search_;
  std::vector<std::string> once_;  // For the next link alone, which passes their effect on.
  ClangJob job_;
  int groups_ = 0;
};

}  // namespace

ClangJob plan_parse(Side side, const Options& options, const std::string& file,
                    const std::string& source, const Cache& cache, Dependencies& dependencies) {
  const Trace trace("find headers", file);
  Chain chain(side, options, cache, dependencies);
  if (is_cuda(side)) chain.add_prelude();
  const size_t precompiled = chain.add_leading_includes(file, source);
  ClangJob job = chain.finish(file, blank_out(source, precompiled));
  if (side == Side::cuda_host) {
    // Clang lists a file's kernels and variables only if there is a binary to register.
    const std::string binary = std::format("/{}binary)", virtual_file_prefix);
    job.virtual_files[binary] = Bytes("");
    job.arguments.insert(job.arguments.end(), {"-fcuda-include-gpubinary", binary});
  }
  return job;
}

}  // namespace cuvee::frontend
