#pragma once

#include <cstdint>
#include <string>

namespace cuvee::frontend {

enum class Completeness : uint8_t { complete, incomplete, invalid };

/// Whether more lines are needed to make a cell of this text.
Completeness judge_completeness(const std::string& text);

/// Whether there is nothing but comments and space.
bool is_blank(const std::string& text);

/// Whether a line can only be meant to go on from a cell that is complete without it, as `else` is.
bool continues(const std::string& cell, const std::string& line);

}  // namespace cuvee::frontend
