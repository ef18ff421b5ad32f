// An old definition is taken out of name lookup, and the new one gets an ABI tag, so that to Clang
// they are unrelated and have symbols of their own. Where their types agree they form a family, and
// the linkers send every use of a family to its newest member.
#include "frontend/cells/redefinitions.hpp"

#include <clang/AST/ASTMutationListener.h>
#include <clang/AST/DeclContextInternals.h>
#include <clang/AST/GlobalDecl.h>
#include <clang/CodeGen/ModuleBuilder.h>
#include <clang/Sema/Sema.h>
#include <clang/Sema/SemaCUDA.h>

#include <format>
#include <set>

namespace cuvee::frontend {
namespace {

using namespace clang;
using Form = DeclaredName::Form;

std::string plain_name(const NamedDecl& declaration) {
  if (isa<CXXConstructorDecl, CXXDestructorDecl>(declaration)) {
    return cast<CXXMethodDecl>(declaration).getParent()->getName().str();
  }
  return declaration.getIdentifier() ? declaration.getName().str() : "operator";
}

std::string scoped_name(const NamedDecl& declaration) {
  std::string name = plain_name(declaration);
  for (const DeclContext* scope = declaration.getDeclContext(); scope; scope = scope->getParent()) {
    const auto* space = dyn_cast<NamespaceDecl>(scope);
    if (space && !space->isAnonymousNamespace()) name.insert(0, space->getName().str() + "::");
  }
  return name;
}

NamedDecl* pattern_of(NamedDecl* declaration) {
  auto* generic = dyn_cast<TemplateDecl>(declaration);
  return generic && generic->getTemplatedDecl() ? generic->getTemplatedDecl() : declaration;
}

bool is_defined(NamedDecl* declaration) {
  declaration = pattern_of(declaration);
  if (const auto* function = dyn_cast<FunctionDecl>(declaration)) return function->isDefined();
  if (const auto* variable = dyn_cast<VarDecl>(declaration))
    return variable->hasDefinition() != VarDecl::DeclarationOnly;
  const auto* tag = dyn_cast<TagDecl>(declaration);
  return !tag || tag->getDefinition();
}

bool is_on_device(const VarDecl& variable) {
  const auto* constant = variable.getAttr<CUDAConstantAttr>();
  return variable.hasAttr<CUDADeviceAttr>() || variable.hasAttr<CUDASharedAttr>() ||
         (constant && !constant->isImplicit());
}

/// Constants have been folded into their users, and the others have addresses that cannot change.
bool can_move(const VarDecl& variable) {
  return !variable.getType().isConstant(variable.getASTContext()) &&
         !variable.getType()->isReferenceType() && variable.getTLSKind() == VarDecl::TLS_None &&
         !variable.hasAttr<SectionAttr>() && !variable.hasAttr<CUDASharedAttr>() &&
         (!is_on_device(variable) || variable.getASTContext().getLangOpts().CUDAIsDevice);
}

class Watcher final : public Redefinitions, public ASTMutationListener {
 public:
  explicit Watcher(Sema& sema) : sema_(sema), context_(sema.getASTContext()) {
    context_.setASTMutationListener(this);
  }

  void begin_cell() override {
    ++cell_;
    for (FunctionDecl* function : std::exchange(new_bodies_, {}))
      bodies_[plain_name(*function)].push_back(function);
  }

  void before(const std::string& scope, const std::vector<DeclaredName>& names) override {
    for (const auto& [name, form] : names) {
      if (form == Form::body) {
        withhold_bodies(name);
        continue;
      }
      Name& known = names_[scope + name];
      std::erase_if(known.visible, [&](NamedDecl* old) {
        if (!is_defined(old) || (form == Form::maybe_prototype && old->getAsFunction()))
          return false;
        withheld_.push_back({old, &known, hide(old)});
        return true;
      });
    }
    watching_ = true;
  }

