// Vector loads and stores. In order of preference: one contiguous access; a wider one with a
// shuffle, for a member of an array of small structs; a contiguous one for the lanes that turn out
// to fit it, with the rest done singly; one of those after a look at a stride that is known only at
// run time; a gather or scatter.
#include <llvm/IR/PatternMatch.h>
#include <llvm/Transforms/Utils/LowerAtomic.h>

#include <numeric>

#include "device/cpu/simd/lanes.hpp"
#include "device/cpu/simd/strides.hpp"

namespace cuvee::cpu {
namespace {

constexpr int64_t widest_spacing = 4;
constexpr int64_t cache_line_bytes = 64;
constexpr int64_t prefetch_distance = 384;

bool has_vector_form(const llvm::Type* type) {
  return type->isPointerTy() ||
         (!type->isVectorTy() &&
          llvm::is_contained({8U, 16U, 32U, 64U}, type->getScalarSizeInBits()));
}

/// An address as `base + (common + index) * scale`, with a 32-bit index where possible. That halves
/// the work.
struct IndexedAddress {
  IndexedAddress(Lanes& lanes, Value* original) {
    llvm::IRBuilder<>& builder = lanes.builder;
    Value* offset = builder.getInt64(0);
    llvm::SmallVector<std::pair<Value*, int64_t>> terms;
    Value* pointer = original;
    for (; !lanes.shapes.of(pointer).is_uniform();
         pointer = llvm::cast<llvm::User>(pointer)->getOperand(0)) {
      if (llvm::isa<llvm::AddrSpaceCastInst>(pointer)) continue;
      auto* step = llvm::dyn_cast<llvm::GetElementPtrInst>(pointer);
      if (!step) return;
      llvm::SmallMapVector<Value*, llvm::APInt, 4> indices;
      llvm::APInt constant(64, 0);
      step->collectOffset(step->getDataLayout(), 64, indices, constant);
      offset = builder.CreateAdd(offset, builder.getInt(constant));
      for (const auto& [term, factor] : indices) {
        if (!lanes.shapes.of(term).is_uniform()) {
          terms.emplace_back(term, factor.getSExtValue());
          continue;
        }
        Value* wide = builder.CreateSExt(lanes.base(term), builder.getInt64Ty());
        offset = builder.CreateAdd(offset, builder.CreateMul(wide, builder.getInt(factor)));
      }
    }
    // With no allocation over 2 GiB, 32-bit terms that stay in bounds cannot overflow.
    const auto is_narrow = [](const auto& term) {
      return llvm::isa<llvm::SExtInst, llvm::ZExtInst>(term.first);
    };
    const bool fits = lanes.shapes.small_memory() && llvm::all_of(terms, is_narrow);
    if (!fits && !is_block_private(original)) return;
    scale = 8;
    for (const auto& [term, factor] : terms) scale = std::gcd(scale, factor);
    common = builder.getInt32(0);
    index = llvm::Constant::getNullValue(lanes.widen(builder.getInt32Ty()));
    for (const auto& [term, factor] : terms) add_term(lanes, term, factor / scale);
    base = builder.CreatePtrAdd(lanes.base(pointer), offset);
  }

  /// Keeps uniform addends apart, so that the rows of a stencil share one check of their columns.
  void add_term(Lanes& lanes, Value* term, int64_t factor) {
    using namespace llvm::PatternMatch;
    Value* narrow = nullptr;
    if (match(term, m_ZExtOrSExt(m_Value(narrow))) && narrow->getType()->isIntegerTy(32))
      term = narrow;
    const auto is_uniform = [&](const Value* value) { return lanes.shapes.of(value).is_uniform(); };
    Value* left = nullptr;
    Value* right = nullptr;
    if (match(term, m_AddLike(m_Value(left), m_Value(right))) && term->getType()->isIntegerTy(32) &&
        is_uniform(left) != is_uniform(right)) {
      add_term(lanes, left, factor);
      return add_term(lanes, right, factor);
    }
    llvm::IRBuilder<>& builder = lanes.builder;
    if (!is_uniform(term)) varying_terms.emplace_back(term, factor);
    Value*& sum = is_uniform(term) ? common : index;
    Value* value = builder.CreateSExtOrTrunc(
        is_uniform(term) ? lanes.base(term) : lanes.vector(term), sum->getType());
    sum = builder.CreateAdd(
        builder.CreateMul(value, llvm::ConstantInt::get(sum->getType(), factor, true, true)), sum);
  }

