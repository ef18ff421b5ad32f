#include "device/cpu/matrices.hpp"

#include "device/cpu/primitives.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

using llvm::Value;
using Values = llvm::SmallVector<Value*>;

/// An intrinsic such as llvm.nvvm.wmma.m16n16k16.load.a.row.stride.f16, taken apart.
struct Operation {
  static std::optional<Operation> of(const llvm::CallInst& call) {
    llvm::StringRef name = callee_name(call);
    Operation result;
    result.is_wmma = name.consume_front("llvm.nvvm.wmma.m");
    if ((!result.is_wmma && !name.consume_front("llvm.nvvm.mma.m")) ||
        name.consumeInteger(10, result.m) || !name.consume_front("n") ||
        name.consumeInteger(10, result.n) || !name.consume_front("k") ||
        name.consumeInteger(10, result.k)) {
      return std::nullopt;
    }
    name.split(result.words, '.');
    for (const llvm::StringRef word : result.words) {
      if (bits_of(word) != 0) result.types.push_back(word);
    }
    return result.types.empty() ? std::nullopt : std::optional(result);
  }

  static unsigned bits_of(llvm::StringRef type) {
    static const llvm::StringMap<unsigned> bits = {
        {"b1", 1},    {"s4", 4},    {"u4", 4},   {"s8", 8},   {"u8", 8},  {"f16", 16},
        {"bf16", 16}, {"tf32", 32}, {"f32", 32}, {"s32", 32}, {"f64", 64}};
    return bits.lookup(type);
  }

  bool has(llvm::StringRef word) const { return llvm::is_contained(words, word); }

  bool is_wmma = false;
  unsigned m = 0;
  unsigned n = 0;
  unsigned k = 0;
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SmallVector<llvm::StringRef> types;
};

llvm::ArrayRef<llvm::Type*> registers_of(llvm::Type* const& result) {
  return result->isStructTy() ? result->subtypes() : llvm::ArrayRef(result);
}

void finish(llvm::CallInst* call, llvm::ArrayRef<Value*> words) {
  llvm::IRBuilder<> builder(call);
  llvm::Type* type = call->getType();
  Value* result = llvm::PoisonValue::get(type);
  for (const auto& [index, part] : llvm::enumerate(registers_of(type))) {
    // Some fragments have each element twice.
    Value* word = builder.CreateBitCast(words[index % words.size()], part);
    result = type->isStructTy() ? builder.CreateInsertValue(result, word, index) : word;
  }
  replace_and_erase(call, result);
}

Value* as_integer(llvm::IRBuilder<>& builder, Value* word) {
  return builder.CreateBitCast(word, builder.getIntNTy(word->getType()->getPrimitiveSizeInBits()));
}

Value* part_of(llvm::IRBuilder<>& builder, Value* word, unsigned index, unsigned bits) {
  return builder.CreateTrunc(builder.CreateLShr(as_integer(builder, word), uint64_t{index} * bits),
                             builder.getIntNTy(bits));
}

Value* join(llvm::IRBuilder<>& builder, llvm::ArrayRef<Value*> parts) {
  const unsigned bits = parts[0]->getType()->getPrimitiveSizeInBits();
  llvm::Type* whole = builder.getIntNTy(bits * parts.size());
  Value* word = llvm::Constant::getNullValue(whole);
  for (const auto& [index, part] : llvm::enumerate(parts)) {
    word = builder.CreateOr(
        builder.CreateShl(builder.CreateZExt(as_integer(builder, part), whole), index * bits),
        word);
  }
  return word;
}

