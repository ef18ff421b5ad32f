#include "support/loader.hpp"

#include <llvm/Demangle/Demangle.h>
#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/EHFrameRegistrationPlugin.h>
#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/MapperJITLinkMemoryManager.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>

#include <mutex>
#include <set>

#include "support/call_stack.hpp"
#include "support/error.hpp"

namespace cuvee {
namespace {

namespace orc = llvm::orc;

/// One address range for all objects keeps them within reach of 32-bit displacements.
constexpr size_t reserved_bytes = size_t{1} << 30;

struct Extent {
  bool contains(const void* address) const {
    const auto number = reinterpret_cast<uint64_t>(address);
    return number >= lowest && number < highest;
  }

  std::atomic<uint64_t> lowest = UINT64_MAX;
  std::atomic<uint64_t> highest = 0;
};

Extent code_extent;
Extent constant_extent;

void note_extent(llvm::jitlink::LinkGraph& graph) {
  for (const llvm::jitlink::Block* block : graph.blocks()) {
    const llvm::StringRef section = block->getSection().getName();
    const bool is_code = section.starts_with(".text");
    if (!is_code && !section.starts_with(".rodata") && !section.starts_with(".data.rel.ro"))
      continue;
    Extent& extent = is_code ? code_extent : constant_extent;
    extent.lowest = std::min(extent.lowest.load(), block->getRange().Start.getValue());
    extent.highest = std::max(extent.highest.load(), block->getRange().End.getValue());
  }
  for (const llvm::jitlink::Symbol* symbol : graph.defined_symbols()) {
    if (symbol->isCallable() && symbol->hasName())
      note_function(graph.getName(), *symbol->getName(), symbol->getAddress().getValue(),
                    symbol->getSize());
  }
}

/// One entry of an object's .init_array or .fini_array.
struct Initializer {
  const orc::JITDylib* scope;
  std::string object;
  unsigned priority;
  bool at_exit;
  void (*function)();
};

/// Keeps the tables of constructors and destructors alive, and notes their entries.
class InitializerPlugin : public orc::ObjectLinkingLayer::Plugin {
 public:
  explicit InitializerPlugin(std::vector<Initializer>& found) : found_(found) {}

  void modifyPassConfig(orc::MaterializationResponsibility& job, llvm::jitlink::LinkGraph&,
                        llvm::jitlink::PassConfiguration& passes) override {
    passes.PrePrunePasses.emplace_back([](llvm::jitlink::LinkGraph& graph) {
      for (llvm::jitlink::Block* table : tables(graph)) {
        graph.addAnonymousSymbol(*table, 0, 0, false, true);
      }
      return llvm::Error::success();
    });
    passes.PostFixupPasses.emplace_back(
        [this, scope = &job.getTargetJITDylib()](llvm::jitlink::LinkGraph& graph) {
          for (const llvm::jitlink::Block* table : tables(graph)) note(scope, graph, *table);
          note_extent(graph);
          return llvm::Error::success();
        });
  }

  llvm::Error notifyFailed(orc::MaterializationResponsibility&) override {
    return llvm::Error::success();
  }
  llvm::Error notifyRemovingResources(orc::JITDylib&, orc::ResourceKey) override {
    return llvm::Error::success();
  }
  void notifyTransferringResources(orc::JITDylib&, orc::ResourceKey, orc::ResourceKey) override {}

 private:
  static std::vector<llvm::jitlink::Block*> tables(llvm::jitlink::LinkGraph& graph) {
    std::vector<llvm::jitlink::Block*> blocks;
    for (llvm::jitlink::Section& section : graph.sections()) {
      const llvm::StringRef name = section.getName();
      if (name.starts_with(".init_array") || name.starts_with(".fini_array")) {
        llvm::append_range(blocks, section.blocks());
      }
    }
    return blocks;
  }

  void note(const orc::JITDylib* scope, const llvm::jitlink::LinkGraph& graph,
            const llvm::jitlink::Block& table) {
    const llvm::StringRef name = table.getSection().getName();
    unsigned priority = 0;
    if (name.rsplit('.').second.getAsInteger(10, priority)) priority = 65535;
    for (size_t offset = 0; offset < table.getSize(); offset += sizeof(void*)) {
      Initializer entry{scope, graph.getName(), priority, name.starts_with(".fini"), nullptr};
      std::memcpy(static_cast<void*>(&entry.function), &table.getContent()[offset], sizeof(void*));
      found_.push_back(std::move(entry));
    }
  }

  std::vector<Initializer>& found_;
};

/// Code stays where it is when the linker forgets it, since anything may still point to it.
class LastingMemory : public orc::MapperJITLinkMemoryManager {
 public:
  LastingMemory()
      : MapperJITLinkMemoryManager(reserved_bytes, take(orc::InProcessMemoryMapper::Create())) {}

  void deallocate(std::vector<FinalizedAlloc> allocations, OnDeallocatedFunction done) override {
    for (FinalizedAlloc& allocation : allocations) allocation.release();
    done(llvm::Error::success());
  }
};

struct Linker {
  Linker()
      : session(take(orc::SelfExecutorProcessControl::Create())),
        layer(session, std::make_unique<LastingMemory>()) {
    layer.addPlugin(take(orc::EHFrameRegistrationPlugin::Create(session)));
    layer.addPlugin(std::make_shared<InitializerPlugin>(initializers));
    session.setErrorReporter([this](llvm::Error error) { note(std::move(error)); });
  }

