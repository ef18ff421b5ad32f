// Two accesses collide if the difference of their sums can be near zero. With the terms in order of
// size, that leaves only a few values to try for each.
#include "autodiff/addresses.hpp"

#include <llvm/IR/PatternMatch.h>

#include <numeric>

#include "support/ir.hpp"

namespace cuvee::autodiff {
namespace {

using llvm::Value;
using namespace llvm::PatternMatch;
using Wide = __int128;

constexpr int deepest_expansion = 24;
constexpr int64_t unbounded = INT32_MAX;
constexpr int64_t largest_factor = int64_t{1} << 44;

struct Digit {
  int64_t factor;
  int64_t reach;
  bool counts;  // Whether a difference in it makes a collision one of the kind being asked about.
};

/// Searches for differences of the digits that bring `rest` within (-below, above).
bool can_cancel(llvm::ArrayRef<Digit> digits, Wide rest, std::pair<int64_t, int64_t> room,
                bool counted, int& effort) {
  if (digits.empty()) return counted && rest > -room.first && rest < room.second;
  Wide slack = std::max(room.first, room.second) - 1;
  for (const Digit& digit : digits.drop_front()) slack += Wide{digit.factor} * digit.reach;
  const Digit& top = digits.front();
  const Wide first = std::max<Wide>(-top.reach, (-rest - slack) / top.factor - 1);
  const Wide last = std::min<Wide>(top.reach, (-rest + slack) / top.factor + 1);
  for (Wide difference = first; difference <= last; ++difference) {
    const Wide left = rest + difference * top.factor;
    if (left > slack || left < -slack) continue;
    --effort;
    if (effort < 0 || can_cancel(digits.drop_front(), left, room,
                                 counted || (top.counts && difference != 0), effort)) {
      return true;
    }
  }
  return false;
}

/// Whether a value is the same for all threads and at all times.
bool is_launch_constant(const Value* value, int depth = 0) {
  const auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
  if (!instruction) return true;
  if (callee_name(*value).contains("sreg.n")) return true;
  const auto* argument = llvm::isa<llvm::LoadInst>(value)
                             ? llvm::dyn_cast<llvm::Argument>(
                                   instruction->getOperand(0)->stripInBoundsConstantOffsets())
                             : nullptr;
  if (argument) return argument->hasByValAttr();
  return depth < 8 && llvm::isa<llvm::BinaryOperator, llvm::CastInst>(value) &&
         llvm::all_of(
             instruction->operand_values(),
             [&](const Value* operand) { return is_launch_constant(operand, depth + 1); });
}

void note_condition(Value* condition, bool holds, llvm::DenseMap<const Value*, int64_t>& bounds) {
  Value* left = nullptr;
  Value* right = nullptr;
  if (holds ? match(condition, m_LogicalAnd(m_Value(left), m_Value(right)))
            : match(condition, m_LogicalOr(m_Value(left), m_Value(right)))) {
    note_condition(left, holds, bounds);
    return note_condition(right, holds, bounds);
  }
  llvm::CmpPredicate written;
  const llvm::APInt* limit = nullptr;
  if (!match(condition, m_ICmp(written, m_Value(left), m_APInt(limit))) || !limit->isIntN(31))
    return;
  const auto predicate =
      holds ? llvm::CmpInst::Predicate(written) : llvm::CmpInst::getInversePredicate(written);
  const int64_t value = limit->getSExtValue();
  if (llvm::ICmpInst::isLT(predicate) && value > 0) bounds[left] = value - 1;
  if (llvm::ICmpInst::isLE(predicate) || (predicate == llvm::CmpInst::ICMP_EQ && value == 0))
    bounds[left] = value;
}

}  // namespace

int axis_of(const Value* value) {
  llvm::StringRef name = callee_name(*value);
  if (!name.consume_front("llvm.nvvm.read.ptx.sreg.")) return -1;
  if (name.starts_with("tid.")) return name.back() - 'x';
  return name.starts_with("ctaid.") ? 3 + name.back() - 'x' : -1;
}

Value* address_of_access(const llvm::Instruction& access) {
  return access.getOperand(llvm::isa<llvm::StoreInst>(access) ? 1 : 0);
}

uint64_t size_of_access(const llvm::Instruction& access) {
  return access.getDataLayout().getTypeStoreSize(access.getAccessType());
}

std::optional<Induction> find_induction(const llvm::PHINode& phi, const llvm::Loop& loop) {
  if (phi.getParent() != loop.getHeader() || phi.getNumIncomingValues() != 2) return std::nullopt;
  Value* start = phi.getIncomingValueForBlock(loop.getLoopPreheader());
  Value* next = phi.getIncomingValueForBlock(loop.getLoopLatch());
  Value* step = nullptr;
  int64_t scale = 1;
  auto* address = llvm::dyn_cast<llvm::GetElementPtrInst>(next);
  if (address && address->getPointerOperand() == &phi && address->getNumIndices() == 1) {
    step = address->getOperand(1);
    scale = int64_t(phi.getDataLayout().getTypeAllocSize(address->getSourceElementType()));
  } else if (match(next, m_Sub(m_Specific(&phi), m_Value(step)))) {
    scale = -1;
  } else if (!match(next, m_c_Add(m_Specific(&phi), m_Value(step)))) {
    return std::nullopt;
  }
  if (!loop.isLoopInvariant(step)) return std::nullopt;
  return Induction{start, step, scale};
}

Addresses::Addresses(llvm::Function& function, LaunchSizes sizes)
    : sizes_(sizes), layout_(function.getDataLayout()), dominators_(function), loops_(dominators_) {
  const llvm::TargetLibraryInfoImpl no_library(function.getParent()->getTargetTriple());
  llvm::TargetLibraryInfo library(no_library);
  llvm::AssumptionCache assumptions(function);
  llvm::ScalarEvolution evolution(function, library, assumptions, dominators_, loops_);
  for (const llvm::Loop* loop : loops_.getLoopsInPreorder()) {
    const uint64_t most = evolution.getSmallConstantMaxTripCount(loop);
    // A bound that comes only from the counter's type says nothing.
    most_iterations_[loop->getHeader()] = most < (1 << 20) ? most : 0;
  }
}

uint64_t Addresses::most_iterations(const llvm::BasicBlock* header) const {
  return most_iterations_.lookup(header);
}

Addresses::Bounds Addresses::bounds_at(const llvm::BasicBlock* block) const {
  Bounds bounds;
  for (const auto* node = dominators_.getNode(block); node && node->getIDom();
       node = node->getIDom()) {
    const llvm::BasicBlock* before = node->getBlock()->getSinglePredecessor();
    const auto* branch =
        before ? llvm::dyn_cast<llvm::BranchInst>(before->getTerminator()) : nullptr;
    if (branch && branch->isConditional()) {
      note_condition(branch->getCondition(), branch->getSuccessor(0) == node->getBlock(), bounds);
    }
  }
  return bounds;
}

/// A global index such as `blockIdx.x * 32 + threadIdx.x`, tested against a limit, is one digit.
bool Addresses::add_bounded(Sum& sum, Value* value, int64_t factor, int64_t greatest) const {
  const Sum inner = expand(value, Bounds());
  auto terms = llvm::to_vector(llvm::make_second_range(inner.terms));
  std::ranges::sort(terms, {}, &Term::factor);
  Wide covered = 0;
  unsigned axes = 0;
  for (const Term& term : terms) {
    if (term.axes == 0 || term.factor <= covered) return false;
    covered += Wide{term.factor} * term.reach;
    axes |= term.axes;
  }
  if (inner.constant != 0 || axes == 0) return false;
  Term& term = sum.terms[value];
  term = {term.factor + factor, int64_t(std::min<Wide>(greatest, covered)), axes};
  return true;
}

void Addresses::add(Sum& sum, Value* value, int64_t factor, const Bounds& bounds, int depth) const {
  const auto recurse = [&](Value* part, Wide scale) {
    const Wide product = factor * scale;
    if (product > largest_factor || product < -largest_factor)
      return sum.terms[value].factor += factor, void();
    add(sum, part, int64_t(product), bounds, depth + 1);
  };
  const auto add_term = [&](const Value* key, Wide scale, int64_t reach, unsigned axes) {
    Term& term = sum.terms[key];
    term = {int64_t(term.factor + factor * scale), reach, axes};
  };
  const llvm::APInt* number = nullptr;
  if (match(value, m_APInt(number)) && number->isSignedIntN(40))
    return sum.constant += factor * number->getSExtValue(), void();
  if (bounds.contains(value) && add_bounded(sum, value, factor, bounds.lookup(value))) return;
  if (const int axis = axis_of(value); axis >= 0) {
    if (!registers_[axis]) registers_[axis] = value;
    return add_term(registers_[axis], 1, sizes_[axis] ? int64_t{sizes_[axis]} - 1 : unbounded,
                    1U << axis);
  }
  Value* left = nullptr;
  Value* right = nullptr;
  const bool is_pointer = value->getType()->isPointerTy();
  if (depth < deepest_expansion && (is_pointer || value->getType()->getScalarSizeInBits() >= 32)) {
    if (const auto* address = llvm::dyn_cast<llvm::GEPOperator>(value)) {
      llvm::SmallMapVector<Value*, llvm::APInt, 4> indices;
      llvm::APInt constant(64, 0);
      address->collectOffset(layout_, 64, indices, constant);
      sum.constant += constant.getSExtValue();
      for (const auto& [index, scale] : indices) recurse(index, scale.getSExtValue());
      return recurse(address->getOperand(0), 1);
    }
    if (auto* cast = llvm::dyn_cast<llvm::AddrSpaceCastOperator>(value))
      return recurse(cast->getOperand(0), 1);
    if (match(value, m_ZExtOrSExt(m_Value(left)))) return recurse(left, 1);
    if (match(value, m_AddLike(m_Value(left), m_Value(right))))
      return recurse(left, 1), recurse(right, 1);
    if (match(value, m_Sub(m_Value(left), m_Value(right))))
      return recurse(left, 1), recurse(right, -1);
    if (match(value, m_Not(m_Value(left)))) return sum.constant -= factor, recurse(left, -1);
    if (match(value, m_Mul(m_Value(left), m_APInt(number))) && number->isSignedIntN(40)) {
      return recurse(left, number->getSExtValue());
    }
    if (match(value, m_Shl(m_Value(left), m_APInt(number))) && number->ult(31)) {
      return recurse(left, int64_t{1} << number->getZExtValue());
    }
    const auto* phi = llvm::dyn_cast<llvm::PHINode>(value);
    const llvm::Loop* loop = phi ? loops_.getLoopFor(phi->getParent()) : nullptr;
    const std::optional<Induction> induction = loop ? find_induction(*phi, *loop) : std::nullopt;
    if (induction && match(induction->step, m_APInt(number)) && number->isSignedIntN(32)) {
      const auto most = int64_t(most_iterations(loop->getHeader()));
      add_term(loop->getHeader(), Wide{number->getSExtValue()} * induction->scale,
               most ? most - 1 : unbounded, 0);
      return recurse(induction->start, 1);
    }
  }
  if (is_pointer) {
    sum.base = value;
  } else {
    sum.terms[value].factor += factor;
  }
}

Addresses::Sum Addresses::expand(Value* value, const Bounds& bounds) const {
  Sum sum;
  add(sum, value, 1, bounds, 0);
  sum.terms.remove_if([](const auto& term) { return term.second.factor == 0; });
  return sum;
}

Addresses::Grid Addresses::grid_of(Value* address) const {
  const Sum sum = expand(address, Bounds());
  int64_t stride = 0;
  for (const auto& [value, term] : sum.terms) stride = std::gcd(stride, term.factor);
  return {sum.base, sum.constant, stride};
}

std::optional<int64_t> Addresses::distance(Value* first, Value* second) const {
  Sum sum = expand(second, Bounds());
  const Value* base = sum.base;
  add(sum, first, -1, Bounds(), 0);
  const auto cancels = [](const auto& term) { return term.second.factor == 0; };
  if (sum.base != base || !llvm::all_of(sum.terms, cancels)) return std::nullopt;
  return sum.constant;
}

bool Addresses::counts_lanes(Value* value) const {
  const Sum sum = expand(value, Bounds());
  return sum.constant % 32 == 0 &&
         llvm::all_of(llvm::make_second_range(sum.terms), [](const Term& term) {
           return term.reach >= 0 && (term.axes == 1 ? term.factor == 1 : term.factor % 32 == 0);
         });
}

bool Addresses::collide(llvm::Instruction& first, llvm::Instruction& second, Between between,
                        bool one_block, bool use_bounds) const {
  const std::array accesses = {&first, &second};
  std::array<Sum, 2> sums;
  std::array<unsigned, 2> pinned{};  // Axes in which only thread 0 gets here.
  for (size_t side = 0; side < 2; ++side) {
    const Bounds bounds = use_bounds ? bounds_at(accesses[side]->getParent()) : Bounds();
    sums[side] = expand(address_of_access(*accesses[side]), bounds);
    for (const auto& [value, greatest] : bounds) {
      Sum only;
      if (greatest == 0 && add_bounded(only, const_cast<Value*>(value), 1, 0))
        pinned[side] |= only.terms.front().second.axes;
    }
  }
  if (sums[0].base != sums[1].base || !is_launch_constant(sums[0].base)) return true;

  unsigned covered = (pinned[0] & pinned[1]) | (one_block ? 0b111000 : 0);
  for (size_t axis = 0; axis < sizes_.size(); ++axis)
    covered |= unsigned{sizes_[axis] == 1} << axis;
  llvm::SmallVector<Digit> digits;
  std::map<int64_t, int64_t> counters;  // Two loops that step alike make one digit.
  size_t counted_loops = 0;
  for (size_t side = 0; side < 2; ++side) {
    for (const auto& [value, term] : sums[side].terms) {
      const Term other = sums[1 - side].terms.lookup(value);
      if (term.reach >= 0 && term.axes == 0) {
        const auto twins = llvm::count_if(sums[side].terms, [&](const auto& entry) {
          return entry.second.factor == term.factor;
        });
        if (twins > 1) return true;
        counters[term.factor] = std::max(counters[term.factor], term.reach);
        counted_loops += side == 0;
      } else if (other.factor != term.factor || (term.reach < 0 && !is_launch_constant(value))) {
        return true;
      } else if (side == 0 && term.reach >= 0 && !(one_block && (term.axes & 0b111) == 0)) {
        digits.push_back({std::abs(term.factor), std::max(term.reach, other.reach), true});
        covered |= term.axes;
      }
    }
  }
  for (const auto& [factor, reach] : counters)
    digits.push_back({std::abs(factor), reach, between != Between::other_threads});
  std::ranges::sort(digits, std::greater(), &Digit::factor);
  // Threads or iterations that the address does not tell apart meet wherever the two overlap.
  const bool repeats =
      covered != 0b111111 ||
      (between == Between::other_times && counted_loops != loops_.getLoopDepth(first.getParent()));
  int effort = 256;
  return can_cancel(digits, Wide{sums[0].constant} - sums[1].constant,
                    {size_of_access(first), size_of_access(second)},
                    repeats || between == Between::any, effort);
}

bool Addresses::may_collide(llvm::Instruction& first, llvm::Instruction& second, Between between,
                            bool one_block) const {
  return collide(first, second, between, one_block, false) &&
         collide(first, second, between, one_block, true);
}

}  // namespace cuvee::autodiff
