#include "runtime/variables.hpp"

#include <cstring>

#include "support/error.hpp"

namespace cuvee::runtime {
namespace {

constexpr int every_gpu = -1;
constexpr size_t allocation_alignment = 256;

}  // namespace

Storage& Variables::storage(const std::string& symbol) {
  const std::scoped_lock lock(mutex_);
  const int gpu = device_.current();
  for (const int owner : {gpu, every_gpu}) {
    if (const auto found = storage_.find({owner, symbol}); found != storage_.end())
      return found->second;
  }
  std::optional<kernel::Variable> variable = library_.variable(symbol);
  if (!variable) fail("undefined symbol '{}' in device code", kernel::display_name(symbol));

  const OutsideCapture outside(device_);
  const size_t spare = variable->alignment > allocation_alignment ? variable->alignment : 0;
  const size_t size = std::max<size_t>(variable->size + spare, 1);
  void* memory = nullptr;
  if (variable->managed) {
    CUVEE_CALL(device_, cudaMallocManaged, &memory, size, cudaMemAttachGlobal);
  } else {
    CUVEE_CALL(device_, cudaMalloc, &memory, size);
  }
  // Entered first, since its initial value may refer back to it.
  Storage& storage = storage_[{variable->managed ? every_gpu : gpu, symbol}];
  storage.address = static_cast<char*>(memory) +
                    llvm::offsetToAlignedAddr(memory, llvm::Align(variable->alignment));
  storage.size = variable->size;
  initialise(storage, std::move(*variable));
  return storage;
}

void Variables::initialise(const Storage& target, kernel::Variable variable) {
  for (const auto& [offset, symbol] : variable.references) {
    Storage& referred = storage(symbol);
    uintptr_t address = 0;
    std::memcpy(&address, &variable.initial[offset], sizeof address);
    address += reinterpret_cast<uintptr_t>(referred.address);
    std::memcpy(&variable.initial[offset], &address, sizeof address);
  }
  device_.upload(target.address, variable.initial.empty() ? nullptr : variable.initial.data(),
                 target.size);
}

Storage* Variables::find(const void* address) {
  const std::scoped_lock lock(mutex_);
  for (auto& [key, storage] : storage_) {
    if (address >= storage.address && address < storage.address + storage.size) return &storage;
  }
  return nullptr;
}

void Variables::add_copy(Storage& storage, void* copy) {
  const std::scoped_lock lock(mutex_);
  storage.copies.push_back(static_cast<char*>(copy));
}

std::vector<char*> Variables::copies_of(const Storage& storage) {
  const std::scoped_lock lock(mutex_);
  return storage.copies;
}

bool Variables::has_managed() {
  const std::scoped_lock lock(mutex_);
  return !storage_.empty() && storage_.begin()->first.first == every_gpu;
}

void Variables::remove(const std::string& symbol) {
  const std::scoped_lock lock(mutex_);
  for (auto entry = storage_.begin(); entry != storage_.end();) {
    const auto present = entry++;
    if (present->first.second == symbol) removed_.push_back(storage_.extract(present));
  }
}

void Variables::forget() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(storage_,
                [gpu = device_.current()](const auto& entry) { return entry.first.first == gpu; });
}

void Variables::reinitialise() {
  const std::scoped_lock lock(mutex_);
  for (auto& [key, storage] : storage_) {
    storage.copies.clear();
    if (auto variable = library_.variable(key.second)) initialise(storage, std::move(*variable));
  }
}

bool is_capturing(Device& device, cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  CUVEE_CALL(device, cudaStreamIsCapturing, stream, &status);
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace cuvee::runtime
