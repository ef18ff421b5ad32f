// The recording half of a tape. sweep.cpp goes back.
#include "runtime/gradients/tape.hpp"

#include "autodiff/footprint.hpp"
#include "runtime/runtime.hpp"
#include "support/error.hpp"

namespace cuvee::runtime {
namespace {

/// Adds the bytes of a block that lie at these distances from an address, if there are any.
void add_part(std::vector<Part>& parts, Block& block, const char* address,
              const llvm::ConstantRange& distances) {
  const int64_t before = address - block.extent.start;
  const int64_t first = std::max(distances.getSignedMin().getSExtValue(), -before);
  const int64_t last =
      std::min(distances.getSignedMax().getSExtValue(), int64_t(block.extent.size) - before - 1);
  if (distances.isEmptySet() || first > last) return;
  parts.push_back({&block, {block.extent.start + before + first, size_t(last - first + 1)}});
}

}  // namespace

Tape::Tape(Context& context, Launcher& launcher, size_t budget)
    : context_(context), launcher_(launcher), budget_(budget) {
  clear();
}

Tape::~Tape() { clear(); }

void Tape::clear() {
  if (!blocks_.empty()) CUVEE_RUNTIME_FUNCTION(context_.device, cudaDeviceSynchronize)();
  for (const auto& [start, block] : blocks_) {
    if (block.shadow) context_.allocations.remove(block.shadow->data());
  }
  // Half of a budget is left for running segments again.
  history_ = std::make_unique<History>(context_, budget_ / 2);
  steps_.clear();
  at_end_.clear();
  blocks_.clear();
  texels_ = std::make_unique<Texels>(context_, launcher_, this);
  failure_.clear();
  written_since_ = false;
  host_writes_.clear();
  being_written_.clear();
  stream_.reset();
  state_ = State::empty;
  // As the program would, since another tape may still need them.
  const auto free = reinterpret_cast<decltype(&cudaFree)>(Runtime::current().function("cudaFree"));
  for (void* start : std::exchange(freed_, {})) free(start);
}

void Tape::begin() {
  if (is_recording()) fail("this tape is recording already");
  if (state_ == State::reversed || !failure_.empty()) clear();
  if (written_since_)
    fail(
        "memory that this tape uses was written outside record(), so the recording cannot be "
        "continued; use a new tape");
  state_ = State::recording;
}

void Tape::end() {
  texels_->refresh();
  state_ = State::waiting;
  if (!failure_.empty()) throw Error(failure_);
}

void Tape::spoil(const std::string& why) {
  if (failure_.empty()) failure_ = why;
}

void Tape::called(std::string_view function) {
  if (is_recording())
    fail("a tape cannot see into {}; do that work in a kernel, or before record()", function);
  if (state_ != State::empty)
    fail("{} may have changed memory that the tape needs; call it after backward()", function);
}

Block* Tape::block_at(const void* address) {
  const Extent extent = context_.extent_of(address);
  if (!extent.start || (!is_recording() && !blocks_.contains(extent.start))) return nullptr;
  const size_t number = blocks_.size();
  return &blocks_.try_emplace(extent.start, Block{extent, number}).first->second;
}

void Tape::check_managed_memory(const Step& step) {
  // Until the first step, the host may still be setting up.
  if (steps_.empty()) {
    for (const Extent& extent : context_.allocations.all()) host_writes_.accept(extent);
  }
  std::set<Block*> used;
  for (const Part& part : llvm::concat<const Part>(step.needs, step.writes))
    used.insert(part.block);
  used.insert(step.roots.begin(), step.roots.end());
  for (const Block* block : used) {
    if (block && (is_recording() || history_->is_needed(block->extent)))
      host_writes_.check(block->extent);
  }
  for (const Part& part : step.writes) {
    if (host_writes_.watches(part.block->extent)) being_written_.push_back(part.block->extent);
  }
}

void Tape::issued() {
  for (const Extent& extent : std::exchange(being_written_, {})) host_writes_.accept(extent);
}

void Tape::allocated(const Extent& extent) {
  if (is_recording() && !steps_.empty()) host_writes_.accept(extent);
}

void Tape::add(Step step, cudaStream_t stream) {
  if (!failure_.empty()) return;
  if (state_ == State::reversed) {
    if (!step.writes.empty())
      spoil("memory has been written since this tape's last backward(); record again");
    return;
  }
  if (step.writes.empty() && !is_recording()) return;
  // Steps then happen in the order in which they were issued.
  if (stream_ && *stream_ != stream) CUVEE_CALL(context_.device, cudaDeviceSynchronize);
  stream_ = stream;
  if (is_capturing(context_.device, stream))
    fail("a tape cannot follow a stream that is being captured into a graph");
  check_managed_memory(step);
  if (is_recording()) {
    history_->add(steps_.size(), step, stream);
    steps_.push_back(std::move(step));
    return;
  }
  written_since_ = true;
  for (const Part& part : step.writes) {
    if (history_->is_needed(part.block->extent))
      at_end_.try_emplace(part.block, context_, Part{part.block}, stream);
  }
}

void Tape::launched(Launch launch) {
  if (is_recording()) {
    std::vector<std::string> no_twins;
    texels_->refresh();
    texels_->expose(launch, no_twins, autodiff::TextureValue::sampler);
  } else if (!texels_->empty()) {
    written_since_ |= llvm::any_of(launch.kernel->derivatives().signature().handles,
                                   std::mem_fn(&kernel::HandlePlace::written));
  }
  Derivatives& derivatives = launch.kernel->derivatives();
  const autodiff::Interface& interface = derivatives.interface();
  Step step = {.kind = Step::Kind::launch, .launch = launch};
  step.launch->stream = nullptr;
  bool overlaps = false;
  for (const autodiff::Root& root : interface.roots) {
    const char* address = root.read || root.written ? launch.address_of(root, context_) : nullptr;
    Block* block = block_at(address);
    if (address && !block && is_recording()) {
      fail(
          "parameter {} of the kernel '{}' points outside the memory from cudaMalloc and its kin, "
          "which is all that a tape can follow",
          root.parameter + 1, kernel::display_name(derivatives.signature().symbol));
    }
    overlaps |= block && llvm::is_contained(step.roots, block);
    step.roots.push_back(block);
  }
  const autodiff::Root& indirect = interface.indirect;
  for (const Extent& extent :
       indirect.read || indirect.written ? context_.allocations.all() : std::vector<Extent>()) {
    Block* block = block_at(extent.start);
    if (block && indirect.read) step.needs.push_back({block});
    if (block && indirect.written) step.writes.push_back({block});
  }
  // Running a step again takes all that it reads; its gradient often takes less.
  // That is known in advance only if the kernel shows which of its memory has derivatives.
  const bool is_plain = !indirect.read && !indirect.written &&
                        llvm::none_of(interface.roots, [](const autodiff::Root& root) {
                          return root.written && root.real == autodiff::Real::none;
                        });
  const autodiff::Plan* plan = is_recording() && budget_ == no_budget && !overlaps && is_plain
                                   ? derivatives.typical_plan(launch.block)
                                   : nullptr;
  const auto& footprints = derivatives.footprints().of(
      {launch.block.x, launch.block.y, launch.block.z, launch.grid.x, launch.grid.y, launch.grid.z},
      launch.arguments);
  for (const auto& [index, block] : llvm::enumerate(step.roots)) {
    if (!block) continue;
    const char* address = launch.address_of(interface.roots[index], context_);
    add_part(step.writes, *block, address, footprints[index].written);
    if (!plan || plan->roots[index].needed)
      add_part(step.needs, *block, address, footprints[index].read);
  }
  add(std::move(step), launch.stream);
}

void Tape::copied(void* target, const void* source, size_t size, cudaStream_t stream) {
  Block* to = block_at(target);
  Block* from = block_at(source);
  if (size == 0 || target == source || (!to && (!from || allows_reading))) return;
  const Step::Kind kind = !to ? Step::Kind::download : from ? Step::Kind::copy : Step::Kind::upload;
  Step step = {.kind = kind,
               .roots = {to ? to : from, from},
               .target = static_cast<char*>(target),
               .source = static_cast<const char*>(source),
               .size = size};
  for (const auto& [block, address] :
       {std::pair<Block*, const char*>(to, step.target), {from, step.source}}) {
    if (block && size > size_t(block->extent.start + block->extent.size - address))
      fail("a copy goes past the end of an allocation");
  }
  if (to) step.writes = {{to, {step.target, size}}};
  if (budget_ != no_budget && kind == Step::Kind::copy)
    step.needs = {{from, {const_cast<char*>(step.source), size}}};
  if (budget_ != no_budget && kind == Step::Kind::upload && is_recording()) {
    CUVEE_CALL(context_.device, cudaDeviceSynchronize);
    step.bytes.resize(size);
    CUVEE_CALL(context_.device, cudaMemcpy, step.bytes.data(), source, size, cudaMemcpyDefault);
  }
  add(std::move(step), stream);
}

void Tape::copied(const ArrayCopy& copy) {
  if (is_recording()) return texels_->record(copy);
  written_since_ |= copy.to_array && !texels_->empty();
  if (!copy.to_array) filled(copy.memory.ptr, 0, 1, copy.stream);
}

void Tape::filled(void* target, int value, size_t size, cudaStream_t stream) {
  Block* block = block_at(target);
  if (!block || size == 0) return;
  if (size > size_t(block->extent.start + block->extent.size - static_cast<char*>(target)))
    fail("a memset goes past the end of an allocation");
  add({.kind = Step::Kind::fill,
       .roots = {block},
       .target = static_cast<char*>(target),
       .size = size,
       .bytes = {char(value)},
       .writes = {{block, {static_cast<char*>(target), size}}}},
      stream);
}

bool Tape::freed(void* start) {
  if (!blocks_.contains(static_cast<char*>(start)) || llvm::is_contained(freed_, start))
    return false;
  freed_.push_back(start);
  return true;
}

char* Tape::shadow_at(Block& block, const void* address) {
  if (!block.shadow) {
    block.shadow = std::make_unique<Buffer>(context_.device, block.extent.size, nullptr);
    block.shadow->zero(nullptr);
    context_.allocations.add(block.shadow->data(), block.extent.size);
  }
  return block.shadow->data() + (static_cast<const char*>(address) - block.extent.start);
}

void* Tape::gradient(const void* address) {
  if (state_ != State::reversed) fail("call the tape's backward() before grad()");
  const Extent extent = context_.extent_of(address);
  if (!extent.start) fail("grad() needs an address in memory from cudaMalloc and its kin");
  Block& block = blocks_.try_emplace(extent.start, Block{extent, blocks_.size()}).first->second;
  const bool is_new = !block.shadow;
  char* shadow = shadow_at(block, address);
  if (is_new) CUVEE_CALL(context_.device, cudaDeviceSynchronize);
  return shadow;
}

}  // namespace cuvee::runtime
