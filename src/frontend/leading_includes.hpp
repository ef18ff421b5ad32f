#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cuvee::frontend {

/// A run of directives from the top of a file that can be precompiled as a header of its own.
struct IncludeGroup {
  std::string text;  ///< Without the comments and blank lines between the directives.
  size_t end = 0;    ///< Where it ends in the file.
  bool has_quoted_include = false;
};

/// Groups the directives and aliases that come before other code. A group ends where <system>
/// includes do, so that editing a macro or a header of the user's own leaves the groups before it
/// valid. `source` must end in a zero byte, just past its end.
std::vector<IncludeGroup> find_leading_includes(std::string_view source);

/// The source with its first `count` bytes turned into spaces, so that no position moves.
std::string blank_out(std::string_view source, size_t count);

}  // namespace cuvee::frontend