  bool after(llvm::ArrayRef<Decl*> declarations, uint64_t steps_so_far) override {
    watching_ = false;
    for (const Withheld& old : std::exchange(withheld_, {})) restore(old);
    for (Decl* declaration : declarations) note_bodies(declaration);
    for (const auto& [function, body] : std::exchange(withheld_bodies_, {})) {
      if (!function->isDefined()) function->setBody(body);
    }
    bool has_variable = false;
    for (const auto& [declaration, old] : std::exchange(added_, {})) {
      auto* variable = dyn_cast<VarDecl>(declaration);
      has_variable |= variable || isa<BindingDecl>(declaration);
      // A variable is initialised in its own cell, whether or not anything there uses it.
      if (variable && (is_on_device(*variable) || !context_.getLangOpts().CUDAIsDevice))
        keep(variable);
      if (!declaration->getAsFunction() && !(variable && can_move(*variable))) continue;
      Entity& entity = entities_[declaration->getCanonicalDecl()];
      entity = {entity.root, ++order_, cell_, steps_so_far + (variable ? 1 : 0)};
      if (old && can_stand_in(declaration, old)) join(declaration, old);
    }
    return has_variable;
  }

  bool update_instances(bool wanted) override {
    bool changed = false;
    for (FunctionDecl* old : std::exchange(old_instances_, {})) {
      FunctionTemplateDecl* newest = newest_templates_.lookup(root_of(old->getPrimaryTemplate()));
      if (!wanted || !old->isUsed(false)) continue;
      FunctionDecl* fresh = sema_.InstantiateFunctionDeclaration(
          newest, old->getTemplateSpecializationArgs(), newest->getLocation());
      const bool is_new = fresh && !fresh->isUsed(false);
      if (!fresh || (fresh->getReturnType()->isUndeducedType() &&
                     sema_.DeduceReturnType(fresh, newest->getLocation())))
        continue;
      if (!context_.hasSameFunctionTypeIgnoringExceptionSpec(fresh->getType(), old->getType()))
        continue;
      sema_.MarkFunctionReferenced(newest->getLocation(), fresh);
      keep(fresh);
      // The family is named after whichever instance was there first.
      if (is_new || entities_.lookup(newest->getCanonicalDecl()).cell == cell_)
        instance_roots_.try_emplace(fresh, instance_roots_.lookup_or(old, old));
      instance_roots_.try_emplace(old, instance_roots_.lookup_or(fresh, fresh));
      changed = true;
    }
    return changed;
  }

  bool is_variable(const Token& token) const override {
    const auto found = token.is(tok::identifier)
                           ? names_.find(token.getIdentifierInfo()->getName().str())
                           : names_.end();
    if (found == names_.end() || found->second.visible.empty()) return false;
    const auto* variable = dyn_cast<VarDecl>(found->second.visible.front());
    return variable && !is_on_device(*variable) &&
           !variable->isUsableInConstantExpressions(context_);
  }

  std::optional<Found> find(llvm::StringRef symbol, CodeGenerator& generator) override {
    const Decl* declaration = generator.GetDeclForMangledName(symbol);
    if (!declaration) return std::nullopt;
    declaration = declaration->getCanonicalDecl();
    auto entity = entities_.find(declaration);
    const Decl* root = entity == entities_.end() ? nullptr : entity->second.root;
    const auto* function = dyn_cast<FunctionDecl>(declaration);
    const bool is_instance =
        entity == entities_.end() && function && function->getPrimaryTemplate();
    if (is_instance) {
      entity = entities_.find(function->getPrimaryTemplate()->getCanonicalDecl());
      root = instance_roots_.lookup(function);
    }
    if (entity == entities_.end()) return std::nullopt;
    const bool is_new = entity->second.cell == cell_;
    const llvm::StringRef family =
        !root ? symbol
              : generator.GetMangledName(function ? GlobalDecl(cast<FunctionDecl>(root))
                                                  : GlobalDecl(cast<VarDecl>(root)));
    return Found{
        {symbol.str(), family.str(), entity->second.order, is_new ? entity->second.step : 0},
        is_new};
  }

