// Control flow in lockstep. The code follows the dominator tree: a node, and then each of its
// children in order, if any lane has arrived there. Taking an edge only notes that lanes have
// arrived at its target, and sets that target's phis. Where lanes cannot have parted the note is a
// flag, and LLVM's jump threading then restores the original branches. Elsewhere it is a mask.
#include "device/cpu/simd/vectorise.hpp"

#include "device/cpu/lower_state.hpp"
#include "device/cpu/primitives.hpp"
#include "device/cpu/simd/lanes.hpp"
#include "support/ir.hpp"

namespace cuvee::cpu {
namespace {

/// As many as the second cache has ways, since rows a power of two apart share a set.
constexpr uint32_t iterations_per_turn = 16;

class Vectoriser {
 public:
  Vectoriser(Lanes& lanes, const Structure& structure, const Loops& far_loops)
      : lanes_(lanes), builder_(lanes.builder), structure_(structure), far_loops_(far_loops) {}

  void run(llvm::Function& scalar) {
    llvm::Type* type = lanes_.widen(scalar.getReturnType());
    if (!type->isVoidTy()) result_ = lanes_.scratch(type);
    emit(structure_.node_of(&scalar.getEntryBlock()));
    result_ ? builder_.CreateRet(load(result_)) : builder_.CreateRetVoid();
  }

 private:
  struct PhiVariables {
    llvm::AllocaInst* base = nullptr;
    llvm::AllocaInst* vector = nullptr;
  };

  struct OpenLoop {
    const Node* node;
    llvm::BasicBlock* again;
    llvm::BasicBlock* after;
    llvm::AllocaInst* mask;
  };

  Value* load(llvm::AllocaInst* variable) {
    return builder_.CreateLoad(variable->getAllocatedType(), variable);
  }

  void reset(llvm::AllocaInst* variable, bool to_zero) {
    if (!variable) return;
    llvm::Type* type = variable->getAllocatedType();
    builder_.CreateStore(
        to_zero ? llvm::Constant::getNullValue(type) : llvm::PoisonValue::get(type), variable);
  }

  const PhiVariables& variables_of(const llvm::PHINode& phi) {
    const auto [entry, is_new] = phis_.try_emplace(&phi);
    const Shape shape = lanes_.shapes.of(&phi);
    if (is_new && shape.has_base()) entry->second.base = lanes_.scratch(phi.getType());
    if (is_new && shape.certainty != Shape::exact)
      entry->second.vector = lanes_.scratch(lanes_.widen(phi.getType()));
    return entry->second;
  }

  /// Null for a node that is always reached.
  llvm::AllocaInst* arrivals_at(const Node& node) {
    if (node.unavoidable) return nullptr;
    llvm::AllocaInst*& variable = arrivals_[&node];
    if (!variable)
      variable = lanes_.scratch(node.merges_lanes ? lanes_.mask->getType() : builder_.getInt1Ty());
    return variable;
  }

  void emit(const Node& node) {
    for (const Node* child : node.children) {
      reset(arrivals_at(*child), true);
      for (const llvm::PHINode& phi : child->block->phis()) reset(variables_of(phi).vector, false);
    }
    node.loop ? emit_loop(node) : emit_block(node);
    for (const Node* child : node.children) {
      if (!is_emitted_in_branch(*child)) emit_if_reached(*child);
    }
  }

  /// An arm of a uniform branch goes right inside it.
  static bool is_emitted_in_branch(const Node& node) {
    const Node* parent = node.dominator;
    return parent && !parent->loop && !parent->diverges && !node.unavoidable && !node.loop &&
           node.block->getSinglePredecessor() == parent->block;
  }

  void emit_if_reached(const Node& node) {
    if (node.unavoidable) return emit(node);
    Value* arrived = load(arrivals_at(node));
    if (!node.merges_lanes) return lanes_.emit_if(arrived, [&] { emit(node); });
    lanes_.emit_if(lanes_.any(arrived), [&] {
      Value* outer = std::exchange(lanes_.mask, arrived);
      emit(node);
      lanes_.mask = outer;
    });
  }

  void emit_loop(const Node& node) {
    Value* outer = lanes_.mask;
    const OpenLoop loop = {&node, lanes_.new_block(), lanes_.new_block(),
                           node.diverges ? lanes_.scratch(outer->getType()) : nullptr};
    if (loop.mask) builder_.CreateStore(outer, loop.mask);
    llvm::is_contained(far_loops_, node.loop) ? begin_in_turns(loop.again) : go_on_in(loop.again);
    if (loop.mask) lanes_.mask = load(loop.mask);
    loops_.push_back(loop);
    emit(structure_.node_of(node.block));
    loops_.pop_back();
    go_on_in(loop.after);
    lanes_.mask = outer;
  }

  void go_on_in(llvm::BasicBlock* block) {
    builder_.CreateBr(block);
    builder_.SetInsertPoint(block);
  }

  /// A loop over turns around one over their iterations, so that resuming enters neither midway.
  void begin_in_turns(llvm::BasicBlock* again) {
    llvm::BasicBlock* turn = lanes_.new_block();
    llvm::BasicBlock* top = lanes_.new_block();
    llvm::BasicBlock* pause = lanes_.new_block();
    llvm::AllocaInst* left = lanes_.scratch(builder_.getInt32Ty());
    go_on_in(turn);
    builder_.CreateStore(builder_.getInt32(iterations_per_turn), left);
    builder_.CreateBr(top);
    builder_.SetInsertPoint(again);
    Value* fewer = builder_.CreateSub(load(left), builder_.getInt32(1));
    builder_.CreateStore(fewer, left);
    builder_.CreateCondBr(builder_.CreateIsNull(fewer), pause, top);
    builder_.SetInsertPoint(pause);
    call_external(builder_, primitive::yield, builder_.getVoidTy());
    builder_.CreateBr(turn);
    builder_.SetInsertPoint(top);
  }

