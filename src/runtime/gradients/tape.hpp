#pragma once

#include "runtime/gradients/history.hpp"
#include "runtime/gradients/host_writes.hpp"
#include "runtime/gradients/texels.hpp"

namespace cuvee::runtime {

/// Records what a program does to device memory, and goes back through it. Until then it keeps
/// watching, so that later writes do no harm. Callers hold the launcher's mutex.
class Tape {
 public:
  static constexpr size_t no_budget = ~size_t{0};

  Tape(Context& context, Launcher& launcher, size_t budget);
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape();

  void begin();
  /// Throws if something could not be recorded.
  void end();
  /// While this is set, what the host reads of device memory counts as constant.
  bool allows_reading = false;

  /// These are called just before the device is asked to do the same.
  void launched(Launch launch);
  void copied(void* target, const void* source, size_t size, cudaStream_t stream);
  void copied(const ArrayCopy& copy);
  void freed_array(cudaArray_const_t array) { texels_->forget(array); }
  void filled(void* target, int value, size_t size, cudaStream_t stream);
  /// And these just after.
  void issued();
  void allocated(const Extent& extent);
  /// Returns whether the tape still needs the memory, and will free it itself.
  bool freed(void* start);
  /// Of a function whose work on device memory cannot be seen.
  void called(std::string_view function);
  /// From now on, `backward` fails for this reason.
  void spoil(const std::string& why);
  bool is_recording() const { return state_ == State::recording; }

  void backward(const void* loss, autodiff::Real real);
  void* gradient(const void* address);
  size_t saved_bytes() const { return history_->bytes(); }

 private:
  class Sweep;
  enum class State : uint8_t { empty, recording, waiting, reversed };

  void clear();
  /// Null for memory that is not the device's.
  Block* block_at(const void* address);
  void add(Step step, cudaStream_t stream);
  void check_managed_memory(const Step& step);
  void find_reals();
  char* shadow_at(Block& block, const void* address);

  Context& context_;
  Launcher& launcher_;
  const size_t budget_;
  State state_ = State::empty;
  std::string failure_;
  std::map<const char*, Block> blocks_;
  std::unique_ptr<Texels> texels_;
  std::vector<Step> steps_;
  std::unique_ptr<History> history_;
  std::map<Block*, Image> at_end_;  // Of what has been overwritten since the recording ended.
  bool written_since_ = false;
  HostWrites host_writes_{context_.device};
  std::vector<Extent> being_written_;  // Managed memory, by the step that is being issued.
  std::vector<void*> freed_;
  std::optional<cudaStream_t> stream_;
};

}  // namespace cuvee::runtime
