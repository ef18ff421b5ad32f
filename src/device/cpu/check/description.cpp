#include "device/cpu/check/description.hpp"

#include "support/record.hpp"

namespace cuvee::cpu::check {

Description::Description(std::string_view bytes) {
  RecordReader reader(bytes);
  sites.resize(reader.value<size_t>());
  shared.resize(reader.value<size_t>());
  for (Site& site : sites) site = reader.value<Site>();
  for (SharedVariable& variable : shared) variable = reader.value<SharedVariable>();
  lines = reader.texts();
  names = reader.texts();
}

std::string Description::bytes() const {
  RecordWriter writer(sites.size(), shared.size());
  for (const Site& site : sites) writer.add(site);
  for (const SharedVariable& variable : shared) writer.add(variable);
  writer.add(lines);
  writer.add(names);
  return writer.bytes();
}

}  // namespace cuvee::cpu::check
