#pragma once

#include <string>

namespace cuvee {

/// Why a cell did not run to its end.
struct [[gnu::visibility("default")]] Failure {
  std::string kind;  ///< Such as "CompileError", "Interrupted" or an exception's type.
  std::string message;

  /// As it is shown, with a terminal's colours or without.
  std::string text(bool coloured) const;
};

}  // namespace cuvee