  Value* base = nullptr;  // Null if the address does not have this form.
  Value* common = nullptr;
  Value* index = nullptr;
  int64_t scale = 1;
  llvm::SmallVector<std::pair<Value*, int64_t>>
      varying_terms;  // Of the original code, with factors.
};

class Access {
 public:
  Access(Lanes& lanes, llvm::Instruction& original)
      : lanes_(lanes),
        builder_(lanes.builder),
        original_(original),
        update_(llvm::dyn_cast<llvm::AtomicRMWInst>(&original)),
        address_(original.getOperand(llvm::isa<llvm::StoreInst>(original) ? 1 : 0)),
        shape_(lanes.shapes.of(address_)),
        element_(original.getAccessType()),
        size_(int64_t(original.getDataLayout().getTypeStoreSize(element_))),
        alignment_(update_ ? llvm::Align(size_)
                           : std::min(llvm::getLoadStoreAlignment(&original), llvm::Align(size_))) {
    if (!llvm::isa<llvm::LoadInst>(original))
      stored_ = lanes.vector(original.getOperand(update_ ? 1 : 0));
  }

  bool is_regular() const {
    if (shape_.certainty == Shape::varying || shape_.stride % size_ != 0) return false;
    const bool cheap_gaps = !stored_ || lanes_.processor.has_avx512();
    return std::abs(spacing()) == 1 || (spacing() > 1 && spacing() <= widest_spacing && cheap_gaps);
  }

  /// Returns what was loaded.
  Value* emit() {
    if (shape_.is_uniform()) return store_last_lane();
    if (shape_.has_base() && is_regular()) return emit_regular(lanes_.base(address_), lanes_.mask);
    const IndexedAddress indexed(lanes_, address_);
    if (Value* result = emit_butterfly(indexed)) return result;
    Value* pointers = indexed.base ? element_at(indexed, indexed.index) : lanes_.vector(address_);
    if (shape_.certainty == Shape::likely && (is_regular() || (shape_.stride == 0 && !stored_))) {
      return emit_checked(indexed, pointers);
    }
    const std::optional<Line> line = find_line(lanes_, address_);
    return line ? emit_by_stride(*line, pointers) : emit_scattered(pointers);
  }

 private:
  Value* emit_scattered(Value* pointers) {
    // LLVM would give each lane a branch of its own, which is slow to compile and to predict.
    if (stored_ && !lanes_.processor.has_avx512() && !lanes_.all_active()) {
      lanes_.replicate(original_);
      return stored_;
    }
    if (stored_)
      return tag(builder_.CreateMaskedScatter(stored_, pointers, alignment_, lanes_.mask));
    return tag(builder_.CreateMaskedGather(lanes_.widen(element_), pointers, alignment_,
                                           lanes_.mask, zeros(lanes_.count)));
  }

  /// Strided arrays are mostly dense, reversed or broadcast. Bytes, for which there is no gather
  /// instruction, are often the channels of an image.
  Value* emit_by_stride(const Line& line, Value* pointers) {
    llvm::SmallVector<int64_t> spacings = {1, -1};
    if (!stored_) spacings.push_back(0);
    if (size_ == 1 && lanes_.processor.has_avx512()) spacings.append({3, -3, 4, -4});
    llvm::AllocaInst* result = lanes_.scratch(lanes_.widen(element_));
    const auto keep = [&](Value* loaded) {
      if (!stored_) builder_.CreateStore(loaded, result);
    };
    const std::function<void(size_t)> try_from = [&](size_t index) {
      if (index == spacings.size()) return keep(emit_scattered(pointers));
      shape_.stride = spacings[index] * size_;
      lanes_.emit_if(
          builder_.CreateICmpEQ(line.stride, builder_.getInt64(shape_.stride)),
          [&] {
            keep(shape_.stride == 0 ? lanes_.splat(lanes_.copy(original_, line.base))
                                    : emit_regular(line.base, lanes_.mask));
          },
          [&] { try_from(index + 1); });
    };
    try_from(0);
    return builder_.CreateLoad(result->getAllocatedType(), result);
  }

