#include "python/arrays.hpp"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <format>
#include <map>

namespace cuvee::python {
namespace {

void set_rank(Array& array, size_t rank) {
  if (rank > most_axes)
    throw nb::type_error(std::format("an array may have {} axes, not {}", most_axes, rank).c_str());
  array.rank = int(rank);
}

template <class Pointer>
Pointer as_pointer(nb::handle number) {
  return reinterpret_cast<Pointer>(nb::cast<uintptr_t>(number));
}

void set_stream(Array& array, cudaStream_t stream) {
  array.has_stream = true;
  array.stream = stream == cudaStreamLegacy ? nullptr : stream;
}

void read_tensor(const DLTensor& tensor, Array& array) {
  const DLDeviceType place = tensor.device.device_type;
  if (place != kDLCPU && place != kDLCUDA && place != kDLCUDAHost && place != kDLCUDAManaged)
    throw nb::type_error("an array must be in the memory of the host or of an NVIDIA GPU");
  array.gpu = place == kDLCUDA || place == kDLCUDAManaged ? tensor.device.device_id : on_host;
  array.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  static auto& known = *new std::map<int, Element>;
  const int type = tensor.dtype.lanes << 16 | tensor.dtype.code << 8 | tensor.dtype.bits;
  const auto found = known.find(type);
  array.element = found != known.end() ? found->second : known[type] = element_for(nb::int_(type));
  set_rank(array, tensor.ndim);
  std::copy_n(tensor.shape, array.rank, array.shape.begin());
  if (!tensor.strides) return array.make_row_major();
  for (int axis = 0; axis < array.rank; ++axis)
    array.strides[axis] = tensor.strides[axis] * array.element.size;
}

int gpu_of(const void* address) {
  static const auto query = reinterpret_cast<decltype(&cudaPointerGetAttributes)>(
      embedding::runtime_function(true, "cudaPointerGetAttributes"));
  cudaPointerAttributes attributes = {};
  if (address) query(&attributes, address);
  return std::max(attributes.device, 0);
}

void read_interface(const nb::dict& interface, Array& array) {
  if (!interface.get("mask", nb::none()).is_none())
    throw nb::type_error("a kernel cannot take a masked array");
  const nb::object data = interface["data"];
  array.data = data[0].is_none() ? nullptr : as_pointer<char*>(data[0]);
  array.is_writable = !nb::bool_(data[1]);
  const nb::object type = interface["typestr"];
  const bool has_fields = nb::str(type).c_str()[1] == 'V' && interface.contains("descr");
  array.element =
      element_for(has_fields ? package_member("dtype_of_fields")(interface["descr"]) : type);
  read_sizes(interface["shape"], interface.get("strides", nb::none()), array);
  array.gpu = gpu_of(array.data);
  if (const nb::object stream = interface.get("stream", nb::none()); !stream.is_none())
    set_stream(array, as_pointer<cudaStream_t>(stream));
}

/// The capsule is never marked as used, so that it frees the tensor itself.
nb::object read_capsule(nb::handle object, Array& array) {
  nb::object capsule = package_member("export_capsule")(object);
  array.is_writable = true;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned")) {
    const auto* managed = static_cast<DLManagedTensorVersioned*>(
        PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
    array.is_writable = !(managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY);
    read_tensor(managed->dl_tensor, array);
  } else if (void* managed = PyCapsule_GetPointer(capsule.ptr(), "dltensor")) {
    read_tensor(static_cast<DLManagedTensor*>(managed)->dl_tensor, array);
  } else {
    throw nb::python_error();
  }
  if (array.gpu != on_host) set_stream(array, nullptr);
  return capsule;
}

}  // namespace

embedding::Span Array::span() const {
  embedding::Span span = {data, data + element.size};
  for (int axis = 0; axis < rank; ++axis) {
    if (shape[axis] == 0) return {data, data};
    (strides[axis] < 0 ? span.start : span.end) += (shape[axis] - 1) * strides[axis];
  }
  return span;
}

int64_t Array::count() const {
  int64_t product = 1;
  for (int axis = 0; axis < rank; ++axis) product *= shape[axis];
  return product;
}

uint8_t Array::flags() const {
  const auto is_packed = [&](int first, int step) {
    int64_t expected = element.size;
    for (int axis = first; axis >= 0 && axis < rank; expected *= shape[axis], axis += step) {
      if (shape[axis] != 1 && strides[axis] != expected) return count() == 0;
    }
    return true;
  };
  const auto [start, end] = span();
  const bool is_small = end - start <= most_small * element.size && count() <= most_small &&
                        std::all_of(shape.begin(), shape.begin() + rank,
                                    [](int64_t extent) { return extent <= most_small; });
  const int layout = is_packed(rank - 1, -1) ? row_major : is_packed(0, 1) ? column_major : 0;
  return layout | (is_writable ? writable : 0) | (is_small ? small : 0) |
         (gpu != on_host ? on_gpu : 0);
}

void Array::make_row_major() {
  int64_t stride = element.size;
  for (int axis = rank - 1; axis >= 0; stride *= shape[axis--]) strides[axis] = stride;
}

nb::handle package_member(const char* name) {
  return nb::object(nb::module_::import_("cuvee._arguments").attr(name)).release();
}

Element element_for(nb::handle key) {
  // Not a guarded static: the import may hand the interpreter to a thread that then waits for it.
  static nb::handle table;
  if (!table) table = package_member("ELEMENTS");
  static nb::handle last_key;
  static uint64_t packed = 0;
  if (!key.is(last_key)) {
    packed = nb::cast<uint64_t>(table[key]);
    std::exchange(last_key, key.inc_ref()).dec_ref();
  }
  return {uint32_t(packed >> 32), uint32_t(packed)};
}

void read_sizes(nb::handle shape, nb::handle strides, Array& array) {
  const auto read = [&](nb::handle sizes, std::array<int64_t, most_axes>& target) {
    const nb::tuple items(sizes);
    if (items.size() != size_t(array.rank))
      throw nb::type_error("an array's strides do not suit its shape");
    for (int axis = 0; axis < array.rank; ++axis) target[axis] = nb::cast<int64_t>(items[axis]);
  };
  set_rank(array, nb::len(shape));
  read(shape, array.shape);
  strides.is_none() ? array.make_row_major() : read(strides, array.strides);
}

void read_numpy(nb::handle object, Array& array) {
  static const Name dtype("dtype");
  array.element = element_for(object.attr(dtype));
  Py_buffer buffer;
  if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_STRIDES) != 0) throw nb::python_error();
  array.data = static_cast<char*>(buffer.buf);
  array.gpu = on_host;
  array.is_writable = !buffer.readonly;
  const int rank = buffer.ndim;
  std::copy_n(buffer.shape, std::min(rank, most_axes), array.shape.begin());
  std::copy_n(buffer.strides, std::min(rank, most_axes), array.strides.begin());
  PyBuffer_Release(&buffer);
  set_rank(array, rank);
}

