#include "interpreter/show.hpp"

#include "kernel/prepare.hpp"
#include "runtime/gradients/derivatives.hpp"
#include "support/error.hpp"

namespace cuvee {
namespace {

/// Whether "f" or "f<int>" is the name of "void ns::f<int>(int*)".
bool is_named(llvm::StringRef signature, llvm::StringRef name) {
  for (size_t at = signature.find(name); at != llvm::StringRef::npos;
       at = signature.find(name, at + 1)) {
    const llvm::StringRef before = signature.take_front(at);
    const llvm::StringRef after = signature.drop_front(at + name.size());
    if (before.count('(') == before.count(')') &&
        (before.empty() || before.ends_with(" ") || before.ends_with("::")) &&
        (after.empty() || after.starts_with("(") || after.starts_with("<"))) {
      return true;
    }
  }
  return false;
}

std::vector<std::string> find_kernels(kernel::Library& library, const std::string& name) {
  std::vector<std::string> matches;
  std::string all;
  for (const std::string& symbol : library.kernels()) {
    all += "\n  " + kernel::display_name(symbol);
    if (symbol == name || is_named(kernel::display_name(symbol), name)) matches.push_back(symbol);
  }
  if (matches.empty())
    fail("there is no kernel '{}'. The kernels are:{}", name, all.empty() ? " none" : all);
  return matches;
}

}  // namespace

std::string show_kernel(runtime::Runtime& runtime, const std::string& what,
                        const std::string& name) {
  if (!llvm::is_contained({"ptx", "asm", "ir", "gradient", "gradient-ptx"}, what))
    fail("cannot show '{}': choose ptx, asm, ir, gradient or gradient-ptx", what);
  const Device& own = runtime.context.device;
  if (what == "gradient-ptx" && !own.is_gpu()) fail("gradient-ptx needs the GPU device");
  // Each kind of assembly has its own device, whichever one runs the kernels.
  std::unique_ptr<Device> other;
  if (what == "ptx" && !own.is_gpu()) other = open_ptx_compiler(0);
  if (what == "asm" && own.is_gpu()) other = open_device("cpu");
  std::string text;
  for (const std::string& symbol : find_kernels(runtime.context.library, name)) {
    const Stage stage = what == "ir" ? Stage::ir : Stage::assembly;
    const kernel::Facts facts = {.whole_rows = 1, .small_memory = 1};
    if (!other) {
      runtime::Kernel& kernel = runtime.kernel(symbol);
      text += what == "gradient"       ? kernel.explain_gradient()
              : what == "gradient-ptx" ? kernel.derivatives().assembly()
                                       : kernel.compile(facts, stage);
      continue;
    }
    const OwnedModule module = runtime.context.library.link(symbol);
    kernel::prepare(*module, !other->is_gpu());
    kernel::specialise(*module, kernel::find_signature(*module), facts);
    text += other->compile(*module, facts, stage);
  }
  return text;
}

}  // namespace cuvee
