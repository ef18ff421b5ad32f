// The way back follows the dominator tree in reverse: a node's children, last first and each only
// if it was reached, and then the node itself. A loop goes back through its iterations, running
// each one again just before it is reversed.
#include "autodiff/backward.hpp"

#include "autodiff/certainty.hpp"
#include "autodiff/rules.hpp"
#include "autodiff/shuffles.hpp"

namespace cuvee::autodiff {
namespace {

using kernel::Node;

constexpr size_t largest_batched_loop = 150;

class Backward {
 public:
  Backward(llvm::IRBuilder<>& builder, const Analysis& analysis, const Activity& activity,
           const MemoryOrder& order, Replay& replay, Accumulation& accumulation)
      : builder_(builder),
        analysis_(analysis),
        activity_(activity),
        order_(order),
        replay_(replay),
        accumulation_(accumulation),
        surely_used_(find_surely_used(analysis, activity, false)),
        used_if_loop_is_(find_surely_used(analysis, activity, true)) {}

  void run() {
    reverse(analysis_.structure.nodes().front());
    for (llvm::Argument& parameter : analysis_.kernel.args()) {
      if (is_active(&parameter))
        accumulation_.deposit(parameter, adjoint(&parameter).get(builder_));
    }
    accumulation_.settle(nullptr);
  }

 private:
  bool is_active(const Value* value) const {
    return value->getType()->isFloatingPointTy() && activity_.is_active(value);
  }

  const Variable& adjoint(const Value* value) {
    Variable& variable = adjoints_[value];
    llvm::Type* type = derivative_type(value->getType());
    if (!variable) variable = Variable(builder_, type, llvm::Constant::getNullValue(type));
    return variable;
  }

  /// Zeroes the adjoint, for the iteration before.
  Value* take(const Value* value) {
    Value* amount = adjoint(value).get(builder_);
    adjoint(value).clear(builder_);
    return amount;
  }

  void give(const Value* value, Value* amount) {
    if (!is_active(value)) return;
    Value* before = adjoint(value).get(builder_);
    adjoint(value).set(builder_,
                       add(builder_, before, builder_.CreateFPCast(amount, before->getType())));
  }

  Value* only_if(Value* condition, Value* amount) {
    return builder_.CreateSelect(condition, amount,
                                 llvm::Constant::getNullValue(amount->getType()));
  }

  /// Whether a deposit may not be put off past this instruction.
  bool is_fence(const llvm::Instruction& instruction) const {
    return orders_memory(instruction) ||
           (is_access(instruction) && !llvm::isa<llvm::LoadInst>(instruction) &&
            !analysis_.is_local(instruction) && activity_.needs_shadow(instruction));
  }

  bool has_fence(const Node& node) const {
    return any_instruction(
               blocks_of(node),
               [&](const llvm::Instruction& instruction) { return is_fence(instruction); }) ||
           llvm::any_of(node.children, [&](const Node* child) { return has_fence(*child); });
  }

  void reverse(const Node& node) {
    for (const Node* child : llvm::reverse(node.children)) {
      const bool settles = (!child->unavoidable || child->loop) && has_fence(*child);
      if (child->unavoidable) {
        reverse(*child);
        continue;
      }
      if (settles) accumulation_.settle_changing(node.within);
      emit_if(builder_, replay_.was_reached(*child), [&] {
        reverse(*child);
        if (settles) accumulation_.settle_changing(node.within);
      });
    }
    node.loop ? reverse_loop(node) : reverse_block(node);
  }

  void reverse_block(const Node& node) {
    for (llvm::Instruction& instruction : llvm::reverse(*node.block)) {
      builder_.SetCurrentDebugLocation(as_derivative(instruction.getDebugLoc()));
      if (is_fence(instruction)) accumulation_.settle_changing(node.within);
      if (auto* phi = llvm::dyn_cast<llvm::PHINode>(&instruction)) {
        if (is_active(phi) && !analysis_.structure.entry_to(node.block).loop) reverse_phi(*phi);
      } else if (is_barrier(instruction)) {
        if (callee_name(instruction).ends_with(".count"))
          refuse(instruction, "a barrier for part of a block cannot be differentiated");
        replay_.emit_barrier();
      } else if (is_warp_call(instruction) && orders_memory(instruction)) {
        builder_.CreateCall(llvm::cast<llvm::CallInst>(instruction).getCalledFunction(),
                            replay_.mask_of(instruction));
      } else if (llvm::is_contained(analysis_.writes, &instruction)) {
        reverse_write(instruction);
      } else if (is_active(&instruction)) {
        reverse_value(instruction, take(&instruction));
      }
    }
    builder_.SetCurrentDebugLocation({});
    accumulation_.settle_scattered();
  }