  void AddedVisibleDecl(const DeclContext* scope, const Decl* added) override {
    auto* declaration = const_cast<NamedDecl*>(cast<NamedDecl>(added));
    if (!watching_ || !scope->isFileContext() ||
        scope != declaration->getDeclContext()->getRedeclContext()->getPrimaryContext() ||
        declaration->isImplicit() || declaration->getFriendObjectKind() != Decl::FOK_None ||
        declaration->isLocalExternDecl() ||
        isa<NamespaceDecl, UsingDirectiveDecl, BaseUsingDecl, CXXDeductionGuideDecl>(declaration)) {
      return;
    }
    Name& name = names_[scoped_name(*declaration)];
    NamedDecl* replaced = nullptr;
    watching_ = false;
    std::erase_if(withheld_, [&](const Withheld& old) {
      if (old.name != &name) return false;
      if (is_overload(declaration, old.declaration)) {
        restore(old);
      } else {
        replaced = old.declaration;
        ++name.generation;
      }
      return true;
    });
    watching_ = true;
    std::erase_if(name.visible,
                  [&](const NamedDecl* old) { return declaresSameEntity(old, declaration); });
    name.visible.push_back(declaration);
    if (name.generation > 0 && !declaration->getPreviousDecl())
      mark(pattern_of(declaration), name.generation);
    added_.emplace_back(declaration, replaced);
  }

  void AddedCXXTemplateSpecialization(const FunctionTemplateDecl* generic,
                                      const FunctionDecl* instance) override {
    const FunctionTemplateDecl* newest = newest_templates_.lookup(root_of(generic));
    if (newest && !declaresSameEntity(newest, generic))
      old_instances_.push_back(const_cast<FunctionDecl*>(instance));
  }
  using ASTMutationListener::AddedCXXTemplateSpecialization;

 private:
  struct Name {
    std::vector<NamedDecl*> visible;
    int generation = 0;
  };
  struct Withheld {
    NamedDecl* declaration;
    Name* name;
    bool was_in_scope;
  };
  struct Entity {
    const Decl* root = nullptr;  // Null for the first of a family.
    uint64_t order = 0;
    uint64_t cell = 0;
    uint64_t step = 0;
  };

  bool hide(NamedDecl* declaration) {
    const auto remove_from = [&](DeclContext* scope) {
      if (!scope->isLookupContext() ||
          !llvm::is_contained(scope->lookup(declaration->getDeclName()), declaration))
        return;
      (*scope->getPrimaryContext()->getLookupPtr())[declaration->getDeclName()].remove(declaration);
    };
    for (DeclContext* scope = declaration->getDeclContext(); scope; scope = scope->getParent())
      remove_from(scope);
    remove_from(context_.getExternCContextDecl());
    if (!llvm::is_contained(sema_.IdResolver.decls(declaration->getDeclName()), declaration))
      return false;
    sema_.IdResolver.RemoveDecl(declaration);
    sema_.TUScope->RemoveDecl(declaration);
    return true;
  }

  void restore(const Withheld& old) {
    old.declaration->getDeclContext()->makeDeclVisibleInContext(old.declaration);
    if (old.was_in_scope) {
      sema_.IdResolver.AddDecl(old.declaration);
      sema_.TUScope->AddDecl(old.declaration);
    }
    old.name->visible.push_back(old.declaration);
  }

  bool is_overload(NamedDecl* fresh, NamedDecl* old) {
    FunctionDecl* first = fresh->getAsFunction();
    FunctionDecl* second = old->getAsFunction();
    if (!first || !second) return false;
    if (first->getDeclName() != second->getDeclName()) return true;
    if (first->isExternC() && second->isExternC()) return false;
    const std::set targets = {sema_.CUDA().IdentifyTarget(first),
                              sema_.CUDA().IdentifyTarget(second)};
    if (targets == std::set{CUDAFunctionTarget::Host, CUDAFunctionTarget::Device}) return true;
    // One whose parameters read the same is for types that have since been redefined.
    const auto reads_alike = [](const ParmVarDecl* one, const ParmVarDecl* other) {
      return one->getType().getCanonicalType().getAsString() ==
             other->getType().getCanonicalType().getAsString();
    };
    if (first == fresh && second == old &&
        llvm::equal(first->parameters(), second->parameters(), reads_alike))
      return false;
    return sema_.IsOverload(first, second, false, false);
  }

  bool can_stand_in(NamedDecl* fresh, NamedDecl* old) {
    if (fresh->getKind() != old->getKind()) return false;
    if (const auto* variable = dyn_cast<VarDecl>(fresh)) {
      const auto* earlier = cast<VarDecl>(old);
      return can_move(*earlier) && context_.hasSameType(variable->getType(), earlier->getType()) &&
             is_on_device(*variable) == is_on_device(*earlier) &&
             variable->hasAttr<CUDAConstantAttr>() == earlier->hasAttr<CUDAConstantAttr>();
    }
    const FunctionDecl* function = fresh->getAsFunction();
    return context_.hasSameFunctionTypeIgnoringExceptionSpec(function->getType(),
                                                             old->getAsFunction()->getType()) &&
           function->hasAttr<CUDAGlobalAttr>() == old->getAsFunction()->hasAttr<CUDAGlobalAttr>();
  }