  int64_t spacing() const { return shape_.stride / size_; }

  llvm::Constant* zeros(unsigned count) const {
    return llvm::Constant::getNullValue(llvm::FixedVectorType::get(element_, count));
  }

  Value* tag(llvm::Instruction* access) const {
    access->setAAMetadata(original_.getAAMetadata());
    return access;
  }

  Value* element_at(const IndexedAddress& indexed, Value* index) {
    index = builder_.CreateAdd(
        index, index->getType()->isVectorTy() ? lanes_.splat(indexed.common) : indexed.common);
    return builder_.CreateGEP(builder_.getIntNTy(indexed.scale * 8), indexed.base,
                              builder_.CreateSExt(index, index->getType()->getWithNewBitWidth(64)));
  }

  Value* store_last_lane() {
    Value* skipped = builder_.CreateBinaryIntrinsic(
        llvm::Intrinsic::ctlz, lanes_.bits_of(lanes_.mask), builder_.getTrue());
    Value* last =
        builder_.CreateSub(llvm::ConstantInt::get(skipped->getType(), lanes_.count - 1), skipped);
    return lanes_.copy(original_,
                       {builder_.CreateExtractElement(stored_, last), lanes_.base(address_)});
  }

  Value* updated(Value* old, Value* operand) {
    return llvm::buildAtomicRMWValue(update_->getOperation(), builder_, old, operand);
  }

  Value* emit_contiguous(Value* start, Value* mask, Value* stored) {
    if (update_ && stored) stored = updated(emit_contiguous(start, mask, nullptr), stored);
    const unsigned count = llvm::cast<llvm::FixedVectorType>(mask->getType())->getNumElements();
    const auto* constant = llvm::dyn_cast<llvm::Constant>(mask);
    if (constant && constant->isAllOnesValue()) {
      if (stored) return tag(builder_.CreateAlignedStore(stored, start, alignment_));
      return tag(builder_.CreateAlignedLoad(zeros(count)->getType(), start, alignment_));
    }
    if (stored && may_rewrite_) {
      // Volatile, or LLVM would make a masked store of these again.
      Value* old = builder_.CreateAlignedLoad(stored->getType(), start, alignment_, true);
      return tag(
          builder_.CreateAlignedStore(builder_.CreateSelect(mask, stored, old), start, alignment_));
    }
    if (stored) return tag(builder_.CreateMaskedStore(stored, start, alignment_, mask));
    // Unless it is frozen, LLVM 22 moves a masked load down to a blend of it, past any store.
    return builder_.CreateFreeze(tag(
        builder_.CreateMaskedLoad(zeros(count)->getType(), start, alignment_, mask, zeros(count))));
  }

  /// A masked access that misses the cache is slow even with every lane set, so test for that.
  Value* emit_regular(Value* start, Value* mask) {
    if (!is_block_private(address_)) prefetch_beyond(start);
    if (llvm::isa<llvm::Constant>(mask) ||
        ((lanes_.processor.has_avx512() || may_rewrite_) && is_block_private(address_))) {
      return emit_under(start, mask);
    }
    llvm::AllocaInst* result = lanes_.scratch(lanes_.widen(element_));
    const auto emit = [&](Value* lanes) {
      Value* loaded = emit_under(start, lanes);
      if (!stored_) builder_.CreateStore(loaded, result);
    };
    lanes_.emit_if(
        lanes_.all(mask), [&] { emit(llvm::Constant::getAllOnesValue(mask->getType())); },
        [&] { emit(mask); });
    return builder_.CreateLoad(result->getAllocatedType(), result);
  }

