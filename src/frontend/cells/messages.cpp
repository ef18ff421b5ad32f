#include "frontend/cells/messages.hpp"

#include <tuple>

namespace cuvee::frontend {
namespace {

template <class T, class Record>
concept Is = std::is_same_v<std::remove_const_t<T>, Record>;

auto fields(Is<CellRequest> auto& request) {
  return std::tie(request.kind, request.number, request.name, request.text, request.word,
                  request.update_instances);
}
auto fields(Is<Version> auto& version) {
  return std::tie(version.symbol, version.family, version.order, version.step);
}
auto fields(Is<Completion> auto& completion) {
  return std::tie(completion.name, completion.declaration);
}
auto fields(Is<Diagnostic> auto& diagnostic) {
  return std::tie(diagnostic.identity, diagnostic.text, diagnostic.is_error);
}
auto fields(Is<CompiledCell> auto& cell) {
  return std::tie(cell.failed, cell.failed_in_old_instances, cell.defines, cell.steps,
                  cell.variable_steps, cell.diagnostics, cell.code, cell.versions,
                  cell.completions);
}

template <class T>
void write(RecordWriter& writer, const T& value) {
  if constexpr (requires { fields(value); }) {
    std::apply([&](const auto&... field) { (write(writer, field), ...); }, fields(value));
  } else if constexpr (requires { writer.add(value); }) {
    writer.add(value);
  } else {
    writer.add(value.size());
    for (const auto& element : value) write(writer, element);
  }
}

template <class T>
void read(RecordReader& reader, T& value) {
  if constexpr (requires { fields(value); }) {
    std::apply([&](auto&... field) { (read(reader, field), ...); }, fields(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = reader.text();
  } else if constexpr (PlainValue<T>) {
    value = reader.value<T>();
  } else {
    value.resize(reader.value<size_t>());
    for (auto& element : value) read(reader, element);
  }
}

template <class T>
std::string to_bytes(const T& value) {
  RecordWriter writer;
  write(writer, value);
  return writer.bytes();
}

template <class T>
T from_bytes(std::string_view bytes) {
  RecordReader reader(bytes);
  T value;
  read(reader, value);
  return value;
}

}  // namespace

std::string encode(const CellRequest& request) { return to_bytes(request); }
std::string encode(const CompiledCell& cell) { return to_bytes(cell); }
CellRequest decode_request(std::string_view bytes) { return from_bytes<CellRequest>(bytes); }
CompiledCell decode_cell(std::string_view bytes) { return from_bytes<CompiledCell>(bytes); }

}  // namespace cuvee::frontend
