#include "frontend/reflection.hpp"

#include <clang/AST/ASTContext.h>
#include <clang/AST/Attr.h>
#include <clang/AST/DeclTemplate.h>
#include <clang/AST/ExprCXX.h>
#include <clang/AST/RecordLayout.h>
#include <clang/CodeGen/CodeGenAction.h>
#include <clang/CodeGen/ModuleBuilder.h>
#include <clang/Frontend/CompilerInstance.h>
#include <llvm/Support/JSON.h>
#include <llvm/Support/Regex.h>

#include <filesystem>

#include "frontend/precompiled.hpp"
#include "kernel/address_space.hpp"
#include "support/activity.hpp"
#include "support/trace.hpp"

namespace cuvee::frontend {
namespace {

using llvm::json::Array;
using llvm::json::Object;

bool is_kernel(const clang::FunctionDecl& function) {
  return function.hasAttr<clang::CUDAGlobalAttr>();
}

class Describer {
 public:
  explicit Describer(clang::ASTContext& context)
      : context_(context), policy_(context.getPrintingPolicy()) {
    policy_.SuppressUnwrittenScope = true;
  }

  std::string name_of(const clang::NamedDecl& declaration) const {
    std::string name;
    llvm::raw_string_ostream stream(name);
    declaration.printQualifiedName(stream, policy_);
    return name;
  }

  /// Only the first pointer is followed, since a struct may point to its own kind.
  Object type(clang::QualType written, bool follows_pointers = true) const {
    clang::QualType plain = written.getCanonicalType().getUnqualifiedType();
    Object result{{"name", plain.getAsString(policy_)}, {"kind", "opaque"}, {"size", 0}};
    if (plain->isIncompleteType() || plain->isFunctionType() || plain->isReferenceType())
      return result;
    result["size"] = context_.getTypeSizeInChars(plain).getQuantity();
    result["alignment"] = context_.getTypeAlignInChars(plain).getQuantity();
    if (const clang::EnumDecl* enumeration = plain->getAsEnumDecl())
      plain = enumeration->getIntegerType();
    if (plain->isPointerType()) {
      result["kind"] = "pointer";
      result["const"] = context_.getBaseElementType(plain->getPointeeType()).isConstQualified();
      if (follows_pointers) result["element"] = type(plain->getPointeeType(), false);
    } else if (const auto* array = context_.getAsConstantArrayType(plain)) {
      result["kind"] = "array";
      result["count"] = array->getZExtSize();
      result["element"] = type(array->getElementType(), follows_pointers);
    } else if (const clang::CXXRecordDecl* record = plain->getAsCXXRecordDecl()) {
      Array fields;
      if (!add_fields(*record, 0, follows_pointers, fields)) return result;
      result["kind"] = "struct";
      result["fields"] = std::move(fields);
    } else if (plain->isIntegerType()) {
      result["kind"] = plain->isBooleanType() ? "b" : plain->isSignedIntegerType() ? "i" : "u";
    } else if (plain->isRealFloatingType()) {
      result["kind"] = plain->isBFloat16Type() ? "E" : "f";
    }
    return result;
  }

  Object kernel(const clang::FunctionDecl& function, llvm::StringRef symbol) const {
    Array parameters;
    for (const clang::ParmVarDecl* parameter : function.parameters())
      parameters.push_back(
          Object{{"name", parameter->getNameAsString()}, {"type", type(parameter->getType())}});
    return Object{{"name", name_of(function)},
                  {"symbol", symbol.str()},
                  {"is_instance", function.getPrimaryTemplate() != nullptr},
                  {"parameters", std::move(parameters)}};
  }

