#include "interpreter/cell_linker.hpp"

#include <dlfcn.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Object/ObjectFile.h>

#include "frontend/host_code.hpp"
#include "support/error.hpp"
#include "support/trace.hpp"

namespace cuvee {
namespace {

void list_symbols(const std::string& bytes, std::vector<std::string>& defined,
                  std::vector<std::string>& undefined) {
  using Symbol = llvm::object::SymbolRef;
  if (bytes.empty()) return;
  const auto object = take(llvm::object::ObjectFile::createObjectFile({bytes, "cell"}));
  for (const Symbol& symbol : object->symbols()) {
    const uint32_t flags = take(symbol.getFlags());
    const llvm::StringRef name = take(symbol.getName());
    if (!(flags & Symbol::SF_Global) || flags & Symbol::SF_Weak || name == "_GLOBAL_OFFSET_TABLE_")
      continue;
    (flags & Symbol::SF_Undefined ? undefined : defined).push_back(name.str());
  }
}

/// Whether a symbol can be looked up without waiting for the GPU's driver to start.
bool is_surely_the_process_own(llvm::StringRef symbol) {
  return symbol.starts_with("_Z") || symbol.starts_with("__cxa") || symbol.starts_with("__gxx") ||
         llvm::is_contained({"_Unwind_Resume", "printf", "puts", "strlen", "memcpy", "memset"},
                            symbol);
}

}  // namespace

void* CellLinker::resolve(const std::string& symbol) {
  if (void* address = symbols_.lookup(symbol)) return address;
  if (llvm::StringRef digits = symbol; digits.consume_front(frontend::literal_symbol_prefix)) {
    return symbols_[symbol] = strdup(llvm::fromHex(digits).c_str());
  }
  void* own = is_surely_the_process_own(symbol) ? dlsym(RTLD_DEFAULT, symbol.c_str()) : nullptr;
  if (own) return own;
  if (void* address = host_().resolve(symbol)) return address;
  void* archived = host_().find_in_archives(symbol);
  return archived ? symbols_[symbol] = archived : nullptr;
}

/// The cell, and the waiting ones that it depends on.
std::vector<CellLinker::Cell*> CellLinker::find_needed(Cell& cell, std::string& problems) {
  std::vector<Cell*> needed = {&cell};
  for (size_t index = 0; index < needed.size(); ++index) {
    for (const std::string& symbol : needed[index]->undefined) {
      if (Cell* owner = waiting_.lookup(symbol)) {
        if (!llvm::is_contained(needed, owner)) needed.push_back(owner);
      } else if (!resolve(symbol)) {
        llvm::StringRef name = symbol;
        name.consume_back(frontend::slot_symbol(""));
        problems += std::format("undefined symbol '{}'\n", kernel::display_name(name));
      }
    }
  }
  return needed;
}

std::string CellLinker::add(size_t depth, const frontend::CellCompiler::Result& compiled) {
  const Trace trace("link the cell");
  Cell& cell = cells_.emplace_back(Cell{.depth = depth,
                                        .object = compiled.host.code,
                                        .host_versions = compiled.host.versions,
                                        .device_versions = compiled.device.versions});
  next_step_ = 0;
  last_loader_.reset();
  std::string problems;
  if (!compiled.device.code.empty()) {
    kernel::Library& library = host_().runtime().context.library;
    library.add(frontend::unit_name(depth), Bytes(compiled.device.code));
    cell.has_device_code = true;
    try {
      library.check_last_unit();
    } catch (const Error& error) {
      problems = std::format("{}\n", error.what());
    }
  }
  list_symbols(cell.object, cell.defined, cell.undefined);
  for (const std::string& symbol : cell.defined) waiting_[symbol] = &cell;
  const size_t device_problems = problems.size();
  const std::vector<Cell*> needed = find_needed(cell, problems);
  const bool can_link = problems.size() == device_problems;
  if (!problems.empty()) {
    problems.pop_back();
    const auto replaces = [](const frontend::Version& version) {
      return version.symbol != version.family;
    };
    if (compiled.host.steps > 0 || llvm::any_of(cell.host_versions, replaces) ||
        llvm::any_of(cell.device_versions, replaces)) {
      throw Error(problems);
    }
  }
  if (can_link && !cell.object.empty()) link(needed);
  return problems.empty() ? ""
                          : std::format("warning: {}, which a later cell must define\n", problems);
}

void CellLinker::link(const std::vector<Cell*>& cells) {
  last_loader_ =
      std::make_unique<Loader>([this](const std::string& symbol) { return resolve(symbol); });
  for (const Cell* cell : llvm::reverse(cells))
    last_loader_->add_object(frontend::unit_name(cell->depth), cell->object);
  std::vector<std::pair<std::string, void*>> found;
  for (const Cell* cell : cells) {
    for (const std::string& symbol : cell->defined)
      found.emplace_back(symbol, last_loader_->find(symbol));
  }
  for (const auto& [symbol, address] : found) {
    symbols_[symbol] = address;
    waiting_.erase(symbol);
  }
  for (Cell* cell : cells) {
    std::string().swap(cell->object);
    cell->undefined.clear();
    const std::string unit = frontend::unit_name(cell->depth);
    const auto* kernels = static_cast<const frontend::KernelTableRow*>(
        symbols_.lookup(frontend::kernel_table_symbol(unit)));
    if (kernels->stub) host_().register_kernels(unit, kernels);
    for (const frontend::Version& version : cell->host_versions) {
      void* slot = symbols_.lookup(frontend::slot_symbol(version.symbol));
      if (slot) own_targets_[version.symbol] = *static_cast<void**>(slot);
      if (cell != &cells_.back()) update_host(version.family);
    }
  }
}

void CellLinker::run_initializers() {
  if (last_loader_) last_loader_->run_initializers();
}

void CellLinker::reach_step(uint64_t steps_done) {
  const Cell& cell = cells_.back();
  const auto join = [&](const std::vector<frontend::Version>& versions, Families& families,
                        auto update) {
    for (const frontend::Version& version : versions) {
      if (version.step < next_step_ || version.step > steps_done) continue;
      std::vector<Member>& members = families[version.family];
      members.push_back({version.symbol, version.order, cell.depth});
      if (members.size() > 1) (this->*update)(version.family);
    }
  };
  join(cell.host_versions, host_families_, &CellLinker::update_host);
  join(cell.device_versions, device_families_, &CellLinker::update_device);
  next_step_ = steps_done + 1;
}

void CellLinker::update_host(const std::string& family) {
  const std::vector<Member>& members = host_families_[family];
  if (members.empty()) return;
  void* target = own_targets_.lookup(std::ranges::max_element(members, {}, &Member::order)->symbol);
  for (const Member& member : members) {
    void* slot = symbols_.lookup(frontend::slot_symbol(member.symbol));
    if (slot && target) *static_cast<void**>(slot) = target;
  }
}

void CellLinker::update_device(const std::string& family) {
  const std::vector<Member>& members = device_families_[family];
  if (members.empty()) return;
  const std::string& newest = std::ranges::max_element(members, {}, &Member::order)->symbol;
  kernel::Library& library = host_().runtime().context.library;
  for (const Member& member : members) library.redirect(member.symbol, newest);
}

void CellLinker::rewind(size_t depth) {
  for (; !cells_.empty() && cells_.back().depth >= depth; cells_.pop_back()) {
    const Cell& cell = cells_.back();
    for (const std::string& symbol : cell.defined) {
      symbols_.erase(symbol);
      waiting_.erase(symbol);
    }
    if (cell.has_device_code) host_().runtime().remove_last_unit();
    const auto is_gone = [&](const Member& member) { return member.depth == cell.depth; };
    for (const frontend::Version& version : cell.host_versions) {
      own_targets_.erase(version.symbol);
      if (std::erase_if(host_families_[version.family], is_gone) > 0) update_host(version.family);
    }
    for (const frontend::Version& version : cell.device_versions) {
      if (std::erase_if(device_families_[version.family], is_gone) > 0)
        update_device(version.family);
    }
  }
}

}  // namespace cuvee
