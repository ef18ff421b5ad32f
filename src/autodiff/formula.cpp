#include "autodiff/formula.hpp"

#include <llvm/ADT/StringExtras.h>

#include <cmath>
#include <numbers>

#include "autodiff/emit.hpp"

namespace cuvee::autodiff {
namespace {

class Evaluator {
 public:
  Evaluator(llvm::IRBuilder<>& builder, llvm::StringRef text, llvm::ArrayRef<Value*> values,
            llvm::Type* type)
      : builder_(builder), rest_(text), values_(values), type_(type) {}

  Value* comparison() {
    Value* left = sum();
    if (accept("=")) return builder_.CreateUIToFP(builder_.CreateFCmpOEQ(left, sum()), type_);
    if (accept(">")) return builder_.CreateUIToFP(builder_.CreateFCmpOGT(left, sum()), type_);
    return left;
  }

 private:
  bool accept(llvm::StringRef symbol) {
    rest_ = rest_.ltrim();
    return rest_.consume_front(symbol);
  }

  Value* number(double value) const { return llvm::ConstantFP::get(type_, value); }

  Value* sum() {
    Value* result = product();
    for (;;) {
      const bool subtracts = accept("-");
      if (!subtracts && !accept("+")) return result;
      Value* term = product();
      result = add(builder_, result, subtracts ? builder_.CreateFNeg(term) : term);
    }
  }

  Value* product() {
    Value* result = factor();
    for (;;) {
      const bool divides = accept("/");
      if (!divides && !accept("*")) return result;
      Value* next = factor();
      result = divides ? builder_.CreateFDiv(result, next) : multiply(builder_, result, next);
    }
  }

  llvm::SmallVector<Value*> arguments() {
    llvm::SmallVector<Value*> list;
    do {
      list.push_back(comparison());
    } while (accept(","));
    accept(")");
    return list;
  }

  Value* factor() {
    if (accept("-")) return builder_.CreateFNeg(factor());
    if (accept("(")) return arguments()[0];
    const llvm::StringRef word = rest_.take_while(
        [](char next) { return llvm::isAlnum(next) || next == '.' || next == '_'; });
    rest_ = rest_.drop_front(word.size());
    if (accept("(")) return call(word, arguments());
    if (double value = 0; !word.getAsDouble(value)) return number(value);
    if (word == "pi") return number(std::numbers::pi);
    Value* value = word == "r" ? values_.back() : values_[llvm::StringRef("xyzw").find(word)];
    return value->getType()->isIntegerTy() ? value : builder_.CreateFPCast(value, type_);
  }

  Value* call(llvm::StringRef name, llvm::SmallVector<Value*> list) {
    if (name == "real") return builder_.CreateSIToFP(list[0], type_);
    if (name == "when")
      return builder_.CreateSelect(builder_.CreateFCmpOEQ(list[0], number(0)), number(0), list[1]);
    if (name == "digamma") return digamma(list[0]);
    if (const auto* constant = llvm::dyn_cast<llvm::ConstantFP>(list[0]);
        constant && (name == "log" || name == "sqrt")) {
      const double value = constant->getValue().convertToDouble();
      return number(name == "log" ? std::log(value) : std::sqrt(value));
    }
    // Powers with a whole exponent are common, and slow as calls.
    const auto* exponent = name == "pow" ? llvm::dyn_cast<llvm::ConstantFP>(list[1]) : nullptr;
    if (exponent && exponent->isExactlyValue(1)) return list[0];
    if (exponent && exponent->isExactlyValue(2)) return multiply(builder_, list[0], list[0]);
    if (name == "jn" || name == "yn")
      list[0] = builder_.CreateFPToSI(list[0], builder_.getInt32Ty());
    return call_pure(builder_, "__nv_" + name + (type_->isFloatTy() ? "f" : ""), type_, list);
  }

  /// By its asymptotic series ten steps on, and by reflection below zero.
  Value* digamma(Value* x) {
    const auto formula = [&](llvm::StringRef text, llvm::ArrayRef<Value*> values) {
      return evaluate_formula(builder_, text, values, type_);
    };
    Value* negative = builder_.CreateFCmpOLT(x, number(0));
    Value* positive = builder_.CreateSelect(negative, formula("1-x", x), x);
    Value* far = formula("x+10", positive);
    Value* result = formula(
        "log(x) - 0.5/x - y*(1/12 - y*(1/120 - y*(1/252 - y*(1/240 - y*(1/132 - y*691/32760)))))",
        {far, formula("1/(x*x)", far)});
    for (int step = 0; step < 10; ++step)
      result = formula("x - 1/(y+z)", {result, positive, number(step)});
    return builder_.CreateSelect(negative, formula("x - pi*cospi(y)/sinpi(y)", {result, x}),
                                 result);
  }

  llvm::IRBuilder<>& builder_;
  llvm::StringRef rest_;
  llvm::ArrayRef<Value*> values_;
  llvm::Type* type_;
};

}  // namespace

Value* evaluate_formula(llvm::IRBuilder<>& builder, llvm::StringRef formula,
                        llvm::ArrayRef<Value*> values, llvm::Type* type) {
  return Evaluator(builder, formula, values, type).comparison();
}

}  // namespace cuvee::autodiff
