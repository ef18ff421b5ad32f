// The way back through a tape, all in the default stream.
#include <llvm/ADT/IntEqClasses.h>

#include "runtime/gradients/tape.hpp"
#include "support/error.hpp"

namespace cuvee::runtime {

using autodiff::Real;

class Tape::Sweep {
 public:
  explicit Sweep(Tape& tape) : tape_(tape), context_(tape.context_) {
    for (const auto& [index, step] : llvm::enumerate(llvm::reverse(tape.steps_))) {
      if (step.kind == Step::Kind::download && step.roots[0]->real != Real::none)
        first_download_ = tape.steps_.size() - 1 - index;
    }
  }

  void run() {
    for (const auto& [block, image] : tape_.at_end_) put_back({image});
    reverse(*tape_.history_, tape_.budget_);
  }

  void restore_present() const {
    for (const auto& [block, image] : present_) image.restore(context_);
  }

 private:
  void preserve(Block* block) { present_.try_emplace(block, context_, Part{block}, nullptr); }

  void put_back(const Images& images) {
    for (const Image& image : llvm::reverse(images)) {
      preserve(image.part.block);
      image.restore(context_);
    }
  }

  void reverse(History& history, size_t budget) {
    // Not a segment's own end, which moves as those that are done are merged into it.
    size_t end = history.segments.empty() ? 0 : history.segments.back().end;
    for (size_t index = history.segments.size(); index-- > 0;) {
      const History::Segment& segment = history.segments[index];
      put_back(segment.before);
      if (end - segment.first == 1) {
        reverse_step(segment.first);
      } else {
        const size_t left = budget - std::min(budget, history.bytes());
        History finer(context_, left / 2, segment.before);
        for (size_t step = segment.first; step < end; ++step) {
          for (const Part& part : tape_.steps_[step].writes) preserve(part.block);
          finer.add(step, tape_.steps_[step], nullptr);
          tape_.steps_[step].repeat(context_);
        }
        reverse(finer, left);
        put_back(segment.before);
      }
      end = segment.first;
      if (index > 0 && tape_.budget_ != no_budget) history.merge_last();
    }
  }

  /// The host may have worked a value that it was given into one that it gives back.
  void check_from_host(size_t index) const {
    if (index < first_download_) return;
    fail(
        "floating values were copied to the host under the tape, and others came from the host "
        "later, so a derivative may be lost on "
        "the way. Keep the computation on the device, or make that copy inside the tape's "
        "read_as_constant()");
  }

  void reverse_step(size_t index) {
    const Step& step = tape_.steps_[index];
    if (llvm::none_of(step.writes, [](const Part& part) { return part.block->has_adjoint; }))
      return;
    if (step.launch) {
      if (step.launch->kernel->derivatives().interface().takes_floats) check_from_host(index);
      return reverse_launch(step, *step.launch);
    }
    char* adjoint = tape_.shadow_at(*step.roots[0], step.target);
    if (step.kind == Step::Kind::upload) check_from_host(index);
    if (step.kind != Step::Kind::copy)
      return CUVEE_CALL(context_.device, cudaMemsetAsync, adjoint, 0, step.size, nullptr);
    const Real real = step.roots[0]->real;
    if (real == Real::mixed || real == Real::none)
      fail(
          "a tape cannot tell the floating type in some memory that cudaMemcpy copies; copy it in "
          "a kernel, field by field");
    step.roots[1]->has_adjoint = true;
    tape_.launcher_.gather(real, tape_.shadow_at(*step.roots[1], step.source), adjoint, step.size,
                           0, 1, nullptr);
  }