  void add_templates(const clang::DeclContext& scope, bool in_headers, Array& found) const {
    for (const clang::Decl* member : in_headers ? scope.decls() : scope.noload_decls()) {
      if (context_.getSourceManager().isInSystemHeader(member->getLocation())) continue;
      if (llvm::isa<clang::NamespaceDecl, clang::LinkageSpecDecl>(member))
        add_templates(*llvm::cast<clang::DeclContext>(member), in_headers, found);
      const auto* pattern = llvm::dyn_cast<clang::FunctionTemplateDecl>(member);
      if (!pattern || !is_kernel(*pattern->getTemplatedDecl()) ||
          !pattern->isThisDeclarationADefinition())
        continue;
      Array names;
      for (const clang::NamedDecl* parameter : *pattern->getTemplateParameters())
        names.push_back(parameter->getNameAsString());
      Array parameters;
      for (const clang::ParmVarDecl* parameter : pattern->getTemplatedDecl()->parameters()) {
        const clang::QualType plain = parameter->getType().getNonPackExpansionType();
        parameters.push_back(Object{{"name", parameter->getNameAsString()},
                                    {"pattern", plain.getUnqualifiedType().getAsString(policy_)},
                                    {"is_dependent", plain->isDependentType()},
                                    {"is_scalar", plain->isScalarType()},
                                    {"is_pack", parameter->isParameterPack()}});
      }
      found.push_back(Object{{"name", name_of(*pattern)},
                             {"names", std::move(names)},
                             {"parameters", std::move(parameters)}});
    }
  }

  const clang::FunctionDecl* chosen_kernel() const {
    const auto* chooser = context_.getTranslationUnitDecl()
                              ->lookup(&context_.Idents.get("cuvee_choose"))
                              .find_first<clang::FunctionDecl>();
    if (!chooser) return nullptr;
    const clang::Stmt* first = llvm::cast<clang::CompoundStmt>(chooser->getBody())->body_front();
    return llvm::cast<clang::CallExpr>(llvm::cast<clang::Expr>(first)->IgnoreImplicit())
        ->getDirectCallee();
  }

 private:
  /// Those of its bases come first. Returns false if the fields do not tell the whole layout.
  bool add_fields(const clang::CXXRecordDecl& record, int64_t start, bool follows_pointers,
                  Array& fields) const {
    if (record.isUnion() || record.isDynamicClass()) return false;
    const clang::ASTRecordLayout& layout = context_.getASTRecordLayout(&record);
    for (const clang::CXXBaseSpecifier& specifier : record.bases()) {
      const clang::CXXRecordDecl* base = specifier.getType()->getAsCXXRecordDecl();
      const int64_t offset = start + layout.getBaseClassOffset(base).getQuantity();
      if (!add_fields(*base, offset, follows_pointers, fields)) return false;
    }
    for (const clang::FieldDecl* field : record.fields()) {
      if (field->isBitField()) return false;
      fields.push_back(Object{{"name", field->getNameAsString()},
                              {"offset", start + layout.getFieldOffset(field->getFieldIndex()) / 8},
                              {"type", type(field->getType(), follows_pointers)}});
    }
    return true;
  }

  clang::ASTContext& context_;
  clang::PrintingPolicy policy_;
};

class ReflectingAction : public clang::EmitLLVMOnlyAction {
 public:
  ReflectingAction(llvm::LLVMContext& context, DeviceUnit& unit, ClangReport& report,
                   bool has_own_headers)
      : EmitLLVMOnlyAction(&context),
        unit_(unit),
        report_(report),
        has_own_headers_(has_own_headers) {}

  bool BeginSourceFileAction(clang::CompilerInstance& compiler) override {
    watch_preprocessor(compiler, report_);
    return EmitLLVMOnlyAction::BeginSourceFileAction(compiler);
  }