  void reverse_phi(const llvm::PHINode& phi) {
    Value* amount = take(&phi);
    for (const auto& [value, from] : llvm::zip(phi.incoming_values(), phi.blocks())) {
      give(value, phi.getNumIncomingValues() == 1
                      ? amount
                      : only_if(replay_.came_from(phi.getParent(), from), amount));
    }
  }

  void reverse_write(llvm::Instruction& write) {
    const auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(&write);
    if (activity_.needs_shadow(write)) {
      Value* amount = accumulation_.withdraw(write);
      give(written_value(write), update && update->getOperation() == llvm::AtomicRMWInst::FSub
                                     ? builder_.CreateFNeg(amount)
                                     : amount);
    }
    if (const int object = order_.restores(write); object >= 0) {
      Storage::undo(builder_, object, replay_.value(address_of_access(write)),
                    replay_.overwritten(write));
    }
  }

  void reverse_value(llvm::Instruction& instruction, Value* amount) {
    if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) {
      return accumulation_.deposit(*load, matters_ ? only_if(matters_, amount) : amount);
    }
    llvm::SmallVector<Value*> values;
    for (unsigned index = 0; index < operand_count(instruction); ++index)
      values.push_back(replay_.value(instruction.getOperand(index)));
    if (llvm::isa<llvm::SelectInst>(instruction)) {
      give(instruction.getOperand(1), only_if(values[0], amount));
      return give(instruction.getOperand(2), only_if(builder_.CreateNot(values[0]), amount));
    }
    if (is_shuffle(instruction)) {
      const bool is_regular = analysis_.variation.lanes_sharing(instruction.getOperand(2)) == 32;
      return give(
          instruction.getOperand(1),
          unshuffle(builder_, llvm::cast<llvm::CallInst>(instruction),
                    {replay_.mask_of(instruction), values[2], values[3]}, amount, is_regular));
    }
    values.push_back(replay_.value(&instruction));
    for (unsigned index = 0; index + 1 < values.size(); ++index) {
      if (!is_differentiable_in(instruction, index) || !is_active(instruction.getOperand(index)))
        continue;
      give(instruction.getOperand(index), apply_rule(builder_, instruction, index, values, amount,
                                                     !used_if_loop_is_.contains(&instruction)));
    }
  }

  /// Whether anything that a loop computed has an adjoint; null if that is certain or beside the
  /// point.
  Value* any_result_matters(const llvm::Loop& loop) {
    if (!only_computes(loop, activity_)) return nullptr;
    Value* matters = builder_.getFalse();
    bool is_certain = true;
    for_each_value(loop, [&](const llvm::Instruction& value) {
      const auto is_outside = [&](const llvm::User* user) {
        return !loop.contains(llvm::cast<llvm::Instruction>(user));
      };
      if (!is_active(&value) || llvm::none_of(value.users(), is_outside)) return;
      Value* amount = adjoint(&value).get(builder_);
      matters = builder_.CreateOr(
          matters, builder_.CreateFCmpUNE(amount, llvm::Constant::getNullValue(amount->getType())));
      is_certain &= surely_used_.contains(&value);
    });
    return is_certain ? nullptr : matters;
  }

  template <class Visit>
  static void for_each_value(const llvm::Loop& loop, Visit visit) {
    for (const llvm::BasicBlock* block : loop.blocks()) llvm::for_each(*block, visit);
  }

  /// A loop whose results nobody wanted must leave no trace, even if it met infinities.
  void reverse_loop(const Node& node) {
    const llvm::Loop& loop = *node.loop;
    if (any_instruction(blocks_of(node),
                        [&](const auto& instruction) { return is_fence(instruction); })) {
      accumulation_.settle_changing(node.within);
    }
    Value* matters = any_result_matters(loop);
    if (!matters) return reverse_iterations(node);
    llvm::MapVector<const Value*, Value*> inputs;
    for_each_value(loop, [&](const llvm::Instruction& user) {
      for (const Value* operand : user.operand_values()) {
        if (is_active(operand) && loop.isLoopInvariant(operand) && !inputs.contains(operand))
          inputs[operand] = take(operand);
      }
    });
    Value* outer =
        std::exchange(matters_, matters_ ? builder_.CreateAnd(matters_, matters) : matters);
    reverse_iterations(node);
    matters_ = outer;
    for (const auto& [input, before] : inputs)
      adjoint(input).set(builder_, add(builder_, before, only_if(matters, take(input))));
  }

