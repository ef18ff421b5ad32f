#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace cuvee {

/// The address of a function or of a lambda that captures nothing, for a `Loader::Resolver`.
template <class Function>
void* address_of(Function function) {
  return reinterpret_cast<void*>(+function);
}

/// Whether an instruction is in some loader's objects. Safe to call in a signal handler.
bool is_loaded_code(const void* address);
/// Whether an address may be that of one of their constants.
bool is_loaded_constant(const void* address);

/// Links x86-64 object files into this process. They see each other, and stay for good.
class Loader {
 public:
  /// Gives the address of a symbol that no object defines, or null.
  using Resolver = std::function<void*(const std::string& symbol)>;

  explicit Loader(Resolver resolver);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  void add_object(std::string_view name, std::string_view bytes);
  /// Adds a static library, whose members are linked only if they are needed.
  void add_archive(const std::string& path);

  /// Links whatever `symbol` needs and returns its address. Throws, naming them, if symbols are
  /// undefined.
  void* find(const std::string& symbol);

  /// Runs the static constructors of all that has been linked since the last call.
  void run_initializers();

 private:
  struct Scope;
  std::unique_ptr<Scope> scope_;
};

}  // namespace cuvee
