// Sources are bytes. Only their byte-order mark is looked at.
#pragma once

#include <string>
#include <string_view>

namespace cuvee::frontend {

/// The text after UTF-8's mark, if it has one. Throws on the mark of another encoding.
std::string without_byte_order_mark(std::string_view name, std::string_view text);

std::string read_source(const std::string& file);

}  // namespace cuvee::frontend
