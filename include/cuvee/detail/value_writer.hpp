// The part of showing a value that no cell needs to compile.
#pragma once

#include <iosfwd>
#include <string_view>

#pragma GCC visibility push(default)
namespace cuvee {

struct Rich;

namespace detail {

class ValueWriter {
 public:
  ValueWriter();
  ValueWriter(const ValueWriter&) = delete;
  ValueWriter& operator=(const ValueWriter&) = delete;
  ~ValueWriter();

  std::ostream& stream();
  void text(const char* text);
  void quoted(std::string_view text, char quote);
  void integer(__int128 value);
  void number(float value);
  void number(double value);
  void number(long double value);
  void address(const void* pointer);

  /// Takes a format of `__builtin_dump_struct` that is not for a field.
  void struct_part(std::string_view format);
  void field(const char* name);

  void show();

 private:
  void separate();

  std::ostringstream* stream_;
};

/// Brings the host's view of the device's variables up to date.
void before_result();
void show_result(const Rich& content);
void show_bundle(std::string_view json);
void time_statement(void (*statement)());

}  // namespace detail
}  // namespace cuvee
#pragma GCC visibility pop
