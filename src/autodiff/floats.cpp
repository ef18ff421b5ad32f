// Each object has a set of places known to hold a floating type: from its layout if the caller gave
// one, from accesses of that type, and from copies to and from other such places.
#include "autodiff/floats.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Support/KnownBits.h>

#include <numeric>

#include "autodiff/bits.hpp"
#include "autodiff/emit.hpp"

namespace cuvee::autodiff {
namespace {

constexpr std::array all_reals = {Real::dual, Real::single, Real::half, Real::bfloat};
constexpr uint64_t longest_whole_copy = 512;

bool is_integer_access(const llvm::Instruction& instruction) {
  return llvm::isa<llvm::LoadInst, llvm::StoreInst>(instruction) &&
         instruction.getAccessType()->isIntegerTy();
}

/// The scalar type that the source accessed, which the optimiser may have changed; or nothing.
llvm::StringRef declared_type(const llvm::Instruction& access) {
  const llvm::MDNode* tag = access.getMetadata(llvm::LLVMContext::MD_tbaa);
  const auto* type = tag ? llvm::dyn_cast<llvm::MDNode>(tag->getOperand(1)) : nullptr;
  const auto* name = type ? llvm::dyn_cast<llvm::MDString>(type->getOperand(0)) : nullptr;
  return name && name->getString() != "omnipotent char" ? name->getString() : "";
}

Real declared_real(const llvm::Instruction& access) {
  const llvm::StringRef type = declared_type(access);
  return type == "float" ? Real::single : type == "double" ? Real::dual : Real::none;
}

bool is_declared_integer(const llvm::Instruction& access) {
  const llvm::MDNode* tag = access.getMetadata(llvm::LLVMContext::MD_tbaa);
  const bool is_char_field =
      tag && tag->getOperand(0) != tag->getOperand(1) && size_of_access(access) == 1;
  return is_char_field || (!declared_type(access).empty() && declared_real(access) == Real::none);
}

bool is_only_moved(const llvm::Instruction& load) {
  return llvm::all_of(load.users(), llvm::IsaPred<llvm::StoreInst>);
}

}  // namespace

void expand_memory_calls(llvm::Function& kernel) {
  for (llvm::MemIntrinsic* call : collect<llvm::MemIntrinsic>(kernel)) {
    llvm::IRBuilder<> builder(call);
    auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(call);
    const auto move = [&](Value* offset, uint64_t size, llvm::Align alignment) {
      llvm::IntegerType* type = builder.getIntNTy(size * 8);
      Value* value = copy ? builder.CreateAlignedLoad(
                                type, builder.CreatePtrAdd(copy->getRawSource(), offset), alignment)
                          : builder.CreateMul(
                                builder.CreateZExt(call->getArgOperand(1), type),
                                builder.getInt(llvm::APInt::getSplat(size * 8, llvm::APInt(8, 1))));
      builder.CreateAlignedStore(value, builder.CreatePtrAdd(call->getRawDest(), offset),
                                 alignment);
    };
    llvm::Align alignment = call->getDestAlign().valueOrOne();
    if (copy) alignment = std::min(alignment, copy->getSourceAlign().valueOrOne());
    Value* length = builder.CreateZExt(call->getLength(), builder.getInt64Ty());
    const auto* known = llvm::dyn_cast<llvm::ConstantInt>(length);
    if (known && known->getZExtValue() <= longest_whole_copy) {
      if (!known->isZero()) move(builder.getInt64(0), known->getZExtValue(), alignment);
    } else if (llvm::isa<llvm::MemMoveInst>(call)) {
      refuse(*call, "a memmove this long cannot be differentiated; write it as a loop");
    } else {
      // The length shows the size of an element, as in `n * sizeof(float)`.
      const unsigned zeros =
          llvm::computeKnownBits(length, call->getDataLayout()).countMinTrailingZeros();
      const uint64_t unit = uint64_t{1} << std::min(zeros, 3U);
      emit_loop(builder, builder.getInt64(0), length, builder.getInt64(unit),
                [&](Value* offset) { move(offset, unit, std::min(alignment, llvm::Align(unit))); });
    }
    call->eraseFromParent();
  }
}

Floats::Floats(llvm::Function& kernel, const Memory& memory, const Addresses& addresses,
               llvm::ArrayRef<Layout> layouts)
    : kernel_(kernel),
      memory_(memory),
      addresses_(addresses),
      places_(memory.objects().size()),
      given_(memory.none()),
      guessed_(given_) {
  for (const auto& [object, layout] : llvm::enumerate(layouts)) {
    given_[object] = layout.size != 0;
    guessed_[object] = layout.is_guess;
    for (const Layout::Field& field : layout.fields)
      places_[object].insert({layout.size, field.offset, field.real});
  }
  do {
    changed_ = false;
    for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
      const Real real =
          real_of(is_access(instruction) ? instruction.getAccessType() : instruction.getType());
      if (real != Real::none && is_access(instruction)) note(instruction, 0, real);
      if (real != Real::none && llvm::isa<llvm::BitCastInst>(instruction))
        note_sources(instruction.getOperand(0), 0, real);
      const Real declared =
          is_integer_access(instruction) ? declared_real(instruction) : Real::none;
      if (declared != Real::none && size_of(declared) == size_of_access(instruction))
        note(instruction, 0, declared);
      auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction);
      if (store && is_integer_access(*store)) infer_from(*store);
    }
  } while (changed_);
}

