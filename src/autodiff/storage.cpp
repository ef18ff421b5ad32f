// Short loops of known length keep their values in local arrays. The rest go to scratch memory,
// where each block has a piece in which its threads' words are interleaved.
#include "autodiff/storage.hpp"

#include "autodiff/emit.hpp"
#include "kernel/address_space.hpp"

namespace cuvee::autodiff {
namespace {

constexpr llvm::StringLiteral write_call = "cuvee.save.";
constexpr llvm::StringLiteral read_call = "cuvee.saved.";
constexpr llvm::StringLiteral reload_call = "cuvee.reload.";
constexpr llvm::StringLiteral undo_call = "cuvee.undo.";
constexpr llvm::StringLiteral wait_call = "cuvee.wait.";

/// A GPU's driver has set this much aside for each thread anyway.
constexpr uint64_t local_bytes_on_gpu = 1024;
constexpr uint64_t local_bytes_on_cpu = 8192;

/// The calls of one kind, each with the number in its name.
std::vector<std::pair<llvm::CallInst*, size_t>> calls_of(llvm::Function& kernel,
                                                         llvm::StringRef kind) {
  std::vector<std::pair<llvm::CallInst*, size_t>> found;
  for (llvm::CallInst* call : collect<llvm::CallInst>(kernel)) {
    llvm::StringRef name = callee_name(*call);
    if (size_t number = 0; name.consume_front(kind) && !name.consumeInteger(10, number))
      found.emplace_back(call, number);
  }
  return found;
}

uint64_t words_in(const llvm::DataLayout& layout, llvm::Type* type) {
  return llvm::divideCeil(layout.getTypeStoreSize(type), 4);
}

}  // namespace

size_t Storage::add_site(Span span, llvm::Type* type, const llvm::DebugLoc& location,
                         std::string what) {
  uint64_t most = 1;
  for (const llvm::Loop* loop = span.loop; loop;
       loop = span.all_runs ? loop->getParentLoop() : nullptr) {
    most *= analysis_.addresses.most_iterations(loop->getHeader());
    if (most > 1 << 16) most = 0;  // The true number may be far less.
  }
  sites_.push_back({span, most, type, location, std::move(what)});
  return sites_.size() - 1;
}

void Storage::write(llvm::IRBuilder<>& builder, size_t site, Value* index, Value* value) const {
  llvm::CallInst* call =
      call_external(builder, write_call + llvm::Twine(site), builder.getVoidTy(), {index, value});
  call->setOnlyAccessesInaccessibleMemory();
  call->addFnAttr(llvm::Attribute::WillReturn);
}

Value* Storage::read(llvm::IRBuilder<>& builder, size_t site, Value* index) const {
  llvm::CallInst* call =
      call_pure(builder, read_call + llvm::Twine(site), sites_[site].type, index);
  call->setMemoryEffects(llvm::MemoryEffects::inaccessibleMemOnly(llvm::ModRefInfo::Ref));
  return call;
}

Value* Storage::reload(llvm::IRBuilder<>& builder, size_t object, Value* address) {
  return call_pure(builder, reload_call + llvm::Twine(object), builder.getPtrTy(),
                   builder.CreateAddrSpaceCast(address, builder.getPtrTy()));
}

void Storage::undo(llvm::IRBuilder<>& builder, size_t object, Value* address, Value* old) {
  std::string name = std::format("{}{}.", undo_call.str(), object);
  llvm::raw_string_ostream(name) << *old->getType();
  call_external(builder, name, builder.getVoidTy(),
                {builder.CreateAddrSpaceCast(address, builder.getPtrTy()), old});
}

void Storage::wait_for_undoing(llvm::IRBuilder<>& builder, size_t object) {
  call_external(builder, wait_call + llvm::Twine(object), builder.getVoidTy())->setConvergent();
}

bool Storage::drop_unread(llvm::Function& kernel) const {
  bool dropped = false;
  for (const auto& [giver, taker] :
       {std::pair(write_call, read_call), {undo_call, reload_call}, {wait_call, reload_call}}) {
    const auto taken = llvm::to_vector(llvm::make_second_range(calls_of(kernel, taker)));
    for (const auto& [call, number] : calls_of(kernel, giver)) {
      if (llvm::is_contained(taken, number)) continue;
      call->eraseFromParent();
      dropped = true;
    }
  }
  return dropped;
}

void Storage::prune(llvm::Function& kernel, Plan& plan) {
  kernel.setMustProgress();
  llvm::Module& module = *kernel.getParent();
  run_passes(module, "function(unreachableblockelim,sroa,adce)");
  drop_unread(kernel);
  do {
    run_passes(
        module,
        "function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,adce,simplifycfg,"
        "loop(narrow-indvars,loop-deletion),adce)");
  } while (drop_unread(kernel));
  for (const auto& [call, object] : calls_of(kernel, reload_call))
    replace_and_erase(call, call->getArgOperand(0));
  for (const auto& [call, object] : calls_of(kernel, undo_call)) {
    replace_and_erase(
        call, llvm::IRBuilder<>(call).CreateStore(call->getArgOperand(1), call->getArgOperand(0)));
  }
  for (const auto& [call, object] : calls_of(kernel, wait_call)) {
    llvm::IRBuilder<> builder(call);
    emit_barrier(builder);
    call->eraseFromParent();
  }
  assign(kernel, plan);
}

void Storage::assign(llvm::Function& kernel, Plan& plan) {
  std::set<size_t> used;
  for (const auto& [call, site] : calls_of(kernel, read_call)) used.insert(site);
  auto order = llvm::to_vector(used);
  // The shortest first, for the local arrays.
  std::ranges::stable_sort(order, {},
                           [&](size_t site) { return sites_[site].most_iterations - 1; });
  uint64_t room = analysis_.request.for_gpu ? local_bytes_on_gpu : local_bytes_on_cpu;
  std::map<Span, int> extents;
  for (const size_t index : order) {
    Site& site = sites_[index];
    const uint64_t words = words_in(kernel.getDataLayout(), site.type);
    if (site.most_iterations != 0 && site.most_iterations * words * 4 <= room) {
      room -= site.most_iterations * words * 4;
      continue;
    }
    const auto [extent, is_new] = extents.try_emplace(site.span, plan.extents.size());
    if (is_new) plan.extents.push_back({0, site.most_iterations});
    site.extent = extent->second;
    site.word =
        std::exchange(plan.extents[site.extent].words, plan.extents[site.extent].words + words);
  }
}

Value* Storage::scratch_word(llvm::IRBuilder<>& builder, const Site& site, const Plan& plan,
                             Value* index, size_t part) const {
  llvm::Type* wide = builder.getInt64Ty();
  const kernel::Facts& facts = analysis_.request.facts;
  Value* block = call_pure(builder, block_in_piece, builder.getInt32Ty());
  Value* word = builder.CreateMul(builder.CreateZExt(block, wide),
                                  analysis_.load_extra(builder, extra::scratch_words, wide));
  word = builder.CreateAdd(
      word,
      analysis_.load_extra(
          builder, extra::count + analysis_.roots.size() * extra::per_root + site.extent, wide));
  Value* start = builder.CreateGEP(
      builder.getInt32Ty(),
      analysis_.load_extra(builder, extra::scratch, builder.getPtrTy(kernel::global_space)),
      builder.CreateMul(word, builder.getInt64(facts.thread_count())));
  Value* row =
      builder.CreateAdd(builder.CreateMul(builder.CreateZExt(index, wide),
                                          builder.getInt64(plan.extents[site.extent].words)),
                        builder.getInt64(site.word + part));
  start = builder.CreateGEP(builder.getInt32Ty(), start,
                            builder.CreateMul(row, builder.getInt64(facts.thread_count())));
  return builder.CreateGEP(builder.getInt32Ty(), start,
                           builder.CreateZExt(thread_in_block(builder, facts.block), wide));
}

bool Storage::place(llvm::Function& kernel, const Plan& plan, Report& report) const {
  std::map<size_t, llvm::AllocaInst*> arrays;
  for (const llvm::StringRef kind : {write_call, read_call}) {
    for (const auto& [call, number] : calls_of(kernel, kind)) {
      const Site& site = sites_[number];
      const uint64_t words = words_in(kernel.getDataLayout(), site.type);
      report.note(site.location,
                  std::format("saved: {}, {} bytes an iteration, in {}", site.what, words * 4,
                              site.extent < 0 ? "a local array" : "scratch memory"));
      llvm::IRBuilder<> builder(call);
      llvm::Type* word = builder.getInt32Ty();
      llvm::AllocaInst*& array = arrays[number];
      if (!array && site.extent < 0) {
        array = llvm::IRBuilder<>(&*kernel.getEntryBlock().begin())
                    .CreateAlloca(llvm::ArrayType::get(word, site.most_iterations * words));
      }
      Value* index = call->getArgOperand(0);
      auto parts = kind == write_call ? split_into_words(builder, call->getArgOperand(1))
                                      : llvm::SmallVector<Value*, 2>(words);
      for (const auto& [part, value] : llvm::enumerate(parts)) {
        Value* address =
            array ? builder.CreateGEP(
                        word, array,
                        builder.CreateAdd(index, builder.getInt32(part * site.most_iterations)))
                  : scratch_word(builder, site, plan, index, part);
        value = value ? static_cast<Value*>(builder.CreateStore(value, address))
                      : builder.CreateLoad(word, address);
      }
      replace_and_erase(call, kind == read_call ? join_words(builder, site.type, parts) : nullptr);
    }
  }
  return !arrays.empty();
}

std::vector<std::pair<Storage::Span, size_t>> Storage::unmeasured() const {
  std::set<std::pair<Span, size_t>> spans;
  for (const Site& site : sites_) {
    if (site.extent >= 0 && site.most_iterations == 0) spans.emplace(site.span, site.extent);
  }
  return {spans.begin(), spans.end()};
}

}  // namespace cuvee::autodiff
