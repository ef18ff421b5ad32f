// A call's arguments, as a flat list of values and a key that spells out their types. The package
// decides once for each key how the values reach a kernel.
#pragma once

#include <vector>

#include "python/arrays.hpp"

namespace cuvee::python {

/// How objects of a Python type are read. cuvee._arguments.classify chooses.
enum class Reader : uint8_t {
  integer,   // A Python int.
  scalar,    // Any other number.
  constant,  // Known by its value, as None or a function is.
  tuple,
  own,
  numpy,
  cupy,
  exchange,  // By DLPack's table of C functions.
  protocol,
  adapted,  // The package turns it into one of the others.
};

/// A word of a key is: number << 32 | count << 12 | flags << 4 | node. A tuple's items follow it.
enum class Node : uint8_t { integer, scalar, constant, tuple, array };
enum class IntegerFlag : uint8_t { small = 1, huge = 2 };  // Up to `most_small`, or from 2^63.

using Key = std::vector<uint64_t>;

struct Leaf {
  // Leaves `array` as it is, since most of it is never used.
  explicit Leaf(nb::handle object) : object(nb::borrow(object)) {}

  nb::object object;
  nb::object holder;
  bool is_array = false;
  bool is_tensor = false;  ///< PyTorch's.
  Array array;
};

struct Arguments {
  void add(nb::handle object, int depth = 0);
  void clear();

  std::vector<Leaf> leaves;
  Key key;
  bool requires_grad = false;

 private:
  nb::object cupy_stream_;
};

}  // namespace cuvee::python
