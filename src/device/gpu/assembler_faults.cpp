#include "device/gpu/assembler_faults.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSwitch.h>

#include <format>
#include <optional>

namespace cuvee::gpu {
namespace {

/// The width of one of LLVM's registers, or 0.
unsigned bits_in(llvm::StringRef operand) {
  return llvm::StringSwitch<unsigned>(operand.rtrim("0123456789"))
      .Case("%rs", 16)
      .Case("%r", 32)
      .Case("%rd", 64)
      .Default(0);
}

/// A store of part of a register keeps its low bits. But if a floating instruction wrote the
/// register, the assembler converts its value to an integer. It gets a copy right.
std::optional<std::string> store_from_copy(llvm::StringRef name, llvm::StringRef operands) {
  if (!name.starts_with("st.")) return std::nullopt;
  const auto [place, source] = operands.rsplit(", ");
  unsigned stored = 0;
  if (!llvm::to_integer(name.rsplit('.').second.substr(1), stored) || stored >= bits_in(source))
    return std::nullopt;
  return std::format("{{ .reg .b{0} %bits; mov.b{0} %bits, {1}; {2} {3}, %bits; }}",
                     bits_in(source), source.str(), name.str(), place.str());
}

/// The assembler merges a 16-bit minimum or maximum with a comparison of its result, into an
/// instruction for two halves that sets one predicate twice.
std::optional<std::string> widen_extremum(llvm::StringRef name, llvm::StringRef operands) {
  if (!llvm::is_contained({"min.u16", "max.u16", "min.s16", "max.s16"}, name)) return std::nullopt;
  const auto [result, sources] = operands.split(", ");
  const auto [first, second] = sources.split(", ");
  return std::format(
      "{{ .reg .b32 %one, %other; cvt.{0}32.{0}16 %one, {1}; cvt.{0}32.{0}16 %other, {2}; "
      "{3}32 %one, %one, %other; cvt.u16.u32 {4}, %one; }}",
      name[4], first.str(), second.str(), name.drop_back(2).str(), result.str());
}

}  // namespace

std::string avoid_assembler_faults(llvm::StringRef ptx) {
  std::string safe;
  for (const llvm::StringRef line : llvm::split(ptx.rtrim(), '\n')) {
    // LLVM's own layout, which inline assembly does not have.
    const auto [name, operands] = line.trim("\t;").split(" \t");
    auto rewritten = store_from_copy(name, operands);
    if (!rewritten) rewritten = widen_extremum(name, operands);
    safe += rewritten ? '\t' + *rewritten : line.str();
    safe += '\n';
  }
  return safe;
}

}  // namespace cuvee::gpu
