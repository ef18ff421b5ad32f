#include "support/call_stack.hpp"

#include <llvm/DebugInfo/DWARF/DWARFContext.h>
#include <llvm/Object/ObjectFile.h>
#include <unwind.h>

#include "support/error.hpp"
#include "support/range_map.hpp"
#include "support/resources.hpp"

namespace cuvee {
namespace {

struct Function {
  std::shared_ptr<const std::string> object;
  std::string symbol;
};

struct Code {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const std::string>> objects;  // Those with line tables.
  RangeMap<Function> functions;
};

Code& code() {
  static Code& instance = *new Code;
  return instance;
}

std::string users_line_in(const Function& function, uint64_t offset) {
  const auto object = take(llvm::object::ObjectFile::createObjectFile({*function.object, ""}));
  for (const llvm::object::SymbolRef& symbol : object->symbols()) {
    if (take(symbol.getName()) != function.symbol) continue;
    const llvm::DIInliningInfo calls =
        llvm::DWARFContext::create(*object)->getInliningInfoForAddress(
            {take(symbol.getAddress()) + offset, take(symbol.getSection())->getIndex()},
            {llvm::DILineInfoSpecifier::FileLineInfoKind::RelativeFilePath});
    for (uint32_t depth = 0; depth < calls.getNumberOfFrames(); ++depth) {
      const llvm::DILineInfo& call = calls.getFrame(depth);
      if (call.Line != 0 && !is_own_header(call.FileName))
        return std::format("{}:{}", call.FileName, call.Line);
    }
  }
  return {};
}

}  // namespace

CallStack CallStack::here() {
  struct Walk {
    CallStack stack;
    size_t depth = 0;
  } walk;
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* data) {
        auto& [stack, depth] = *static_cast<Walk*>(data);
        // Elsewhere than at a signal, the address is the one after the call.
        int is_exact = 0;
        const uintptr_t address = _Unwind_GetIPInfo(frame, &is_exact);
        stack.returns_[depth] = reinterpret_cast<void*>(address - (is_exact != 0 ? 0 : 1));
        return ++depth < stack.returns_.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &walk);
  return walk.stack;
}

std::string CallStack::users_line() const {
  const std::scoped_lock lock(code().mutex);
  for (const void* address : returns_) {
    const auto* function = code().functions.find(address);
    if (!function) continue;
    const std::string line =
        users_line_in(function->value, reinterpret_cast<uintptr_t>(address) - function->start);
    if (!line.empty()) return line;
  }
  return {};
}

void note_object(const std::string& name, std::string_view bytes) {
  const std::scoped_lock lock(code().mutex);
  code().objects.erase(name);
  if (bytes.find(".debug_line") != std::string_view::npos)
    code().objects[name] = std::make_shared<std::string>(bytes);
}

void note_function(const std::string& object, std::string_view symbol, uint64_t address,
                   uint64_t size) {
  const std::scoped_lock lock(code().mutex);
  const auto found = code().objects.find(object);
  if (found == code().objects.end() || size == 0) return;
  code().functions.insert(reinterpret_cast<void*>(address), size,
                          {found->second, std::string(symbol)});
}

}  // namespace cuvee