  /// The next groups and blocks usually go on from here, though too much later, and with too many
  /// other rows in between, for the processor to notice by itself.
  void prefetch_beyond(Value* start) {
    for (int64_t offset = 0; offset < spacing() * size_ * lanes_.count;
         offset += cache_line_bytes) {
      Value* ahead = builder_.CreatePtrAdd(start, builder_.getInt64(prefetch_distance + offset));
      builder_.CreateIntrinsic(
          llvm::Intrinsic::prefetch, {start->getType()},
          {ahead, builder_.getInt32(0), builder_.getInt32(3), builder_.getInt32(1)});
    }
  }

  /// Butterflies and swizzles: `i ^ k` stays within one aligned run, and undoes itself.
  Value* emit_butterfly(const IndexedAddress& indexed) {
    using namespace llvm::PatternMatch;
    Value* counter = nullptr;
    Value* flip = nullptr;
    if (indexed.varying_terms.size() != 1 || indexed.varying_terms[0].second != 1 || size_ != 4 ||
        indexed.scale != size_ ||
        !match(indexed.varying_terms[0].first, m_Xor(m_Value(counter), m_Value(flip)))) {
      return nullptr;
    }
    if (lanes_.shapes.of(counter).is_uniform()) std::swap(counter, flip);
    if (!lanes_.shapes.counts_aligned(lanes_.shapes.of(counter)) ||
        !lanes_.shapes.of(flip).is_uniform())
      return nullptr;
    Value* flipped = builder_.CreateTrunc(
        builder_.CreateXor(lanes_.base(counter), lanes_.base(flip)), builder_.getInt32Ty());
    Value* start = element_at(indexed, builder_.CreateAnd(flipped, ~(lanes_.count - 1)));
    Value* order = builder_.CreateXor(lanes_.ramp(builder_.getInt32Ty()), lanes_.splat(flipped));
    const auto reorder = [&](Value* vector) {
      Value* words = builder_.CreateBitCast(vector, order->getType());
      return builder_.CreateBitCast(lanes_.permute(words, order), vector->getType());
    };
    Value* mask =
        lanes_.all_active()
            ? lanes_.mask
            : builder_.CreateIsNeg(reorder(builder_.CreateSExt(lanes_.mask, order->getType())));
    if (stored_) return emit_contiguous(start, mask, reorder(stored_));
    return reorder(emit_contiguous(start, mask, nullptr));
  }

  Value* emit_under(Value* start, Value* mask) {
    const unsigned count = lanes_.count;
    if (spacing() == 1) return emit_contiguous(start, mask, stored_);
    // Which lane each element of memory belongs to, with `count` for a gap, and the reverse.
    llvm::SmallVector<int> owners(count * std::abs(spacing()), int(count));
    llvm::SmallVector<int> places(count);
    for (unsigned lane = 0; lane < count; ++lane) {
      places[lane] = int((spacing() < 0 ? count - 1 - lane : lane) * std::abs(spacing()));
      owners[places[lane]] = int(lane);
    }
    if (spacing() < 0)
      start = builder_.CreatePtrAdd(start, builder_.getInt64(shape_.stride * (count - 1)));
    const auto spread = [&](Value* vector) {
      return builder_.CreateShuffleVector(vector, llvm::Constant::getNullValue(vector->getType()),
                                          owners);
    };
    Value* wide = emit_contiguous(start, spread(mask), stored_ ? spread(stored_) : nullptr);
    return stored_ ? wide : builder_.CreateShuffleVector(wide, places);
  }