/// Loads or stores one fragment. Its `major` axis is the one that has 8 to a tile.
void access_fragment(llvm::CallInst* call, const Operation& operation) {
  llvm::IRBuilder<> builder(call);
  const bool is_right = operation.has("b");
  const bool is_sum = !is_right && !operation.has("a");
  const unsigned bits = Operation::bits_of(operation.types[0]);
  const unsigned per_word = std::max(32 / bits, 1U);
  const unsigned per_lane = is_sum ? 2 : per_word;
  const unsigned majors = is_right ? operation.n : operation.m;
  const unsigned minors = is_sum ? operation.n : operation.k;
  const bool minors_adjoin = operation.has("row") != is_right;
  const unsigned together = minors_adjoin ? per_word : 1;

  const auto number = [&](unsigned value) { return builder.getInt32(value); };
  Value* start = builder.CreateAddrSpaceCast(call->getArgOperand(0), builder.getPtrTy());
  Value* stride = operation.has("stride") ? call->getArgOperand(call->arg_size() - 1)
                                          : number(minors_adjoin ? minors : majors);
  stride = builder.CreateLShr(builder.CreateMul(stride, number(bits)), 3);
  Value* lane = builder.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_laneid, {});
  const auto bytes_to = [&](Value* major, Value* minor) {
    if (!minors_adjoin) std::swap(major, minor);
    return builder.CreateSExt(
        builder.CreateAdd(builder.CreateMul(major, stride),
                          builder.CreateLShr(builder.CreateMul(minor, number(bits)), 3)),
        builder.getInt64Ty());
  };
  Value* own = bytes_to(builder.CreateLShr(lane, 2),
                        builder.CreateMul(builder.CreateAnd(lane, 3), number(per_lane)));
  Values words;
  Values parts;
  unsigned element = 0;
  for (unsigned minor = 0; minor < minors; minor += 4 * per_lane) {
    for (unsigned major = 0; major < majors; major += 8) {
      for (unsigned index = 0; index < per_lane; index += together, element += together) {
        Value* address = builder.CreatePtrAdd(
            builder.CreatePtrAdd(start, bytes_to(number(major), number(minor + index))), own);
        if (operation.has("store")) {
          builder.CreateStore(part_of(builder, call->getArgOperand(1 + element / per_word),
                                      element % per_word / together, bits * together),
                              address);
          continue;
        }
        parts.push_back(builder.CreateLoad(builder.getIntNTy(bits * together), address));
        if (parts.size() * together == per_word)
          words.push_back(join(builder, std::exchange(parts, {})));
      }
    }
  }
  words.empty() ? replace_and_erase(call, nullptr) : finish(call, words);
}

/// The elements in a word, as the type that sums are made in.
Values widen_elements(llvm::IRBuilder<>& builder, Value* word, llvm::StringRef type) {
  word = as_integer(builder, word);
  if (type == "tf32") return {builder.CreateAnd(word, 0xffffe000)};
  const unsigned bits = Operation::bits_of(type);
  if (bits == 1 || bits >= 32) return {word};
  Values elements;
  for (unsigned index = 0; index < 32 / bits; ++index) {
    Value* part = part_of(builder, word, index, bits);
    Value* wide = builder.CreateIntCast(part, builder.getInt32Ty(), type[0] == 's');
    if (type == "bf16") wide = builder.CreateShl(wide, 16);
    if (type == "f16")
      wide = builder.CreateFPExt(builder.CreateBitCast(part, builder.getHalfTy()),
                                 builder.getFloatTy());
    elements.push_back(wide);
  }
  return elements;
}

Value* scratch_of_warp(llvm::IRBuilder<>& builder) {
  Value* warp = builder.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_warpid, {});
  Value* offset = builder.CreateAdd(builder.CreateMul(warp, builder.getInt32(warp_scratch_bytes)),
                                    builder.getInt32(shared_window_bytes));
  return builder.CreatePtrAdd(call_pure(builder, primitive::shared_memory, builder.getPtrTy()),
                              builder.CreateZExt(offset, builder.getInt64Ty()));
}