  void emit_block(const Node& node) {
    for (llvm::PHINode& phi : node.block->phis()) {
      const PhiVariables variables = variables_of(phi);
      if (variables.base) lanes_.set_base(&phi, load(variables.base));
      if (variables.vector) lanes_.set_vector(&phi, load(variables.vector));
    }
    llvm::Instruction* end = node.block->getTerminator();
    for (llvm::Instruction& instruction :
         llvm::make_range(node.block->getFirstNonPHIIt(), end->getIterator())) {
      widen_instruction(lanes_, instruction);
    }
    if (auto* branch = llvm::dyn_cast<llvm::BranchInst>(end)) return emit_branch(node, *branch);
    if (result_) builder_.CreateStore(lanes_.vector(end->getOperand(0)), result_);
  }

  void emit_branch(const Node& node, llvm::BranchInst& branch) {
    if (branch.isUnconditional()) return take_edge(node, branch.getSuccessor(0), lanes_.mask);
    if (!node.diverges) {
      return lanes_.emit_if(
          lanes_.base(branch.getCondition()),
          [&] { take_edge(node, branch.getSuccessor(0), lanes_.mask); },
          [&] { take_edge(node, branch.getSuccessor(1), lanes_.mask); });
    }
    Value* condition = lanes_.vector(branch.getCondition());
    const std::array masks = {
        builder_.CreateLogicalAnd(lanes_.mask, condition),
        builder_.CreateLogicalAnd(lanes_.mask, builder_.CreateNot(condition))};
    // Going round a loop jumps away, so that edge comes last.
    const unsigned last = is_back_edge(branch.getSuccessor(0)) ? 0 : 1;
    take_edge(node, branch.getSuccessor(1 - last), masks[1 - last]);
    take_edge(node, branch.getSuccessor(last), masks[last]);
  }

  bool is_back_edge(const llvm::BasicBlock* target) const {
    return !loops_.empty() && loops_.back().node->block == target;
  }

  void set_phis(const Node& from, llvm::BasicBlock& target, Value* only_lanes) {
    for (llvm::PHINode& phi : target.phis()) {
      Value* incoming = phi.getIncomingValueForBlock(from.block);
      const PhiVariables variables = variables_of(phi);
      if (variables.base) builder_.CreateStore(lanes_.base(incoming), variables.base);
      if (!variables.vector) continue;
      Value* value = lanes_.vector(incoming);
      if (only_lanes) value = lanes_.blend(only_lanes, value, load(variables.vector));
      builder_.CreateStore(value, variables.vector);
    }
  }

  void jump(llvm::BasicBlock* target) {
    builder_.CreateBr(target);
    builder_.SetInsertPoint(lanes_.new_block());
  }

  void take_edge(const Node& from, llvm::BasicBlock* target, Value* mask) {
    if (is_back_edge(target)) {
      const OpenLoop loop = loops_.back();
      set_phis(from, *target, nullptr);
      if (loop.mask) builder_.CreateStore(mask, loop.mask);
      if (!from.diverges) return jump(loop.again);
      return lanes_.emit_if(lanes_.any(mask), [&] { jump(loop.again); });
    }
    const Node& node = structure_.entry_to(target);
    set_phis(from, *target, node.merges_lanes && !node.loop ? mask : nullptr);
    if (is_emitted_in_branch(node)) return emit(node);
    if (llvm::AllocaInst* arrivals = arrivals_at(node)) {
      builder_.CreateStore(
          node.merges_lanes ? builder_.CreateOr(load(arrivals), mask) : builder_.getTrue(),
          arrivals);
    }
    const bool all_leave =
        from.within && !from.within->contains(target) && !loops_.back().node->diverges;
    if (all_leave) jump(loops_.back().after);
  }

  Lanes& lanes_;
  llvm::IRBuilder<>& builder_;
  const Structure& structure_;
  const Loops& far_loops_;
  llvm::DenseMap<const llvm::PHINode*, PhiVariables> phis_;
  llvm::DenseMap<const Node*, llvm::AllocaInst*> arrivals_;
  std::vector<OpenLoop> loops_;
  llvm::AllocaInst* result_ = nullptr;
};

}  // namespace

llvm::Function& vectorise(llvm::Function& scalar, bool is_kernel, const Structure& structure,
                          const Shapes& shapes, const Loops& far_loops,
                          const Processor& processor) {
  llvm::SmallVector<llvm::Type*> parameters;
  for (const llvm::Argument& argument : scalar.args()) {
    const bool uniform = shapes.of(&argument).is_uniform();
    parameters.push_back(uniform ? argument.getType()
                                 : widen_type(argument.getType(), shapes.lanes()));
  }
  if (!is_kernel)
    parameters.push_back(widen_type(llvm::Type::getInt1Ty(scalar.getContext()), shapes.lanes()));
  auto* type = llvm::FunctionType::get(widen_type(scalar.getReturnType(), shapes.lanes()),
                                       parameters, false);
  auto& function = *llvm::cast<llvm::Function>(
      scalar.getParent()->getOrInsertFunction(vector_name(scalar), type).getCallee());
  function.setLinkage(scalar.getLinkage());

  Lanes lanes(function, shapes, processor);
  for (const auto& [original, argument] : llvm::zip(scalar.args(), function.args())) {
    shapes.of(&original).is_uniform() ? lanes.set_base(&original, &argument)
                                      : lanes.set_vector(&original, &argument);
  }
  if (!is_kernel) lanes.mask = function.getArg(function.arg_size() - 1);
  Vectoriser(lanes, structure, far_loops).run(scalar);
  return function;
}

}  // namespace cuvee::cpu
