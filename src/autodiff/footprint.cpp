// Arithmetic on ranges, narrowed by the tests that lead to each access. A pointer's range is of its
// distance from the start of its object.
#include "autodiff/footprint.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>

#include "kernel/signature.hpp"
#include "support/ir.hpp"

namespace cuvee::autodiff {
namespace {

using llvm::Value;
using Range = llvm::ConstantRange;
using namespace llvm::PatternMatch;

constexpr int most_steps = 2000;

struct Known {
  const LaunchSizes& sizes;
  const std::vector<std::string>& arguments;
  const Memory& memory;
  const llvm::DominatorTree& dominators;
  int steps_left = most_steps;
};

/// The ranges of values at one place in the kernel.
class Ranges {
 public:
  using Assumed = llvm::SmallDenseMap<const Value*, Range>;

  /// On the way from a block to `next`, or for null anywhere in it.
  Ranges(Known& known, const llvm::BasicBlock* block, const llvm::BasicBlock* next, Assumed assumed)
      : known_(known), assumed_(std::move(assumed)) {
    if (next) note_edge(block, next);
    for (const auto* node = known.dominators.getNode(block); node; node = node->getIDom()) {
      if (const llvm::BasicBlock* before = node->getBlock()->getSinglePredecessor())
        note_edge(before, node->getBlock());
    }
  }

  Range of(Value* value) {
    const Range anything = Range::getFull(width_of(value));
    // Until it is known, which ends any cycle.
    const auto [entry, is_new] = found_.try_emplace(value, anything);
    if (!is_new || --known_.steps_left < 0) return entry->second;
    Range range = compute(value).value_or(anything);
    found_.insert_or_assign(value, range);
    for (const Test& test : tests_) {
      if (test.value == value) range = narrowed(range, test.predicate, of(test.bound));
    }
    return found_.insert_or_assign(value, range).first->second;
  }

 private:
  struct Test {
    Value* value;
    llvm::CmpInst::Predicate predicate;
    Value* bound;
  };

  static unsigned width_of(const Value* value) {
    return value->getType()->isIntegerTy() ? value->getType()->getIntegerBitWidth() : 64;
  }

  static Range narrowed(const Range& range, llvm::CmpInst::Predicate predicate,
                        const Range& bound) {
    return range.intersectWith(Range::makeAllowedICmpRegion(predicate, bound), Range::Signed);
  }

  void note_edge(const llvm::BasicBlock* from, const llvm::BasicBlock* to) {
    const auto* branch = llvm::dyn_cast<llvm::BranchInst>(from->getTerminator());
    if (branch && branch->isConditional() && branch->getSuccessor(0) != branch->getSuccessor(1))
      note(branch->getCondition(), branch->getSuccessor(0) == to);
  }

  void note(Value* condition, bool holds) {
    Value* left = nullptr;
    Value* right = nullptr;
    if (holds ? match(condition, m_LogicalAnd(m_Value(left), m_Value(right)))
              : match(condition, m_LogicalOr(m_Value(left), m_Value(right)))) {
      note(left, holds);
      return note(right, holds);
    }
    const auto* test = llvm::dyn_cast<llvm::ICmpInst>(condition);
    if (!test || !test->getOperand(0)->getType()->isIntegerTy()) return;
    const auto predicate = holds ? test->getPredicate() : test->getInversePredicate();
    tests_.push_back({test->getOperand(0), predicate, test->getOperand(1)});
    tests_.push_back(
        {test->getOperand(1), llvm::CmpInst::getSwappedPredicate(predicate), test->getOperand(0)});
  }

  std::optional<Range> of_argument(Value* value) const {
    int64_t offset = 0;
    auto* load = llvm::dyn_cast<llvm::LoadInst>(value);
    const auto* argument = llvm::dyn_cast<llvm::Argument>(
        load ? llvm::GetPointerBaseWithConstantOffset(load->getPointerOperand(), offset,
                                                      load->getDataLayout())
             : value);
    if (!argument || argument->hasByValAttr() != (load != nullptr)) return std::nullopt;
    const std::string& bytes = known_.arguments[argument->getArgNo()];
    const size_t size = llvm::divideCeil(width_of(value), 8);
    uint64_t bits = 0;
    if (size > sizeof bits || offset < 0 || offset + size > bytes.size()) return std::nullopt;
    std::memcpy(&bits, &bytes[offset], size);
    return Range(llvm::APInt(width_of(value), bits, false, true));
  }

  std::optional<Range> of_register(const Value& call) const {
    if (const int axis = axis_of(&call); axis >= 0)
      return Range(llvm::APInt(32, 0), llvm::APInt(32, known_.sizes[axis]));
    llvm::StringRef name = callee_name(call);
    if (!name.consume_front("llvm.nvvm.read.ptx.sreg.n") || !name.contains("id."))
      return std::nullopt;
    return Range(
        llvm::APInt(32, known_.sizes[(name.starts_with("tid") ? 0 : 3) + name.back() - 'x']));
  }

  Range of_address(const llvm::GEPOperator& address, const llvm::DataLayout& layout) {
    llvm::SmallMapVector<Value*, llvm::APInt, 4> indices;
    llvm::APInt constant(64, 0);
    address.collectOffset(layout, 64, indices, constant);
    Range range = of(address.getOperand(0)).add(constant);
    for (const auto& [index, scale] : indices)
      range = range.add(of(index).sextOrTrunc(64).multiply(scale));
    return range;
  }