Real Floats::real_in(size_t object) const {
  Real real = Real::none;
  for (const Place& place : places_[object]) real = join(real, place.real);
  return real;
}

Floats::Place Floats::place_of(llvm::Instruction& access, uint64_t offset, Real real) const {
  const Addresses::Grid grid = addresses_.grid_of(address_of_access(access));
  // From a pointer of unknown origin, all that is known is that elements follow each other.
  const int64_t stride = memory_.started_by(grid.base) >= 0
                             ? grid.stride
                             : std::gcd<int64_t>(grid.stride, size_of_access(access));
  const int64_t start = grid.offset + int64_t(offset);
  return {stride, stride == 0 ? start : (start % stride + stride) % stride, real};
}

void Floats::note(llvm::Instruction& access, uint64_t offset, Real real) {
  const Objects objects = memory_.accessed_by(access) & ~given_;
  for (const unsigned object : objects.set_bits())
    changed_ |= places_[object].insert(place_of(access, offset, real)).second;
}

void Floats::note_sources(Value* bits, uint64_t offset, Real real) {
  for_each_source(bits, offset * 8, size_of(real) * 8, [&](Value* source, uint64_t place) {
    if (auto* load = llvm::dyn_cast<llvm::LoadInst>(source)) note(*load, place / 8, real);
  });
}

Floats::Found Floats::look_at(llvm::Instruction& access) const {
  const Place here = place_of(access, 0, Real::none);
  const auto size = int64_t(size_of_access(access));
  std::map<int64_t, Real> reals;
  Found found;
  const Objects objects = memory_.accessed_by(access);
  for (const unsigned object : objects.set_bits()) {
    for (const Place& place : places_[object]) {
      const auto bytes = int64_t(size_of(place.real));
      const int64_t period = std::gcd(here.stride, place.stride);
      for (int64_t offset = 1 - bytes; offset < size; ++offset) {
        const int64_t distance = here.offset + offset - place.offset;
        if (period == 0 ? distance != 0 : distance % period != 0) continue;
        if (period != 0 && period < bytes && size >= bytes && offset % bytes != 0)
          continue;  // Values are aligned.
        if (offset < 0 || offset + bytes > size) {
          found.has_fragment = true;
        } else {
          reals[offset] = join(reals[offset], place.real);
        }
      }
    }
  }
  uint64_t end = 0;
  for (const auto& [offset, real] : reals) {
    if (real == Real::mixed || uint64_t(offset) < end) return {.has_fragment = true};
    found.pieces.push_back({uint64_t(offset), real});
    end = offset + size_of(real);
  }
  return found;
}

void Floats::note_copy(const llvm::LoadInst& load, const llvm::StoreInst& store) {
  copies_.emplace(memory_.accessed_by(load).find_first(), memory_.accessed_by(store).find_first());
}

