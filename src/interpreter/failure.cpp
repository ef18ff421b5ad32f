#include "interpreter/failure.hpp"

namespace cuvee {

std::string Failure::text(bool coloured) const {
  std::string text = kind == "CompileError" ? message : "error: " + message + "\n";
  if (!coloured) return text;
  for (const auto& [word, colour] :
       {std::pair<std::string, std::string>("error:", "31"), {"warning:", "35"}, {"note:", "36"}}) {
    const std::string marked =
        std::string("\033[1;").append(colour).append("m").append(word).append("\033[0m");
    for (size_t at = 0; (at = text.find(word, at)) != std::string::npos; at += marked.size())
      text.replace(at, word.size(), marked);
  }
  return text;
}

}  // namespace cuvee
