#include "python/arguments.hpp"

#include <nanobind/stl/tuple.h>

#include <unordered_map>

namespace cuvee::python {
namespace {

constexpr int deepest_nesting = 32;
constexpr uint32_t complex_types = 2;  // The package numbers these first.

struct Kind {
  Reader reader;
  uint32_t number;  // Of a scalar's or tuple's type.
  bool is_tensor;
  nb::handle helper;  // For an exchange, its capsule; for CuPy, what gives the current stream.
};

const Kind& kind_of(nb::handle object) {
  static auto& kinds = *new std::unordered_map<PyTypeObject*, Kind>;
  PyTypeObject* type = Py_TYPE(object.ptr());
  if (const auto known = kinds.find(type); known != kinds.end()) return known->second;
  auto [reader, number, is_tensor, helper] =
      nb::cast<std::tuple<Reader, uint32_t, bool, nb::object>>(
          package_member("classify")(object.type()));
  object.type().inc_ref();  // So that its address is never another type's.
  return kinds[type] = {reader, number, is_tensor, helper.release()};
}

uint64_t word(Node node, uint64_t flags, uint64_t count, uint64_t number) {
  return number << 32 | count << 12 | flags << 4 | uint64_t(node);
}

uint64_t flags_of_integer(nb::handle integer) {
  int overflow = 0;
  const long long value = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  if (overflow > 0) return uint64_t(IntegerFlag::huge);
  return value >= 0 && value <= most_small ? uint64_t(IntegerFlag::small) : 0;
}

}  // namespace

void Arguments::clear() {
  leaves.clear();
  key.clear();
  requires_grad = false;
  cupy_stream_.reset();
}

void Arguments::add(nb::handle object, int depth) {
  if (depth > deepest_nesting) throw nb::type_error("an argument is nested too deeply");
  const Kind& kind = kind_of(object);
  const auto add_adapted = [&] { add(package_member("adapt")(object), depth + 1); };
  if (kind.reader == Reader::adapted) return add_adapted();
  if (kind.reader == Reader::tuple) {
    const auto items = nb::borrow<nb::tuple>(object);
    key.push_back(word(Node::tuple, 0, items.size(), kind.number));
    for (const nb::handle item : items) add(item, depth + 1);
    return;
  }

  Leaf& leaf = leaves.emplace_back(object);
  Array& array = leaf.array;
  array.has_stream = false;
  switch (kind.reader) {
    case Reader::integer:
      return key.push_back(word(Node::integer, flags_of_integer(object), 0, 0));
    case Reader::scalar:
      return key.push_back(word(Node::scalar, 0, 0, kind.number));
    case Reader::constant:
      return key.push_back(
          word(Node::constant, 0, 0, nb::cast<uint32_t>(package_member("number_of")(object))));
    case Reader::own:
      array = nb::cast<const Array&>(object);
      break;
    case Reader::numpy:
      read_numpy(object, array);
      break;
    case Reader::cupy: {
      static const Name ptr("ptr");
      read_cupy(object, array);
      if (!cupy_stream_) cupy_stream_ = kind.helper().attr(ptr);
      array.has_stream = true;
      array.stream = reinterpret_cast<cudaStream_t>(nb::cast<uintptr_t>(cupy_stream_));
      break;
    }
    case Reader::exchange:
      read_exchanged(object,
                     *static_cast<const DLPackExchangeAPI*>(
                         PyCapsule_GetPointer(kind.helper.ptr(), "dlpack_exchange_api")),
                     array);
      break;
    default:
      leaf.holder = read_by_protocol(object, array);
      if (leaf.holder) break;
      leaves.pop_back();
      return add_adapted();
  }
  leaf.is_array = true;
  leaf.is_tensor = kind.is_tensor;
  if (kind.is_tensor) {
    static const Name attribute("requires_grad"), is_conjugated("is_conj");
    requires_grad = requires_grad || object.attr(attribute).is(Py_True);
    if (array.element.number < complex_types && object.attr(is_conjugated)().is(Py_True))
      throw nb::type_error("a lazily conjugated tensor needs resolve_conj() first");
  }
  key.push_back(word(Node::array, array.flags(), array.rank, array.element.number));
}

}  // namespace cuvee::python