  /// Where lanes add up amounts, several iterations' worth are summed at once: one sum is a chain
  /// of shuffles that leaves the warp idle, and many share theirs. The odd iterations come first.
  void emit_in_batches(const Node& node, Value* count,
                       const std::function<void(Value*)>& reverse_iteration) {
    const llvm::Loop& loop = *node.loop;
    const auto iteration_after = [&](Value* done) {
      return builder_.CreateNSWSub(builder_.CreateNSWSub(count, builder_.getInt32(1)), done);
    };
    auto* odd = llvm::cast<llvm::Instruction>(builder_.CreateFreeze(count));
    unsigned batch = 1;
    emit_loop(builder_, builder_.getInt32(0), odd, builder_.getInt32(1), [&](Value* done) {
      reverse_iteration(iteration_after(done));
      batch = accumulation_.best_batch(loop);
      accumulation_.settle(&loop);
    });
    size_t size = 0;
    for_each_value(loop, [&](const llvm::Instruction& instruction) {
      size += is_fence(instruction) ? largest_batched_loop : 1;
    });
    if (batch == 1 || size >= largest_batched_loop || !loop.isInnermost() || node.diverges) return;
    llvm::IRBuilder<> before(odd);
    odd->setOperand(
        0, before.CreateSelect(warp_is_whole(before), before.CreateAnd(count, batch - 1), count));
    emit_loop(builder_, odd, count, builder_.getInt32(batch), [&](Value* done) {
      for (unsigned index = 0; index < batch; ++index)
        reverse_iteration(iteration_after(builder_.CreateNSWAdd(done, builder_.getInt32(index))));
      accumulation_.settle_batch(loop, batch, [&](Value* place) {
        replay_.set_inductions(loop, iteration_after(builder_.CreateNSWAdd(done, place)));
      });
    });
  }

  void reverse_iterations(const Node& node) {
    const llvm::Loop& loop = *node.loop;
    std::vector<std::pair<const llvm::PHINode*, Variable>> carried;
    for (const llvm::PHINode& phi : node.block->phis()) {
      if (is_active(&phi))
        carried.emplace_back(
            &phi, Variable(builder_, llvm::Constant::getNullValue(derivative_type(phi.getType()))));
    }
    // Lanes go back in step, so that they are at the same iteration when they add up their amounts.
    Value* own = replay_.iterations(loop);
    Value* count = node.diverges ? greatest_in_warp(builder_, own) : own;
    const auto reverse_iteration = [&](Value* iteration) {
      replay_.set_inductions(loop, iteration);
      const auto body = [&] {
        replay_.run_iteration(loop, iteration);
        reverse(analysis_.structure.node_of(node.block));
        for (const auto& [phi, amount] : carried) amount.set(builder_, take(phi));
        for (const auto& [phi, amount] : carried) {
          const Value* next = phi->getIncomingValueForBlock(loop.getLoopLatch());
          Value* share = amount.get(builder_);
          give(next, loop.isLoopInvariant(next)
                         ? only_if(builder_.CreateIsNotNull(iteration), share)
                         : share);
        }
      };
      node.diverges ? emit_if(builder_, builder_.CreateICmpSLT(iteration, own), body) : body();
    };
    emit_in_batches(node, count, reverse_iteration);
    for (const auto& [phi, amount] : carried) {
      // The first iteration has no iteration before it, so what it handed on goes to the start.
      const Value* next = phi->getIncomingValueForBlock(loop.getLoopLatch());
      if (is_active(next) && !loop.isLoopInvariant(next)) adjoint(next).clear(builder_);
      give(phi->getIncomingValueForBlock(loop.getLoopPreheader()), amount.get(builder_));
    }
  }

  llvm::IRBuilder<>& builder_;
  const Analysis& analysis_;
  const Activity& activity_;
  const MemoryOrder& order_;
  Replay& replay_;
  Accumulation& accumulation_;
  const llvm::DenseSet<const Value*> surely_used_;
  const llvm::DenseSet<const Value*> used_if_loop_is_;
  std::map<const Value*, Variable> adjoints_;
  Value* matters_ = nullptr;
};

}  // namespace

void emit_backward(llvm::IRBuilder<>& builder, const Analysis& analysis, const Activity& activity,
                   const MemoryOrder& order, Replay& replay, Accumulation& accumulation) {
  Backward(builder, analysis, activity, order, replay, accumulation).run();
}

}  // namespace cuvee::autodiff