  void EndSourceFileAction() override {
    EmitLLVMOnlyAction::EndSourceFileAction();
    const std::unique_ptr<llvm::Module> module = takeModule();
    if (!module || getCompilerInstance().getDiagnostics().hasErrorOccurred()) return;
    const Describer describer(getCompilerInstance().getASTContext());
    Array templates;
    describer.add_templates(*getCompilerInstance().getASTContext().getTranslationUnitDecl(),
                            has_own_headers_, templates);
    Object description{{"templates", std::move(templates)},
                       {"variables", describe_variables(*module, describer)}};
    const clang::FunctionDecl* chosen = describer.chosen_kernel();
    Array kernels;
    for (const llvm::Function& function : *module) {
      const auto* kernel = declaration_of<clang::FunctionDecl>(function);
      if (!kernel || !is_kernel(*kernel)) continue;
      kernels.push_back(describer.kernel(*kernel, function.getName()));
      if (clang::declaresSameEntity(kernel, chosen)) description["chosen"] = kernels.back();
    }
    description["kernels"] = std::move(kernels);
    llvm::raw_string_ostream(unit_.description) << llvm::json::Value(std::move(description));
    unit_.bitcode = Bytes(write_bitcode(*module));
  }

 private:
  template <class Declaration>
  const Declaration* declaration_of(const llvm::GlobalValue& value) const {
    if (value.isDeclaration()) return nullptr;
    return llvm::dyn_cast_or_null<Declaration>(
        getCodeGenerator()->GetDeclForMangledName(value.getName()));
  }

  Array describe_variables(llvm::Module& module, const Describer& describer) const {
    Array variables;
    for (llvm::GlobalVariable& global : module.globals()) {
      const auto* variable = declaration_of<clang::VarDecl>(global);
      if (!variable || global.getAddressSpace() == kernel::shared_space ||
          (global.isConstant() && !global.isExternallyInitialized()))
        continue;
      global.setLinkage(llvm::GlobalValue::WeakAnyLinkage);
      variables.push_back(Object{{"name", describer.name_of(*variable)},
                                 {"symbol", global.getName().str()},
                                 {"type", describer.type(variable->getType())}});
    }
    return variables;
  }

  DeviceUnit& unit_;
  ClangReport& report_;
  bool has_own_headers_;
};

}  // namespace

DeviceUnit compile_device_unit(const std::string& file, const std::string& source,
                               const Options& options, const Cache& cache, bool with_prelude) {
  const Trace trace("compile the device side", file);
  const std::vector<std::string> arguments = language_arguments(Side::cuda_device, options);
  const Digest key =
      cache_key("device unit", std::filesystem::current_path().string(), file, source, arguments,
                search_arguments(options), options.macros, options.forced_includes);
  DeviceUnit unit;
  if (const Bytes entry = cache.load(key)) {
    RecordReader reader(entry.view());
    if (Dependencies(reader).unchanged()) {
      unit.bitcode = entry.part(reader.text());
      unit.description = reader.text();
      unit.diagnostics = reader.text();
      return unit;
    }
  }

  const Activity activity("compiling " + file);
  Dependencies of_headers;
  const ClangJob job = with_prelude
                           ? plan_parse(Side::cuda_device, options, file, source, cache, of_headers)
                           : ClangJob{.arguments = arguments, .file = file, .text = source};
  // Looking for templates in a precompiled header means loading all that it declares.
  const bool has_own_headers = !options.include_folders.empty() ||
                               !options.forced_includes.empty() ||
                               llvm::Regex("# *include *\"").match(source);
  const std::unique_ptr<llvm::LLVMContext> context = make_context();
  ClangReport report;
  ReflectingAction action(*context, unit, report, has_own_headers);
  run_action(job, action, report);
  unit.diagnostics = merge_diagnostics(report.diagnostics, {});
  unit.failed = report.failed || !unit.bitcode;
  if (!unit.failed && report.repeatable) {
    RecordWriter writer;
    report.dependencies.merge(of_headers);
    report.dependencies.write(writer);
    writer.add(unit.bitcode.view());
    writer.add(unit.description);
    writer.add(unit.diagnostics);
    cache.store(key, writer.bytes());
  }
  return unit;
}

}  // namespace cuvee::frontend
