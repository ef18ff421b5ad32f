// LLVM plumbing that every stage shares.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace llvm {
class TargetMachine;
}

namespace cuvee {

/// A module with a context of its own, so that it can be worked on in any thread.
struct OwnedModule {
  std::unique_ptr<llvm::LLVMContext> context;
  std::unique_ptr<llvm::Module> module;

  llvm::Module& operator*() const { return *module; }
  llvm::Module* operator->() const { return module.get(); }
};

/// A context in which LLVM's errors wait for `throw_pending_errors` instead of ending the process.
std::unique_ptr<llvm::LLVMContext> make_context();
void throw_pending_errors(llvm::LLVMContext& context);

OwnedModule read_bitcode(std::string_view bitcode);
/// Reads function bodies only on demand. The bitcode must outlive the module.
std::unique_ptr<llvm::Module> read_bitcode_lazily(std::string_view bitcode,
                                                  llvm::LLVMContext& context);
std::string write_bitcode(const llvm::Module& module);
std::string to_text(const llvm::Module& module);

/// Brings in the definitions that `module` declares and `library` has.
void link_needed(llvm::Module& module, std::unique_ptr<llvm::Module> library);

/// Runs passes named as for `opt -passes=`, and `narrow-indvars`, which keeps counters' widths.
void run_passes(llvm::Module& module, std::string_view pipeline,
                llvm::TargetMachine* machine = nullptr);

/// Throws if our own passes left the module malformed.
void verify(const llvm::Module& module);

/// The innermost place in the user's own code that a location was inlined into.
const llvm::DILocation* users_location(const llvm::DebugLoc& location);

/// "file:line: " of the user's code that an instruction came from, or nothing if that is unknown.
std::string source_position(const llvm::Instruction& instruction);

/// The name of the function that an instruction calls directly; empty for anything else.
llvm::StringRef callee_name(const llvm::Value& value);

/// A snapshot of the instructions of one type, which stays valid while they are rewritten.
template <class T = llvm::Instruction>
std::vector<T*> collect(llvm::Function& function) {
  std::vector<T*> found;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    if (auto* typed = llvm::dyn_cast<T>(&instruction)) found.push_back(typed);
  }
  return found;
}

template <class T = llvm::Instruction>
std::vector<T*> collect(llvm::Module& module) {
  std::vector<T*> found;
  for (llvm::Function& function : module) llvm::append_range(found, collect<T>(function));
  return found;
}

template <class Test>
bool any_instruction(llvm::ArrayRef<llvm::BasicBlock*> blocks, Test test) {
  return llvm::any_of(blocks, [&](llvm::BasicBlock* block) { return llvm::any_of(*block, test); });
}

inline llvm::SmallVector<llvm::Type*> types_of(llvm::ArrayRef<llvm::Value*> values) {
  return llvm::to_vector(llvm::map_range(values, std::mem_fn(&llvm::Value::getType)));
}

/// Calls a function by name, declaring it if need be.
llvm::CallInst* call_external(llvm::IRBuilderBase& builder, const llvm::Twine& name,
                              llvm::Type* result, llvm::ArrayRef<llvm::Value*> arguments = {});
/// The same, for a function whose result depends on its arguments alone.
llvm::CallInst* call_pure(llvm::IRBuilderBase& builder, const llvm::Twine& name, llvm::Type* result,
                          llvm::ArrayRef<llvm::Value*> arguments = {});

/// Replaces a global, in each function that uses it, by a value that is made at the entry.
void replace_in_functions(llvm::GlobalVariable& variable,
                          llvm::function_ref<llvm::Value*(llvm::IRBuilderBase&)> make);

inline void replace_and_erase(llvm::Instruction* old, llvm::Value* replacement) {
  if (!old->use_empty()) old->replaceAllUsesWith(replacement);
  old->eraseFromParent();
}

/// Whether a pointer is plainly used for nothing but reading.
bool is_only_read(const llvm::Value& pointer);

}  // namespace cuvee
