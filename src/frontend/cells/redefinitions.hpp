#pragma once

#include <memory>
#include <optional>

#include "frontend/cells/messages.hpp"
#include "frontend/cells/tokens.hpp"

namespace clang {
class CodeGenerator;
class Decl;
class Sema;
}  // namespace clang

namespace cuvee::frontend {

/// Lets cells define names again, and knows which definitions stand in for which.
class Redefinitions {
 public:
  static std::unique_ptr<Redefinitions> watch(clang::Sema& sema);
  virtual ~Redefinitions() = default;

  virtual void begin_cell() = 0;
  /// Hides what a declaration in the namespace `scope` may be about to replace.
  virtual void before(const std::string& scope, const std::vector<DeclaredName>& names) = 0;
  /// Brings back what it did not replace. Returns whether it defined a variable.
  virtual bool after(llvm::ArrayRef<clang::Decl*> declarations, uint64_t steps_so_far) = 0;

  /// Instantiates the newest templates wherever those that they replaced have been used. Returns
  /// whether it did anything, in which case there may be more to do.
  virtual bool update_instances(bool wanted) = 0;

  /// Whether this names a variable of the host's that a cell defined, and is no constant.
  virtual bool is_variable(const clang::Token& token) const = 0;

  struct Found {
    Version version;
    bool is_from_this_cell;
  };
  /// Nothing unless the symbol is of something that can be redefined.
  virtual std::optional<Found> find(llvm::StringRef symbol, clang::CodeGenerator& generator) = 0;
};

}  // namespace cuvee::frontend
