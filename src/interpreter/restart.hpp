#pragma once

#include "interpreter/session.hpp"

namespace cuvee {

/// What a process hands to the one that replaces it.
struct Handover {
  std::string device;
  std::string face;     ///< Whatever the face wants to keep.
  std::string pending;  ///< What remains to be executed.
  uint64_t cells = 0;
  std::vector<Session::Entry> journal;
};

/// Runs this program again in this process, with the same arguments and standard streams.
[[noreturn]] void restart(const Handover& handover);

/// Nothing unless this process comes from `restart`.
std::optional<Handover> take_handover();

}  // namespace cuvee