void Floats::infer_from(llvm::StoreInst& store) {
  Value* bits = store.getValueOperand();
  const uint64_t size = bits->getType()->getIntegerBitWidth() / 8;
  for (const Piece& piece : look_at(store).pieces) note_sources(bits, piece.offset, piece.real);
  // Bytes may be the pieces of anything.
  if (size == 1 && !is_declared_integer(store)) {
    for_each_source(bits, 0, 8, [&](Value* source, uint64_t) {
      if (const auto* load = llvm::dyn_cast<llvm::LoadInst>(source)) note_copy(*load, store);
    });
  }
  for (const Real real : all_reals) {
    for (uint64_t offset = 0; offset + size_of(real) <= size; offset += size_of(real)) {
      for_each_source(bits, offset * 8, size_of(real) * 8, [&](Value* source, uint64_t place) {
        if (real_of(source->getType()) == real) note(store, offset, real);
        auto* load = llvm::dyn_cast<llvm::LoadInst>(source);
        if (!load || !is_integer_access(*load)) return;
        note_copy(*load, store);
        for (const Piece& piece : look_at(*load).pieces) {
          if (piece.offset * 8 == place && piece.real == real) note(store, offset, real);
        }
      });
    }
  }
}

void Floats::expose() {
  FloatExtractor extractor;
  std::vector<std::pair<llvm::StoreInst*, Found>> stores;
  std::vector<llvm::BitCastInst*> casts;
  for (llvm::Instruction* instruction : collect(kernel_)) {
    auto* cast = llvm::dyn_cast<llvm::BitCastInst>(instruction);
    if (cast && cast->getType()->isFloatingPointTy()) casts.push_back(cast);
    if (!is_integer_access(*instruction)) continue;
    // Against a guess, C++'s types are believed, unless the value is only being moved.
    const bool only_moves =
        llvm::isa<llvm::StoreInst>(instruction) &&
        llvm::isa<llvm::LoadInst, llvm::BitCastInst, llvm::Constant>(instruction->getOperand(0));
    const bool is_guessed = memory_.accessed_by(*instruction).anyCommon(guessed_);
    const bool is_integer = is_declared_integer(*instruction);
    Found found = is_guessed && is_integer && !only_moves ? Found() : look_at(*instruction);
    auto* store = llvm::dyn_cast<llvm::StoreInst>(instruction);
    if (store && !found.pieces.empty()) {
      stores.emplace_back(store, std::move(found));
    } else if (store) {
      // Whatever the bytes were, they no longer depend on anything.
      if (is_guessed || (found.has_fragment && (!is_integer || only_moves)))
        store->setMetadata(fragment_tag, llvm::MDNode::get(kernel_.getContext(), {}));
    } else if (!found.pieces.empty() ||
               (found.has_fragment && (!is_integer || is_only_moved(*instruction)))) {
      instruction->setMetadata(suspect_tag, llvm::MDNode::get(kernel_.getContext(), {}));
    }
  }
  for (const auto& [store, found] : stores) {
    llvm::IRBuilder<> builder(store);
    Value* bits = store->getValueOperand();
    const auto put = [&](Value* value, uint64_t offset) {
      return builder.CreateAlignedStore(
          value, builder.CreatePtrAdd(store->getPointerOperand(), builder.getInt64(offset)),
          llvm::commonAlignment(store->getAlign(), offset), store->isVolatile());
    };
    uint64_t done = 0;
    const auto put_rest = [&](uint64_t end) {
      for (uint64_t size = 0; done < end; done += size) {
        size = llvm::bit_floor(std::min<uint64_t>(end - done, 8));
        llvm::StoreInst* rest = put(
            builder.CreateTrunc(builder.CreateLShr(bits, done * 8), builder.getIntNTy(size * 8)),
            done);
        rest->setMetadata(found.has_fragment ? fragment_tag : remainder_tag,
                          llvm::MDNode::get(store->getContext(), {}));
      }
    };
    for (const Piece& piece : found.pieces) {
      put_rest(piece.offset);
      put(extractor.extract(bits, piece.offset * 8, type_of(piece.real, store->getContext()),
                            store),
          piece.offset);
      done += size_of(piece.real);
    }
    put_rest(size_of_access(*store));
    store->eraseFromParent();
  }
  // Tracking handles, since one cast may be what another turned out to be.
  std::vector<llvm::WeakTrackingVH> exposed;
  exposed.reserve(casts.size());
  for (llvm::BitCastInst* cast : casts)
    exposed.emplace_back(extractor.extract(cast->getOperand(0), 0, cast->getType(), cast));
  for (const auto& [cast, value] : llvm::zip(casts, exposed)) cast->replaceAllUsesWith(value);
}

}  // namespace cuvee::autodiff