  void reverse_launch(const Step& step, const Launch& launch) {
    const autodiff::Interface& interface = launch.kernel->derivatives().interface();
    Pairing pairing = {.twins = std::vector<std::string>(launch.arguments.size())};
    const auto refuse_copy = [&] {
      fail("the kernel '{}' copies memory whose layout a tape cannot tell; copy it field by field",
           kernel::display_name(launch.kernel->derivatives().signature().symbol));
    };
    for (const auto& [root, block] : llvm::zip(interface.roots, step.roots)) {
      Pairing::Shadow& shadow = pairing.shadows.emplace_back();
      if (!block || block->real == Real::none) continue;
      shadow.address = tape_.shadow_at(*block, launch.address_of(root, context_));
      block->has_adjoint |= root.read;
      if (block->real == Real::mixed && root.copy_group != 0) refuse_copy();
      if (block->real != Real::mixed)
        shadow.layout = {uint32_t(autodiff::size_of(block->real)), {{0, block->real}}};
      shadow.layout.is_guess = true;
    }
    if (interface.indirect.copy_group != 0) refuse_copy();
    if (interface.indirect.real != Real::none) {
      pairing.table = table().data();
      pairing.table_rows = tape_.blocks_.size();
    }
    tape_.launcher_.run(launch, pairing, autodiff::Mode::backward);
  }

  /// For kernels that follow pointers, which may lead anywhere.
  const Buffer& table() {
    if (table_) return *table_;
    std::vector<const char*> words;
    for (auto& [start, block] : tape_.blocks_) {
      block.has_adjoint = true;
      words.insert(words.end(),
                   {start, start + block.extent.size,
                    std::bit_cast<const char*>(tape_.shadow_at(block, start) - start)});
    }
    table_.emplace(context_.device, words.size() * sizeof(void*), nullptr)
        .copy_from(static_cast<const void*>(words.data()), nullptr);
    CUVEE_CALL(context_.device, cudaDeviceSynchronize);
    return *table_;
  }

  Tape& tape_;
  Context& context_;
  std::map<Block*, Image> present_;
  std::optional<Buffer> table_;
  size_t first_download_ = ~size_t{0};
};

/// Memory holds what kernels use it as, and so does all that it is copied to or from.
void Tape::find_reals() {
  llvm::IntEqClasses alike(blocks_.size());
  for (const Step& step : steps_) {
    if (step.kind == Step::Kind::copy) alike.join(step.roots[0]->number, step.roots[1]->number);
    if (!step.launch) continue;
    std::map<uint32_t, size_t> groups;
    for (const auto& [root, block] :
         llvm::zip(step.launch->kernel->derivatives().interface().roots, step.roots)) {
      if (!block) continue;
      block->real = join(block->real, root.real);
      if (root.copy_group != 0)
        alike.join(block->number, groups.try_emplace(root.copy_group, block->number).first->second);
    }
  }
  std::vector<Real> reals(blocks_.size());
  for (const auto& [start, block] : blocks_)
    reals[alike.findLeader(block.number)] = join(reals[alike.findLeader(block.number)], block.real);
  for (auto& [start, block] : blocks_) block.real = reals[alike.findLeader(block.number)];
}

void Tape::backward(const void* loss, Real real) {
  if (state_ == State::empty || is_recording())
    fail("a tape's backward() comes after its record()");
  if (!failure_.empty()) throw Error(failure_);
  Block* result = block_at(loss);
  if (!result) fail("the loss is not in device memory that the recording used");
  CUVEE_CALL(context_.device, cudaDeviceSynchronize);
  for (auto& [start, block] : blocks_) {
    if (history_->is_needed(block.extent)) host_writes_.check(block.extent);
  }
  result->real = join(result->real, real);
  find_reals();
  for (auto& [start, block] : blocks_) {
    block.has_adjoint = &block == result;
    if (block.shadow) block.shadow->zero(nullptr);
  }
  const float one = 1;
  const double wide_one = 1;
  CUVEE_CALL(context_.device, cudaMemcpy, shadow_at(*result, loss),
             real == Real::single ? static_cast<const void*>(&one) : &wide_one,
             autodiff::size_of(real), cudaMemcpyHostToDevice);
  Sweep sweep(*this);
  std::exception_ptr shortage;
  try {
    sweep.run();
  } catch (const Error& error) {
    // The recording is still good, and may be gone through again when there is room.
    const auto* failure = dynamic_cast<const RuntimeFailure*>(&error);
    if (failure && failure->status == cudaErrorMemoryAllocation) {
      shortage = std::current_exception();
    } else {
      spoil(error.what());
    }
  }
  sweep.restore_present();
  CUVEE_CALL(context_.device, cudaDeviceSynchronize);
  if (shortage) std::rethrow_exception(shortage);
  if (!failure_.empty()) throw Error(failure_);
  state_ = State::reversed;
}

}  // namespace cuvee::runtime
