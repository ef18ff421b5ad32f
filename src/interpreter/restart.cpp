#include "interpreter/restart.hpp"

#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/raw_ostream.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "support/error.hpp"
#include "support/settings.hpp"

namespace cuvee {

constexpr const char* handover_setting = "CUVEE_HANDOVER";

void restart(const Handover& handover) {
  RecordWriter writer(handover.device, handover.face, handover.pending, handover.cells,
                      handover.journal.size());
  for (const Session::Entry& entry : handover.journal)
    writer.add(RecordWriter(entry.kind, entry.name, entry.text).bytes());
  const int file = memfd_create("handover", 0);
  llvm::raw_fd_ostream(file, false) << writer.bytes();
  setenv(handover_setting, std::to_string(file).c_str(), 1);

  std::vector<std::string> words;
  std::ifstream command_line("/proc/self/cmdline");
  for (std::string word; std::getline(command_line, word, '\0');) words.push_back(word);
  std::vector<char*> pointers(words.size() + 1);
  llvm::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  std::fflush(nullptr);
  execv(std::filesystem::read_symlink("/proc/self/exe").c_str(), pointers.data());
  runtime::stop_program(std::format("cannot restart: {}", std::strerror(errno)));
}

std::optional<Handover> take_handover() {
  const std::string number = setting(handover_setting);
  if (number.empty()) return std::nullopt;
  unsetenv(handover_setting);
  const int file = std::stoi(number);
  const auto bytes = llvm::MemoryBuffer::getOpenFile(file, "handover", -1, false, true);
  close(file);
  if (!bytes) fail("cannot restart: {}", bytes.getError().message());
  RecordReader reader((*bytes)->getBuffer());
  Handover handover = {std::string(reader.text()), std::string(reader.text()),
                       std::string(reader.text()), reader.value<uint64_t>()};
  for (auto count = reader.value<size_t>(); count > 0; --count) {
    RecordReader entry(reader.text());
    handover.journal.push_back({entry.value<Session::Entry::Kind>(), std::string(entry.text()),
                                std::string(entry.text())});
  }
  return handover;
}

}  // namespace cuvee