  /// A counter is taken to stay on one side of its start, and is bounded if that then holds.
  std::optional<Range> of_phi(llvm::PHINode& phi) {
    const unsigned width = width_of(&phi);
    const auto is_inside = [&](const llvm::BasicBlock* from) {
      return known_.dominators.dominates(phi.getParent(), from);
    };
    const auto arriving = [&](const Assumed& assumed, const Range* start) {
      Range all = Range::getEmpty(width);
      for (const auto& [value, from] : llvm::zip(phi.incoming_values(), phi.blocks())) {
        if (is_inside(from) != (start != nullptr)) continue;
        Ranges there(known_, from, phi.getParent(), assumed);
        if (start) there.count_to_bounds(phi, value, *start);
        all = all.unionWith(there.of(value), Range::Signed);
      }
      return all;
    };
    const Range start = arriving(assumed_, nullptr);
    const llvm::APInt far = llvm::APInt::getSignedMaxValue(width).lshr(1);
    for (const Range& side : {Range::getNonEmpty(start.getSignedMin(), far),
                              Range::getNonEmpty(-far, start.getSignedMax() + 1)}) {
      Assumed assumed = assumed_;
      assumed.insert_or_assign(&phi, side);
      Range all = start.unionWith(arriving(assumed, &start), Range::Signed);
      if (side.contains(all) || llvm::none_of(phi.blocks(), is_inside)) return all;
    }
    return std::nullopt;
  }

  /// A counter that goes up by one until it equals a bound stays below that.
  void count_to_bounds(const llvm::PHINode& phi, Value* next, const Range& start) {
    if (!match(next, m_Add(m_Specific(&phi), m_One()))) return;
    for (Test& test : tests_) {
      if (test.value != next || test.predicate != llvm::CmpInst::ICMP_NE) continue;
      const Range bound = of(test.bound);
      if (bound.isSingleElement() && start.icmp(llvm::CmpInst::ICMP_SLT, bound))
        test.predicate = llvm::CmpInst::ICMP_SLT;
    }
    found_.clear();
  }

  std::optional<Range> compute(Value* value) {
    if (const auto assumed = assumed_.find(value); assumed != assumed_.end())
      return assumed->second;
    if (value->getType()->isPointerTy() && known_.memory.started_by(value) >= 0)
      return Range(llvm::APInt(64, 0));
    if (const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(value))
      return Range(constant->getValue());
    if (llvm::isa<llvm::AddrSpaceCastOperator, llvm::FreezeInst>(value))
      return of(llvm::cast<llvm::User>(value)->getOperand(0));
    if (auto* phi = llvm::dyn_cast<llvm::PHINode>(value)) return of_phi(*phi);
    if (auto* choice = llvm::dyn_cast<llvm::SelectInst>(value))
      return of(choice->getTrueValue()).unionWith(of(choice->getFalseValue()), Range::Signed);
    if (const auto* address = llvm::dyn_cast<llvm::GEPOperator>(value))
      return of_address(*address, known_.dominators.getRoot()->getDataLayout());
    if (!value->getType()->isIntegerTy()) return std::nullopt;
    if (auto* operation = llvm::dyn_cast<llvm::BinaryOperator>(value)) {
      const auto opcode = match(value, m_AddLike(m_Value(), m_Value())) ? llvm::Instruction::Add
                                                                        : operation->getOpcode();
      return of(operation->getOperand(0)).binaryOp(opcode, of(operation->getOperand(1)));
    }
    if (llvm::isa<llvm::ZExtInst, llvm::SExtInst, llvm::TruncInst>(value)) {
      const auto& cast = *llvm::cast<llvm::CastInst>(value);
      return of(cast.getOperand(0)).castOp(cast.getOpcode(), width_of(value));
    }
    if (auto* extreme = llvm::dyn_cast<llvm::MinMaxIntrinsic>(value))
      return Range::intrinsic(extreme->getIntrinsicID(),
                              {of(extreme->getLHS()), of(extreme->getRHS())});
    return llvm::isa<llvm::CallInst>(value) ? of_register(*value) : of_argument(value);
  }

  Known& known_;
  const Assumed assumed_;
  std::vector<Test> tests_;
  llvm::DenseMap<const Value*, Range> found_;
};

}  // namespace

Footprints::Footprints(llvm::Function& kernel, const std::vector<Root>& roots)
    : kernel_(kernel),
      roots_(roots),
      memory_(kernel, roots, kernel.arg_size()),
      dominators_(kernel) {}

const std::vector<Footprints::Footprint>& Footprints::of(
    const LaunchSizes& sizes, const std::vector<std::string>& arguments) {
  // A pointer parameter's own address makes no difference.
  std::pair launch(sizes, arguments);
  for (const Root& root : roots_) {
    if (root.variable.empty() && !kernel_.getArg(root.parameter)->hasByValAttr())
      launch.second[root.parameter].clear();
  }
  if (std::exchange(last_launch_, launch) == launch) return last_;
  last_.assign(roots_.size(), {});
  for (llvm::Instruction& instruction : llvm::instructions(kernel_)) {
    for (const auto& [address, writes] : kernel::accesses_of(instruction)) {
      const Objects objects = address ? memory_.targets(address) : memory_.none();
      if (size_t(objects.find_first()) >= roots_.size()) continue;
      Range bytes = Range::getFull(64);
      if (is_access(instruction)) {
        Known known = {sizes, arguments, memory_, dominators_};
        bytes = Ranges(known, instruction.getParent(), nullptr, Ranges::Assumed())
                    .of(address)
                    .add({llvm::APInt(64, 0), llvm::APInt(64, size_of_access(instruction))});
      }
      for (const size_t object : objects.set_bits()) {
        if (object >= roots_.size()) break;
        Footprint& footprint = last_[object];
        if (writes) footprint.written = footprint.written.unionWith(bytes, Range::Signed);
        if (!llvm::isa<llvm::StoreInst>(instruction))
          footprint.read = footprint.read.unionWith(bytes, Range::Signed);
      }
    }
  }
  return last_;
}

}  // namespace cuvee::autodiff
