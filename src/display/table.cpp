#include <algorithm>

#include "cuvee/display.hpp"
#include "support/error.hpp"

namespace cuvee {

Table& Table::add_row(std::vector<std::string> cells) {
  if (cells.size() != rows_[0].size()) {
    fail("a row has {} cells, but the table has {} columns", cells.size(), rows_[0].size());
  }
  rows_.push_back(std::move(cells));
  return *this;
}

Rich Table::rich() const {
  std::vector<size_t> widths(rows_[0].size());
  for (const auto& row : rows_) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  Rich result = {.html = "<table>"};
  for (const auto& row : rows_) {
    const bool is_heading = &row == rows_.data();
    if (!is_heading) result.text += '\n';
    result.html += "<tr>";
    for (size_t column = 0; column < row.size(); ++column) {
      result.text += std::format("{:>{}}", row[column], widths[column] + (column == 0 ? 0 : 2));
      result.html +=
          std::format("<{0}>{1}</{0}>", is_heading ? "th" : "td", escape_html(row[column]));
    }
    result.html += "</tr>";
  }
  result.html += "</table>";
  return result;
}

}  // namespace cuvee
