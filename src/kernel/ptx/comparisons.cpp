// PTX's comparisons and selections.
#include "kernel/ptx/instruction.hpp"

namespace cuvee::kernel::ptx {
namespace {

using Compare = llvm::CmpInst;
using Predicates = std::initializer_list<std::pair<llvm::StringRef, Compare::Predicate>>;

Compare::Predicate find_predicate(Instruction& in, Predicates predicates) {
  for (const auto& [name, predicate] : predicates) {
    if (in.has(name)) return predicate;
  }
  in.reject();
}

Value* compare_floats(Instruction& in, Value* left, Value* right) {
  in.has("ftz");
  const auto predicate = find_predicate(in, {{"eq", Compare::FCMP_OEQ},
                                             {"ne", Compare::FCMP_ONE},
                                             {"lt", Compare::FCMP_OLT},
                                             {"le", Compare::FCMP_OLE},
                                             {"gt", Compare::FCMP_OGT},
                                             {"ge", Compare::FCMP_OGE},
                                             {"equ", Compare::FCMP_UEQ},
                                             {"neu", Compare::FCMP_UNE},
                                             {"ltu", Compare::FCMP_ULT},
                                             {"leu", Compare::FCMP_ULE},
                                             {"gtu", Compare::FCMP_UGT},
                                             {"geu", Compare::FCMP_UGE},
                                             {"num", Compare::FCMP_ORD},
                                             {"nan", Compare::FCMP_UNO}});
  llvm::Type* wide = left->getType()->is16bitFPTy() ? in.builder.getFloatTy() : left->getType();
  return in.builder.CreateFCmp(predicate, in.builder.CreateFPExt(left, wide),
                               in.builder.CreateFPExt(right, wide));
}

/// Compares operands 1 and 2, or one half of each.
Value* compare(Instruction& in, const Type& type, unsigned half) {
  const auto operand = [&](size_t index) {
    if (type.count == 1) return in.read(index, type.element);
    llvm::Type* pair = llvm::FixedVectorType::get(type.element, type.count);
    return in.builder.CreateExtractElement(in.read(index, pair), half);
  };
  return type.is_float() ? compare_floats(in, operand(1), operand(2))
                         : compare_integers(in, operand(1), operand(2), type.is_signed);
}

Value* combine(Instruction& in, Value* truth) {
  const llvm::StringRef how = in.which({"and", "or", "xor"});
  if (how.empty()) return truth;
  Value* other = in.read(3, in.builder.getInt1Ty());
  if (how == "and") return in.builder.CreateAnd(truth, other);
  return how == "or" ? in.builder.CreateOr(truth, other) : in.builder.CreateXor(truth, other);
}

void set_predicate(Instruction& in) {
  Value* first = compare(in, in.type(), 0);
  Value* second = in.type().count == 2 ? compare(in, in.type(), 1) : in.builder.CreateNot(first);
  first = combine(in, first);
  second = combine(in, second);
  in.write(in.parts(0)[0], first);
  if (in.parts(0).size() == 2) in.write(in.parts(0)[1], second);
}

void set_value(Instruction& in) {
  const unsigned count = in.type(1).count;
  llvm::Type* element = in.type().element;
  if (count == 2 && !in.type().is_float()) element = in.builder.getInt16Ty();
  Value* yes = in.type().is_float() ? llvm::ConstantFP::get(element, 1)
                                    : llvm::Constant::getAllOnesValue(element);
  Value* result = llvm::PoisonValue::get(llvm::FixedVectorType::get(element, count));
  for (unsigned half = 0; half < count; ++half) {
    Value* part = in.builder.CreateSelect(combine(in, compare(in, in.type(1), half)), yes,
                                          llvm::Constant::getNullValue(element));
    result = count == 1 ? part : in.builder.CreateInsertElement(result, part, half);
  }
  in.finish(result);
}

void select_by_sign(Instruction& in) {
  in.has("ftz");
  Value* sign = in.read(3, in.type(1).element);
  Value* zero = llvm::Constant::getNullValue(sign->getType());
  Value* first = in.builder.CreateCmp(in.type(1).is_float() ? Compare::FCMP_OGE : Compare::ICMP_SGE,
                                      sign, zero);
  in.finish(in.builder.CreateSelect(first, in.read(1), in.read(2)));
}

void test_class(Instruction& in) {
  static const llvm::StringMap<llvm::FPClassTest> classes = {
      {"finite", llvm::fcFinite},
      {"infinite", llvm::fcInf},
      {"number", ~llvm::fcNan},
      {"notanumber", llvm::fcNan},
      {"normal", llvm::fcNormal | llvm::fcZero},
      {"subnormal", llvm::fcSubnormal}};
  for (const auto& [name, test] : classes) {
    if (in.has(name)) return in.finish(in.builder.createIsFPClass(in.read(1), test));
  }
  in.reject();
}

}  // namespace

Value* compare_integers(Instruction& in, Value* left, Value* right, bool is_signed) {
  const auto predicate = find_predicate(in, {{"eq", Compare::ICMP_EQ},
                                             {"ne", Compare::ICMP_NE},
                                             {"lt", Compare::ICMP_SLT},
                                             {"le", Compare::ICMP_SLE},
                                             {"gt", Compare::ICMP_SGT},
                                             {"ge", Compare::ICMP_SGE},
                                             {"lo", Compare::ICMP_ULT},
                                             {"ls", Compare::ICMP_ULE},
                                             {"hi", Compare::ICMP_UGT},
                                             {"hs", Compare::ICMP_UGE}});
  return in.builder.CreateICmp(
      is_signed ? predicate : llvm::ICmpInst::getUnsignedPredicate(predicate), left, right);
}

void add_comparison_handlers(Handlers& handlers) {
  handlers["setp"] = set_predicate;
  handlers["set"] = set_value;
  handlers["slct"] = select_by_sign;
  handlers["testp"] = test_class;
  handlers["selp"] = [](Instruction& in) {
    in.finish(in.builder.CreateSelect(in.read(3, in.builder.getInt1Ty()), in.read(1), in.read(2)));
  };
}

}  // namespace cuvee::kernel::ptx
