#include "runtime/gradients/gradients.hpp"

#include <llvm/Support/Memory.h>
#include <llvm/Support/Regex.h>

#include "support/error.hpp"

namespace cuvee::runtime {
namespace {

bool works_unseen(llvm::StringRef name) {
  static const llvm::Regex works(
      "^(cuda(Memcpy|Memset)(2D|3D|Peer|Batch|ToArray|FromArray)|cudaGraphLaunch|"
      "cudaLaunchCooperative|cu(Launch|Memcpy|Memset|GraphLaunch)|"
      "cu(blas|fft|solver|sparse|dnn)[A-Z]|curandGenerate|nccl|npp)");
  static const llvm::Regex only_prepares(
      "^(cu[a-z]+|cublasLt|cusolverDn|nccl|npp)(Create|Destroy|Plan|MakePlan|Comm|[SG]et)|_"
      "bufferSize");
  static const llvm::Regex is_followed(
      "^cudaMem(cpy|set)([23]D|2D(To|From)Array)(Async)?(_pt..)?$");
  if (is_followed.match(name)) return false;
  return works.match(name) &&
         (!only_prepares.match(name) || name.contains("Vector") || name.contains("Matrix"));
}

/// x86-64 code that stores `value` in `place` and jumps to `function`, touching no argument.
void* make_trampoline(const void* place, const void* value, void* function) {
  RecordWriter code;
  using Opcode = std::array<uint8_t, 2>;
  for (const auto& [opcode, operand] :
       {std::pair(Opcode{0x49, 0xba}, value), {Opcode{0x49, 0xbb}, place}}) {  // movabs r10, r11
    code.add(opcode);
    code.add(std::bit_cast<uintptr_t>(operand));
  }
  code.add(std::array<uint8_t, 5>{0x4d, 0x89, 0x13, 0x49, 0xbb});  // mov [r11], r10; movabs r11
  code.add(std::bit_cast<uintptr_t>(function));
  code.add(std::array<uint8_t, 3>{0x41, 0xff, 0xe3});  // jmp r11
  using llvm::sys::Memory;
  std::error_code error;
  const llvm::sys::MemoryBlock page = Memory::allocateMappedMemory(
      code.bytes().size(), nullptr, Memory::MF_READ | Memory::MF_WRITE, error);
  check(llvm::errorCodeToError(error));
  std::ranges::copy(code.bytes(), static_cast<char*>(page.base()));
  check(
      llvm::errorCodeToError(Memory::protectMappedMemory(page, Memory::MF_READ | Memory::MF_EXEC)));
  return page.base();
}

}  // namespace

Tape& Gradients::add_tape(size_t budget) {
  ++tape_count_;
  return tapes_.emplace_back(context_, launcher, budget);
}

void Gradients::remove_tape(Tape& tape) {
  // Out of the list first: it offers the others the memory that it has kept from being freed.
  std::list<Tape> leaving;
  leaving.splice(leaving.end(), tapes_,
                 std::ranges::find(tapes_, &tape, [](Tape& each) { return &each; }));
  --tape_count_;
}

void Gradients::tell_all(llvm::function_ref<void(Tape&)> event) {
  const std::scoped_lock lock(launcher.mutex);
  const char* unseen = last_watched_call_.exchange(nullptr);
  for (Tape& tape : tapes_) {
    try {
      if (unseen) tape.called(unseen);
      event(tape);
    } catch (const Error& error) {
      tape.spoil(error.what());
    }
  }
}

void* Gradients::watch(const std::string& name, void* function) {
  if (!function || !works_unseen(name)) return function;
  const std::scoped_lock lock(launcher.mutex);
  auto& entry = *watched_.try_emplace(name).first;
  if (!entry.second)
    entry.second = make_trampoline(&last_watched_call_, entry.getKeyData(), function);
  return entry.second;
}

}  // namespace cuvee::runtime