  /// Takes its cue from the middle lane, since the edges are where indices are clamped or wrap.
  Value* emit_checked(const IndexedAddress& indexed, Value* pointers) {
    may_rewrite_ = false;  // No lane need be near the address that is tried.
    const bool narrow = indexed.base && shape_.stride % indexed.scale == 0;
    Value* numbers = builder_.CreateFreeze(
        narrow ? indexed.index
               : builder_.CreatePtrToInt(pointers, lanes_.widen(builder_.getInt64Ty())));
    const int64_t stride = narrow ? shape_.stride / indexed.scale : shape_.stride;
    Value* firsts =
        builder_.CreateSub(numbers, lanes_.ramp(numbers->getType()->getScalarType(), stride));
    Value* first = builder_.CreateExtractElement(firsts, lanes_.count / 2);
    Value* fits = builder_.CreateICmpEQ(firsts, lanes_.splat(first));
    const auto to_pointer = [&](Value* number) {
      return narrow ? element_at(indexed, number)
                    : builder_.CreateIntToPtr(number, address_->getType());
    };

    llvm::AllocaInst* result = lanes_.scratch(lanes_.widen(element_));
    Value* fitting = builder_.CreateAnd(lanes_.mask, fits);
    if (shape_.stride != 0) {
      Value* loaded = emit_regular(to_pointer(first), fitting);
      if (!stored_) builder_.CreateStore(loaded, result);
    } else {
      builder_.CreateStore(zeros(lanes_.count), result);
      lanes_.emit_if(lanes_.any(fitting), [&] {
        builder_.CreateStore(lanes_.splat(lanes_.copy(original_, to_pointer(first))), result);
      });
    }
    Value* rest = builder_.CreateAnd(lanes_.mask, builder_.CreateNot(fits));
    lanes_.emit_if(lanes_.any(rest), [&] {
      llvm::AllocaInst* spilled = lanes_.spill(numbers);
      llvm::AllocaInst* values = stored_ ? lanes_.spill(stored_) : nullptr;
      lanes_.for_each_lane(rest, [&](Value* lane) {
        Value* pointer = to_pointer(lanes_.load_lane(spilled, first->getType(), lane));
        if (update_) {
          builder_.CreateStore(updated(builder_.CreateLoad(element_, pointer),
                                       lanes_.load_lane(values, element_, lane)),
                               pointer);
        } else if (values) {
          lanes_.copy(original_, {lanes_.load_lane(values, element_, lane), pointer});
        } else {
          insert_lane(result, lanes_.copy(original_, pointer), lane);
        }
      });
    });
    return builder_.CreateLoad(result->getAllocatedType(), result);
  }

  /// By a blend, which keeps the vector in registers.
  void insert_lane(llvm::AllocaInst* variable, Value* scalar, Value* lane) {
    Value* bit = builder_.CreateTrunc(builder_.CreateShl(builder_.getInt64(1), lane),
                                      builder_.getIntNTy(lanes_.count));
    Value* before = builder_.CreateLoad(variable->getAllocatedType(), variable);
    builder_.CreateStore(lanes_.blend(builder_.CreateBitCast(bit, lanes_.mask->getType()),
                                      lanes_.splat(scalar), before),
                         variable);
  }

  Lanes& lanes_;
  llvm::IRBuilder<>& builder_;
  llvm::Instruction& original_;
  llvm::AtomicRMWInst* update_;
  Value* address_;
  Shape shape_;
  llvm::Type* element_;
  int64_t size_;
  llvm::Align alignment_;
  Value* stored_ = nullptr;
  /// Masked stores are slow before AVX-512. Shared memory has one thread and margins, so there a
  /// store can put back what the other lanes' places held.
  bool may_rewrite_ = !lanes_.processor.has_avx512() && is_block_private(address_);
};

}  // namespace

void widen_load(Lanes& lanes, llvm::LoadInst& load) {
  if (load.isAtomic() || !has_vector_form(load.getType())) return lanes.replicate(load);
  lanes.set_vector(&load, Access(lanes, load).emit());
}

bool widen_private_update(Lanes& lanes, llvm::AtomicRMWInst& update) {
  Access access(lanes, update);
  return has_vector_form(update.getType()) && access.is_regular() && access.emit();
}

void widen_store(Lanes& lanes, llvm::StoreInst& store) {
  if (store.isAtomic() || !has_vector_form(store.getValueOperand()->getType()))
    return lanes.replicate(store);
  Access(lanes, store).emit();
}

}  // namespace cuvee::cpu