/// Its array interface takes longer to build than a kernel takes to launch.
void read_cupy(nb::handle object, Array& array) {
  static const Name data("data"), ptr("ptr"), device("device_id"), dtype("dtype"), shape("shape"),
      strides("strides"), packed("_c_contiguous");
  const nb::object memory = object.attr(data);
  array.data = as_pointer<char*>(memory.attr(ptr));
  array.gpu = nb::cast<int>(memory.attr(device));
  array.element = element_for(object.attr(dtype));
  array.is_writable = true;
  const bool is_row_major = object.attr(packed).is(Py_True);
  read_sizes(object.attr(shape), is_row_major ? nb::none() : object.attr(strides), array);
}

void read_exchanged(nb::handle object, const DLPackExchangeAPI& api, Array& array) {
  DLTensor tensor;
  if (api.dltensor_from_py_object_no_sync(object.ptr(), &tensor) != 0) throw nb::python_error();
  read_tensor(tensor, array);
  array.is_writable = true;
  if (array.gpu == on_host) return;
  void* stream = nullptr;
  if (api.current_work_stream(kDLCUDA, array.gpu, &stream) != 0) throw nb::python_error();
  set_stream(array, static_cast<cudaStream_t>(stream));
}

nb::object read_by_protocol(nb::handle object, Array& array) {
  nb::object interface = nb::getattr(object, "__cuda_array_interface__", nb::none());
  if (interface.is_none())
    return nb::hasattr(object, "__dlpack__") ? read_capsule(object, array) : nb::object();
  read_interface(nb::cast<nb::dict>(interface), array);
  return interface;
}

}  // namespace cuvee::python