  static Linker& instance() {
    static Linker& linker = *new Linker;  // Loaded code may run until the process ends.
    return linker;
  }

  void note(llvm::Error error) {
    llvm::handleAllErrors(
        std::move(error),
        [&](const orc::SymbolsNotFound& missing) {
          for (const auto& name : missing.getSymbols()) {
            problems.insert(std::format("undefined symbol '{}'", llvm::demangle(*name)));
          }
        },
        // These two only echo a cause that is reported as well.
        [](const orc::FailedToMaterialize&) {}, [](const orc::UnsatisfiedSymbolDependencies&) {},
        [&](const llvm::ErrorInfoBase& other) { problems.insert(other.message()); });
  }

  std::recursive_mutex mutex;
  orc::ExecutionSession session;
  orc::ObjectLinkingLayer layer;
  std::set<std::string> problems;
  std::vector<Initializer> initializers;
  size_t scopes = 0;
};

class ResolverGenerator : public orc::DefinitionGenerator {
 public:
  explicit ResolverGenerator(Loader::Resolver resolver) : resolver_(std::move(resolver)) {}

  llvm::Error tryToGenerate(orc::LookupState&, orc::LookupKind, orc::JITDylib& library,
                            orc::JITDylibLookupFlags, const orc::SymbolLookupSet& wanted) override {
    orc::SymbolMap found;
    try {
      for (const auto& [name, flags] : wanted) {
        if (void* address = resolver_((*name).str())) {
          found[name] = {orc::ExecutorAddr::fromPtr(address), llvm::JITSymbolFlags::Exported};
        }
      }
    } catch (const Error& error) {  // LLVM cannot be unwound through.
      return llvm::createStringError(error.what());
    }
    return found.empty() ? llvm::Error::success()
                         : library.define(orc::absoluteSymbols(std::move(found)));
  }

 private:
  Loader::Resolver resolver_;
};

}  // namespace

bool is_loaded_code(const void* address) { return code_extent.contains(address); }
bool is_loaded_constant(const void* address) { return constant_extent.contains(address); }

struct Loader::Scope {
  Linker& linker = Linker::instance();
  orc::JITDylib* objects = nullptr;
  orc::JITDylib* outside = nullptr;
  llvm::StringMap<size_t> position;  // From 1, so that members of archives come first.
};

Loader::Loader(Resolver resolver) : scope_(std::make_unique<Scope>()) {
  Linker& linker = scope_->linker;
  const std::scoped_lock lock(linker.mutex);
  scope_->objects = &linker.session.createBareJITDylib(std::to_string(linker.scopes++));
  scope_->outside = &linker.session.createBareJITDylib(std::to_string(linker.scopes++));
  scope_->outside->addGenerator(std::make_unique<ResolverGenerator>(std::move(resolver)));
  scope_->objects->addToLinkOrder(*scope_->outside);
}

Loader::~Loader() {
  Linker& linker = scope_->linker;
  const std::scoped_lock lock(linker.mutex);
  std::erase_if(linker.initializers,
                [&](const Initializer& entry) { return entry.scope == scope_->objects; });
  llvm::consumeError(linker.session.removeJITDylibs({scope_->objects, scope_->outside}));
}

void Loader::add_object(std::string_view name, std::string_view bytes) {
  const std::scoped_lock lock(scope_->linker.mutex);
  note_object(std::string(name), bytes);
  scope_->position.try_emplace(name, scope_->position.size() + 1);
  check(llvm::handleErrors(
      scope_->linker.layer.add(*scope_->objects, llvm::MemoryBuffer::getMemBufferCopy(bytes, name)),
      [&](const orc::DuplicateDefinition& duplicate) {
        return llvm::createStringError(std::format("{}: '{}' is already defined in another file",
                                                   name,
                                                   llvm::demangle(duplicate.getSymbolName())));
      }));
}

void Loader::add_archive(const std::string& path) {
  const std::scoped_lock lock(scope_->linker.mutex);
  scope_->objects->addGenerator(
      take(orc::StaticLibraryDefinitionGenerator::Load(scope_->linker.layer, path.c_str())));
}

void* Loader::find(const std::string& symbol) {
  Linker& linker = scope_->linker;
  const std::scoped_lock lock(linker.mutex);
  auto found = linker.session.lookup({{scope_->objects, orc::JITDylibLookupFlags::MatchAllSymbols}},
                                     linker.session.intern(symbol));
  if (found) return found->getAddress().toPtr<void*>();
  linker.note(found.takeError());
  throw Error(llvm::join(std::exchange(linker.problems, {}), "\n"));
}

void Loader::run_initializers() {
  std::vector<Initializer> own;
  {
    const std::scoped_lock lock(scope_->linker.mutex);
    const auto is_own = [&](const Initializer& entry) { return entry.scope == scope_->objects; };
    llvm::copy_if(scope_->linker.initializers, std::back_inserter(own), is_own);
    std::erase_if(scope_->linker.initializers, is_own);
  }
  std::ranges::stable_sort(own, {}, [&](const Initializer& entry) {
    return std::pair(entry.priority, scope_->position.lookup(entry.object));
  });
  for (const Initializer& entry : own) {
    if (entry.at_exit) {
      std::atexit(entry.function);
    } else {
      entry.function();
    }
  }
}

}  // namespace cuvee
