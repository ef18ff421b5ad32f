#include "autodiff/bits.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Support/KnownBits.h>

#include <set>

#include "autodiff/emit.hpp"
#include "autodiff/shuffles.hpp"

namespace cuvee::autodiff {
namespace {

using namespace llvm::PatternMatch;

uint64_t width_of(const Value* value) { return value->getType()->getPrimitiveSizeInBits(); }

bool is_zero_in(Value* value, uint64_t offset, uint64_t width, const llvm::DataLayout& layout) {
  return llvm::computeKnownBits(value, layout).Zero.extractBits(width, offset).isAllOnes();
}

/// One step back through an operation that only moves the bits; null if there is none.
std::pair<Value*, uint64_t> step_back(Value* value, uint64_t offset, uint64_t width) {
  auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
  if (!instruction || !value->getType()->isIntegerTy()) return {};
  const llvm::DataLayout& layout = instruction->getDataLayout();
  Value* left = nullptr;
  Value* right = nullptr;
  uint64_t count = 0;
  const llvm::APInt* mask = nullptr;
  if (llvm::isa<llvm::TruncInst, llvm::ZExtInst, llvm::SExtInst, llvm::BitCastInst,
                llvm::FreezeInst>(value)) {
    return {instruction->getOperand(0), offset};
  }
  if (match(value, m_Shr(m_Value(left), m_ConstantInt(count)))) return {left, offset + count};
  if (match(value, m_Shl(m_Value(left), m_ConstantInt(count))) && offset >= count)
    return {left, offset - count};
  if (match(value, m_And(m_Value(left), m_APInt(mask))) &&
      mask->extractBits(width, offset).isAllOnes())
    return {left, offset};
  if (match(value, m_Or(m_Value(left), m_Value(right)))) {
    if (is_zero_in(right, offset, width, layout)) return {left, offset};
    if (is_zero_in(left, offset, width, layout)) return {right, offset};
  }
  if (match(value, m_FShl(m_Value(left), m_Value(right), m_ConstantInt(count)))) {
    return offset >= count ? std::pair(left, offset - count)
                           : std::pair(right, offset + width_of(value) - count);
  }
  return {};
}

std::pair<Value*, uint64_t> trace(Value* value, uint64_t offset, uint64_t width) {
  for (;;) {
    const auto [earlier, place] = step_back(value, offset, width);
    if (!earlier || place + width > width_of(earlier)) return {value, offset};
    std::tie(value, offset) = std::pair(earlier, place);
  }
}

/// The operands that a value is one of, here or in another lane.
llvm::SmallVector<Value*, 2> alternatives(Value* value) {
  if (!value->getType()->isIntegerTy()) return {};
  if (auto* phi = llvm::dyn_cast<llvm::PHINode>(value))
    return llvm::to_vector_of<Value*, 2>(phi->incoming_values());
  if (auto* select = llvm::dyn_cast<llvm::SelectInst>(value))
    return {select->getTrueValue(), select->getFalseValue()};
  if (is_shuffle(*value)) return {llvm::cast<llvm::CallInst>(value)->getArgOperand(1)};
  return {};
}

llvm::SmallVector<Value*> controls_of(const llvm::CallInst& shuffle) {
  return {shuffle.getArgOperand(0), shuffle.getArgOperand(2), shuffle.getArgOperand(3)};
}

/// Whether two words are chosen, or shuffled, in the same way.
bool are_alike(llvm::Instruction& first, llvm::Instruction& second) {
  if (first.getParent() != second.getParent() || first.getOpcode() != second.getOpcode() ||
      !first.getType()->isIntegerTy(32) || !second.getType()->isIntegerTy(32))
    return false;
  if (llvm::isa<llvm::SelectInst>(first)) return first.getOperand(0) == second.getOperand(0);
  if (!is_shuffle(first)) return llvm::isa<llvm::PHINode>(first);
  return callee_name(first) == callee_name(second) &&
         controls_of(llvm::cast<llvm::CallInst>(first)) ==
             controls_of(llvm::cast<llvm::CallInst>(second));
}

void fill_like(llvm::PHINode& twin, llvm::PHINode& model,
               llvm::function_ref<Value*(Value*, llvm::BasicBlock*)> convert) {
  for (const auto& [value, block] : llvm::zip(model.incoming_values(), model.blocks())) {
    const int repeated = twin.getBasicBlockIndex(block);
    twin.addIncoming(repeated >= 0 ? twin.getIncomingValue(repeated) : convert(value, block),
                     block);
  }
}

}  // namespace

void for_each_source(Value* bits, uint64_t offset, uint64_t width,
                     const std::function<void(Value*, uint64_t)>& visit) {
  std::set<std::pair<Value*, uint64_t>> seen;
  for (std::vector work = {std::pair(bits, offset)}; !work.empty();) {
    const auto [value, place] = trace(work.back().first, work.back().second, width);
    work.pop_back();
    if (!seen.emplace(value, place).second) continue;
    const auto earlier = alternatives(value);
    if (earlier.empty()) visit(value, place);
    for (Value* alternative : earlier) work.emplace_back(alternative, place);
  }
}

Value* FloatExtractor::extract(Value* bits, uint64_t offset, llvm::Type* type,
                               llvm::Instruction* user) {
  const uint64_t width = type->getPrimitiveSizeInBits();
  std::tie(bits, offset) = trace(bits, offset, width);
  if (bits->getType() == type) return bits;
  if (const auto known = built_.find({bits, offset, type}); known != built_.end())
    return known->second;
  if (Value* twin = build(bits, offset, type, user)) return twin;
  llvm::IRBuilder<> builder(user);
  Value* whole = builder.CreateBitCast(bits, builder.getIntNTy(width_of(bits)));
  if (offset != 0) whole = builder.CreateLShr(whole, offset);
  return builder.CreateBitCast(builder.CreateTrunc(whole, builder.getIntNTy(width)), type);
}

/// NVIDIA's headers shuffle a double as two words.
Value* FloatExtractor::join_shuffled_halves(Value* low, uint64_t low_offset, Value* high,
                                            uint64_t high_offset, llvm::Type* type,
                                            llvm::Instruction* user) {
  std::tie(low, low_offset) = trace(low, low_offset, 32);
  std::tie(high, high_offset) = trace(high, high_offset, 32);
  if (low == high && high_offset == low_offset + 32) {
    return low->getType()->isIntegerTy() &&
                   (is_shuffle(*low) || llvm::isa<llvm::BinaryOperator>(low))
               ? nullptr
               : extract(low, low_offset, type, user);
  }
  auto* first = llvm::dyn_cast<llvm::Instruction>(low);
  auto* second = llvm::dyn_cast<llvm::Instruction>(high);
  if (!first || !second || !are_alike(*first, *second)) return nullptr;
  if (Value* known = joined_.lookup({low, high})) return known;
  const auto join = [&](Value* lower, Value* upper, llvm::Instruction* place) {
    if (Value* whole = join_shuffled_halves(lower, 0, upper, 0, type, place)) return whole;
    llvm::IRBuilder<> builder(place);
    return join_words(builder, type, {lower, upper});
  };
  llvm::Instruction* later = first->comesBefore(second) ? second : first;
  llvm::IRBuilder<> builder(later);
  if (auto* phi = llvm::dyn_cast<llvm::PHINode>(first)) {
    llvm::PHINode* twin = builder.CreatePHI(type, phi->getNumIncomingValues());
    joined_[{low, high}] = twin;
    fill_like(*twin, *phi, [&](Value* value, llvm::BasicBlock* block) {
      return join(value, llvm::cast<llvm::PHINode>(second)->getIncomingValueForBlock(block),
                  block->getTerminator());
    });
    return twin;
  }
  const auto operand = [&](unsigned index) {
    return join(first->getOperand(index), second->getOperand(index), later);
  };
  auto* call = llvm::dyn_cast<llvm::CallInst>(first);
  Value* twin = call ? shuffle_like(builder, *call, controls_of(*call), operand(1))
                     : builder.CreateSelect(first->getOperand(0), operand(1), operand(2));
  return joined_[{low, high}] = twin;
}

Value* FloatExtractor::build(Value* bits, uint64_t offset, llvm::Type* type,
                             llvm::Instruction* user) {
  auto* source = llvm::dyn_cast<llvm::Instruction>(bits);
  if (!source || offset % 8 != 0) return nullptr;
  llvm::IRBuilder<> builder(source);
  const auto remember = [&](Value* twin) { return built_[{bits, offset, type}] = twin; };
  const auto operand = [&](unsigned index) {
    return extract(source->getOperand(index), offset, type, source);
  };
  if (auto* load = llvm::dyn_cast<llvm::LoadInst>(source); load && !load->isAtomic()) {
    return remember(builder.CreateAlignedLoad(
        type, builder.CreatePtrAdd(load->getPointerOperand(), builder.getInt64(offset / 8)),
        llvm::commonAlignment(load->getAlign(), offset / 8), load->isVolatile()));
  }
  if (!bits->getType()->isIntegerTy()) return nullptr;
  if (auto* phi = llvm::dyn_cast<llvm::PHINode>(source)) {
    auto* twin =
        llvm::cast<llvm::PHINode>(remember(builder.CreatePHI(type, phi->getNumIncomingValues())));
    fill_like(*twin, *phi, [&](Value* value, llvm::BasicBlock* block) {
      return extract(value, offset, type, block->getTerminator());
    });
    return twin;
  }
  if (llvm::isa<llvm::SelectInst>(source))
    return remember(builder.CreateSelect(source->getOperand(0), operand(1), operand(2)));
  if (is_shuffle(*source)) {
    const auto& call = llvm::cast<llvm::CallInst>(*source);
    return remember(shuffle_like(builder, call, controls_of(call), operand(1)));
  }
  const uint64_t width = type->getPrimitiveSizeInBits();
  const llvm::APInt* mask = nullptr;
  if (match(source, m_Xor(m_Value(), m_APInt(mask))) &&
      mask->extractBits(width, offset).isSignMask()) {
    return remember(builder.CreateFNeg(operand(0)));
  }
  if (match(source, m_And(m_Value(), m_APInt(mask))) &&
      mask->extractBits(width, offset).isMaxSignedValue()) {
    return remember(builder.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, operand(0)));
  }
  // A bfloat16 is the upper half of a float.
  if (type->isFloatTy() && is_zero_in(bits, offset, 16, source->getDataLayout())) {
    Value* upper = extract(bits, offset + 16, builder.getBFloatTy(), user);
    return llvm::IRBuilder<>(user).CreateFPExt(upper, type);
  }
  return type->isDoubleTy() && llvm::isa<llvm::BinaryOperator>(source)
             ? join_shuffled_halves(bits, offset, bits, offset + 32, type, user)
             : nullptr;
}

}  // namespace cuvee::autodiff