void multiply(llvm::CallInst* call, const Operation& operation) {
  // Products of halves are named by their results' and sums' types, and others by their factors'.
  const bool of_halves = operation.types[0] == "f16" || operation.types[0] == "f32";
  const std::array<llvm::StringRef, 2> factors = {of_halves ? "f16" : operation.types.front(),
                                                  of_halves ? "f16" : operation.types.back()};
  const unsigned bits = Operation::bits_of(factors[0]);
  const unsigned rows = operation.m / 8;
  const unsigned columns = operation.n / 8;
  const unsigned depth = operation.k * std::min(bits, 32U) / 128;
  if (depth == 0 || operation.has("satfinite") || operation.has("rz") || operation.has("rm") ||
      operation.has("rp")) {
    return;
  }
  llvm::IRBuilder<> builder(call);
  const bool is_doubled = operation.is_wmma && of_halves;
  const std::array<unsigned, 2> tiles = {rows, columns};
  const std::array<unsigned, 3> starts = {0, is_doubled ? 8 : rows * depth,
                                          is_doubled ? 16 : (rows + columns) * depth};
  Values registers;
  for (Value* sum : llvm::drop_begin(call->args(), starts[2]))
    llvm::append_range(registers,
                       widen_elements(builder, sum, sum->getType()->isVectorTy() ? "f16" : "f32"));
  const size_t sums = registers.size();
  for (size_t side = 0; side < 2; ++side) {
    for (unsigned step = 0; step < depth; ++step) {
      std::vector<Values> elements;
      for (unsigned tile = 0; tile < tiles[side]; ++tile) {
        Value* word = call->getArgOperand(starts[side] + step * tiles[side] + tile);
        elements.push_back(widen_elements(builder, word, factors[side]));
      }
      for (size_t element = 0; element < elements[0].size(); ++element) {
        for (const Values& tile : elements) registers.push_back(tile[element]);
      }
    }
  }

  llvm::Type* word = builder.getIntNTy(std::max(bits, 32U));
  Value* scratch = scratch_of_warp(builder);
  Value* lane = builder.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_laneid, {});
  Value* own = builder.CreateGEP(word, scratch, builder.CreateZExt(lane, builder.getInt64Ty()));
  const auto slot = [&](size_t index) {
    return builder.CreateConstGEP1_64(word, own, index * warp_size);
  };
  for (const auto& [index, value] : llvm::enumerate(registers))
    builder.CreateStore(value, slot(index));
  const Product product = bits == 64             ? Product::doubles
                          : bits > 8             ? Product::floats
                          : operation.has("and") ? Product::and_counts
                          : operation.has("xor") ? Product::xor_counts
                                                 : Product::integers;
  call_external(
      builder, primitive::multiply, builder.getVoidTy(),
      {builder.getInt32(~0U), scratch, builder.getInt32(uint32_t(product)), builder.getInt32(rows),
       builder.getInt32(columns), builder.getInt32((registers.size() - sums) / (rows + columns))})
      ->setConvergent();

  const bool gives_halves = operation.types[0] == "f16";
  Values results;
  for (size_t index = 0; index < sums; ++index) {
    Value* sum = builder.CreateLoad(gives_halves ? builder.getFloatTy() : word, slot(index));
    if (gives_halves) sum = builder.CreateFPTrunc(sum, builder.getHalfTy());
    results.push_back(gives_halves && index % 2 == 1 ? join(builder, {results.pop_back_val(), sum})
                                                     : sum);
  }
  finish(call, results);
}

}  // namespace

void lower_fragment_accesses(llvm::Module& module) {
  for (llvm::CallInst* call : collect<llvm::CallInst>(module)) {
    const std::optional<Operation> operation = Operation::of(*call);
    if (operation && (operation->has("load") || operation->has("store")))
      access_fragment(call, *operation);
  }
}

void lower_matrix_products(llvm::Module& module) {
  for (llvm::CallInst* call : collect<llvm::CallInst>(module)) {
    if (const std::optional<Operation> operation = Operation::of(*call)) multiply(call, *operation);
  }
}

}  // namespace cuvee::cpu
