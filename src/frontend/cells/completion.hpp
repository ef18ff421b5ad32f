#pragma once

#include "frontend/cells/messages.hpp"

namespace clang {
class Sema;
}

namespace cuvee::frontend {

/// When the parser reaches the completion point, the names there that start with `word` are added
/// to `found`.
void collect_completions(clang::Sema& sema, const std::string& word,
                         std::vector<Completion>& found);

}  // namespace cuvee::frontend
