#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace cuvee {

/// Where the host's code was at some moment. Cheap to take; only asking for a line is slow.
class CallStack {
 public:
  static CallStack here();

  /// "file:line" of the innermost call in the user's own files, if they have line tables.
  std::string users_line() const;

 private:
  std::array<void*, 32> returns_{};
};

/// Loaders tell of each object, and of where its functions went.
void note_object(const std::string& name, std::string_view bytes);
void note_function(const std::string& object, std::string_view symbol, uint64_t address,
                   uint64_t size);

}  // namespace cuvee
