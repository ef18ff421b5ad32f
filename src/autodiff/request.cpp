#include "autodiff/request.hpp"

#include <llvm/IR/Module.h>

namespace cuvee::autodiff {
namespace {

void add_fields(llvm::Type* type, uint32_t offset, const llvm::DataLayout& sizes, Layout& layout) {
  auto* structure = llvm::dyn_cast<llvm::StructType>(type);
  // NVIDIA's 16-bit types are structs around an integer.
  const llvm::StringRef name = structure && structure->hasName() ? structure->getName() : "";
  const Real packed = name.starts_with("struct.__half")          ? Real::half
                      : name.starts_with("struct.__nv_bfloat16") ? Real::bfloat
                                                                 : Real::none;
  if (packed != Real::none) {
    for (uint32_t at = 0; at < sizes.getTypeAllocSize(type); at += 2)
      layout.fields.push_back({offset + at, packed});
  } else if (structure) {
    for (unsigned index = 0; index < structure->getNumElements(); ++index) {
      add_fields(structure->getElementType(index),
                 offset + sizes.getStructLayout(structure)->getElementOffset(index), sizes, layout);
    }
  } else if (type->isArrayTy() || type->isVectorTy()) {
    llvm::Type* element = type->getContainedType(0);
    const uint64_t size = sizes.getTypeAllocSize(element);
    for (uint32_t at = 0; at < sizes.getTypeStoreSize(type); at += size)
      add_fields(element, offset + at, sizes, layout);
  } else if (real_of(type) != Real::none) {
    layout.fields.push_back({offset, real_of(type)});
  }
}

template <class T>
void write_all(RecordWriter& writer, const std::vector<T>& items) {
  writer.add(items.size());
  for (const T& item : items) writer.add(item);
}

template <class T>
std::vector<T> read_all(RecordReader& reader) {
  std::vector<T> items(reader.value<size_t>());
  for (T& item : items) item = reader.value<T>();
  return items;
}

}  // namespace

Real real_of(const llvm::Type* type) {
  if (type->isHalfTy()) return Real::half;
  if (type->isBFloatTy()) return Real::bfloat;
  if (type->isFloatTy()) return Real::single;
  return type->isDoubleTy() ? Real::dual : Real::none;
}

llvm::Type* type_of(Real real, llvm::LLVMContext& context) {
  if (real == Real::half) return llvm::Type::getHalfTy(context);
  if (real == Real::bfloat) return llvm::Type::getBFloatTy(context);
  return real == Real::single ? llvm::Type::getFloatTy(context) : llvm::Type::getDoubleTy(context);
}

size_t size_of(Real real) { return real == Real::dual ? 8 : real == Real::single ? 4 : 2; }

Layout layout_of(llvm::Type* type, const llvm::Module& module) {
  Layout layout{.size = uint32_t(module.getDataLayout().getTypeAllocSize(type))};
  add_fields(type, 0, module.getDataLayout(), layout);
  // An element that is all of one type is just an array of that.
  if (layout.fields.empty()) return layout;
  const Real first = layout.fields[0].real;
  const bool is_plain =
      layout.fields.size() * size_of(first) == layout.size &&
      llvm::all_of(layout.fields, [&](const Layout::Field& field) { return field.real == first; });
  return is_plain ? Layout{uint32_t(size_of(first)), {{0, first}}} : layout;
}

std::string Request::bytes() const {
  RecordWriter writer(mode, for_gpu, has_table, paired, facts, grid);
  for (const RootUse& root : roots) {
    writer.add(std::array{root.has_shadow, root.overlap, root.may_privatise, root.layout.size,
                          uint32_t{root.layout.is_guess}, root.is_aligned});
    write_all(writer, root.layout.fields);
  }
  return writer.bytes();
}

bool Plan::needs_measuring() const {
  return llvm::any_of(extents, [](const Extent& extent) { return extent.iterations == 0; });
}

void Plan::write(RecordWriter& writer) const {
  write_all(writer, roots);
  write_all(writer, extents);
  for (const uint64_t number : {more_shared_bytes, doubles_shared}) writer.add(number);
}

Plan Plan::read(RecordReader& reader) {
  return {read_all<RootPlan>(reader), read_all<Extent>(reader), reader.value<uint64_t>(),
          reader.value<uint64_t>()};
}

}  // namespace cuvee::autodiff
