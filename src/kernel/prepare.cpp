#include "kernel/prepare.hpp"

#include <llvm/ADT/SCCIterator.h>
#include <llvm/Analysis/CallGraph.h>

#include "kernel/library.hpp"
#include "kernel/operations.hpp"
#include "kernel/ptx/reader.hpp"
#include "support/ir.hpp"
#include "support/trace.hpp"

namespace cuvee::kernel {
namespace {

/// The most instructions that the extra copies of one function may add.
constexpr size_t inlining_budget = 40000;
/// The same for the maths library, whose callers gain little from seeing inside it.
constexpr size_t library_inlining_budget = 800;

}  // namespace

void inline_calls(llvm::Module& module, bool honour_noinline) {
  const llvm::Function& kernel = kernel_of(module);
  for (llvm::GlobalValue& value : module.global_values()) {
    const bool is_code = llvm::isa<llvm::Function>(value);
    if (is_code && !value.isDeclaration() && &value != &kernel) {
      value.setLinkage(llvm::GlobalValue::InternalLinkage);
    }
  }
  run_passes(module, "globaldce,function(sroa,simplifycfg)");

  llvm::CallGraph graph(module);
  llvm::DenseMap<const llvm::Function*, size_t> inlined_size;
  for (auto cycle = llvm::scc_begin(&graph); !cycle.isAtEnd(); ++cycle) {
    for (const llvm::CallGraphNode* node : *cycle) {
      llvm::Function* function = node->getFunction();
      if (!function || function->isDeclaration() || function == &kernel) continue;
      // Differing targets would stop the inliner, and the device sets its own anyway.
      function->removeFnAttr("target-cpu");
      function->removeFnAttr("target-features");
      size_t size = function->getInstructionCount();
      for (const auto& [call, callee] : *node) size += inlined_size.lookup(callee->getFunction());
      const bool from_library = function->getName().starts_with("__nv_");
      const size_t budget = from_library ? library_inlining_budget : inlining_budget;
      const bool stays = cycle.hasCycle() || size * (function->getNumUses() - 1) > budget ||
                         (honour_noinline && function->hasFnAttribute(llvm::Attribute::NoInline));
      function->removeFnAttr(stays ? llvm::Attribute::AlwaysInline : llvm::Attribute::NoInline);
      if (stays) continue;
      function->removeFnAttr(llvm::Attribute::OptimizeNone);
      function->addFnAttr(llvm::Attribute::AlwaysInline);
      inlined_size[function] = size;
    }
  }
  run_passes(module, "always-inline,globaldce");
}

void simplify(llvm::Module& module, Unrolling unrolling) {
  run_passes(module,
             "function(sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,"
             "simplifycfg,loop-mssa(loop-instsimplify,licm,loop-rotate,licm))");
  plan_unrolling(module, unrolling);
  run_passes(module,
             "function(loop(narrow-indvars,loop-deletion,loop-unroll-full),sroa,memcpyopt,gvn,sccp,"
             "correlated-propagation,instcombine<no-verify-fixpoint>,dse,adce,simplifycfg),"
             "globaldce");
}

void prepare(llvm::Module& module, bool portable) {
  const Trace trace("prepare", kernel_of(module).getName());
  name_operations(module);
  inline_calls(module, !portable);
  if (portable) ptx::read_inline_ptx(module);
  simplify(module);
  fuse_multiply_adds(module);
  run_passes(module, "function(dce)");
}

}  // namespace cuvee::kernel