  const Decl* root_of(const Decl* declaration) const {
    const Decl* root = entities_.lookup(declaration->getCanonicalDecl()).root;
    return root ? root : declaration->getCanonicalDecl();
  }

  void join(NamedDecl* fresh, NamedDecl* old) {
    const Decl* root = root_of(old);
    entities_[fresh->getCanonicalDecl()].root = root;
    auto* generic = dyn_cast<FunctionTemplateDecl>(fresh);
    if (!generic) return keep(fresh);  // Even if it is inline, the old one's callers need it now.
    newest_templates_[root] = generic;
    llvm::append_range(old_instances_, cast<FunctionTemplateDecl>(old)->specializations());
  }

  void keep(Decl* declaration) { declaration->addAttr(UsedAttr::CreateImplicit(context_)); }

  /// Gives a declaration, and all whose names are made from its name, symbols of their own.
  void mark(NamedDecl* declaration, int generation) {
    if (const auto* alias = dyn_cast<TypedefNameDecl>(declaration)) {
      declaration = alias->getUnderlyingType()->getAsTagDecl();
      if (!declaration || declaration->getIdentifier() || declaration->hasAttr<AbiTagAttr>())
        return;
    }
    const auto* function = dyn_cast<FunctionDecl>(declaration);
    const auto* variable = dyn_cast<VarDecl>(declaration);
    const std::string tag = std::format("v{}", generation);
    if (function ? function->isExternC() || function->isMain()
                 : variable && variable->isInExternCContext()) {
      declaration->addAttr(
          AsmLabelAttr::CreateImplicit(context_, plain_name(*declaration) + "$" + tag));
    } else {
      llvm::StringRef text = tag;
      declaration->addAttr(AbiTagAttr::CreateImplicit(context_, &text, 1));
    }
  }

  /// A member cannot be hidden from its class, so it is its body that makes way.
  void withhold_bodies(const std::string& name) {
    for (FunctionDecl* function : bodies_[name]) {
      if (!function->doesThisDeclarationHaveABody()) continue;
      withheld_bodies_.emplace_back(function, function->getBody());
      function->setBody(nullptr);
      function->setWillHaveBody(false);
    }
  }

  void note_bodies(Decl* declaration) {
    if (isa<NamespaceDecl, LinkageSpecDecl>(declaration)) {
      for (Decl* inner : cast<DeclContext>(declaration)->decls()) note_bodies(inner);
    }
    auto* function = dyn_cast<FunctionDecl>(declaration);
    if (!function || !function->doesThisDeclarationHaveABody() || function->isDependentContext() ||
        !(function->isOutOfLine() || function->isFunctionTemplateSpecialization())) {
      return;
    }
    if (entities_.contains(function->getCanonicalDecl())) keep(function);
    new_bodies_.push_back(function);
    added_.emplace_back(function, nullptr);
  }

  Sema& sema_;
  ASTContext& context_;
  uint64_t cell_ = 0;
  uint64_t order_ = 0;
  bool watching_ = false;
  std::map<std::string, Name> names_;
  llvm::DenseMap<const Decl*, Entity> entities_;  // By canonical declaration.
  std::vector<Withheld> withheld_;
  std::vector<std::pair<NamedDecl*, NamedDecl*>> added_;  // Each with what it replaced.

  std::map<std::string, std::vector<FunctionDecl*>> bodies_;
  std::vector<FunctionDecl*> new_bodies_;
  std::vector<std::pair<FunctionDecl*, Stmt*>> withheld_bodies_;

  llvm::DenseMap<const Decl*, FunctionTemplateDecl*> newest_templates_;  // By root.
  std::vector<FunctionDecl*> old_instances_;
  llvm::DenseMap<const Decl*, const Decl*> instance_roots_;
};

}  // namespace

std::unique_ptr<Redefinitions> Redefinitions::watch(Sema& sema) {
  return std::make_unique<Watcher>(sema);
}

}  // namespace cuvee::frontend
