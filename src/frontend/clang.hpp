// The door to Clang, whose headers are slow to compile.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "frontend/dependencies.hpp"
#include "support/ir.hpp"

namespace clang {
class CompilerInstance;
class FrontendAction;
}  // namespace clang

namespace cuvee::frontend {

struct ClangJob {
  std::vector<std::string> arguments;
  std::string file;
  /// Read in place of the file's own contents.
  std::optional<std::string> text;
  /// One of `virtual_files`, or empty.
  std::string precompiled_header;
  uint32_t counter = 0;  ///< Where that header left __COUNTER__.
  VirtualFiles virtual_files;
};

/// A warning or error together with its notes.
struct Diagnostic {
  std::string identity;  ///< Equal where both sides of a .cu file report the same thing.
  std::string text;
  bool is_error = false;
};

struct ClangReport {
  std::vector<Diagnostic> diagnostics;
  Dependencies dependencies;
  bool failed = false;
  /// False if the result depends on more than the files, as it does with __TIME__.
  bool repeatable = true;
};

struct ParsedModule : ClangReport {
  OwnedModule module;  ///< Not optimised.
};

struct ParsedHeader : ClangReport {
  std::string bytes;
  uint32_t counter = 0;  ///< The next value of __COUNTER__.
  std::set<std::string> tested_macros;
  /// The names in its #include directives and __has_include tests.
  std::set<std::string> included_names;
};

/// The host side's messages, and then those that only the device side has.
std::string merge_diagnostics(const std::vector<Diagnostic>& host,
                              const std::vector<Diagnostic>& device);

/// Every action calls this before it parses. It limits nesting, and sets `repeatable`.
void watch_preprocessor(clang::CompilerInstance& compiler, ClangReport& report);

void run_action(const ClangJob& job, clang::FrontendAction& action, ClangReport& report);
ParsedModule parse_to_module(const ClangJob& job);
ParsedHeader parse_to_precompiled_header(const ClangJob& job);

}  // namespace cuvee::frontend
