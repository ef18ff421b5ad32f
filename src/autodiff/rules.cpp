// The derivative of every operation, in one table that serves both modes and all floating types.
#include "autodiff/rules.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>

#include "autodiff/emit.hpp"
#include "autodiff/formula.hpp"

namespace cuvee::autodiff {
namespace {

/// A partial derivative for each operand, in terms of the operands x, y, z and w and the result r.
/// An operand with none has no effect.
using Rule = std::vector<llvm::StringRef>;

// clang-format off
const llvm::StringMap<Rule> rules = {
    {"add",        {"1", "1"}},
    {"sub",        {"1", "-1"}},
    {"mul",        {"y", "x"}},
    {"div",        {"1/y", "-r*(1/y)"}},
    {"neg",        {"-1"}},
    {"rcp",        {"-r*r"}},
    {"fma",        {"y", "x", "1"}},
    {"convert",    {"1"}},
    {"stop",       {}},
    {"link",       {"1", "z"}},
    {"fabs",       {"(x>0) - (0>x)"}},
    {"copysign",   {"copysign(1,x)*copysign(1,y)"}},
    {"min",        {"x=r", "1 - (x=r)"}},
    {"max",        {"x=r", "1 - (x=r)"}},
    {"saturate",   {"x=r"}},
    {"fdim",       {"x>y", "-(x>y)"}},
    {"fmod",       {"1", "-round((x-r)/y)"}},
    {"remainder",  {"1", "-round((x-r)/y)"}},
    {"nextafter",  {"1"}},
    {"ldexp",      {"ldexp(1,y)"}},
    {"scalbn",     {"ldexp(1,y)"}},
    {"floor",      {}}, {"ceil", {}}, {"trunc", {}}, {"round", {}}, {"roundeven", {}}, {"rint", {}},
    {"nearbyint",  {}}, {"logb", {}},

    {"sqrt",       {"0.5/r"}},
    {"rsqrt",      {"-0.5*r*r*r"}},
    {"cbrt",       {"1/(3*r*r)"}},
    {"rcbrt",      {"-r*r*r*r/3"}},
    {"hypot",      {"x/r", "y/r"}},
    {"rhypot",     {"-x*r*r*r", "-y*r*r*r"}},
    {"norm3d",     {"x/r", "y/r", "z/r"}},
    {"rnorm3d",    {"-x*r*r*r", "-y*r*r*r", "-z*r*r*r"}},
    {"norm4d",     {"x/r", "y/r", "z/r", "w/r"}},
    {"rnorm4d",    {"-x*r*r*r", "-y*r*r*r", "-z*r*r*r", "-w*r*r*r"}},
    {"pow",        {"when(y, y*pow(x, y-1))", "when(r, r*log(x))"}},
    {"powi",       {"when(real(y), real(y)*pow(x, real(y)-1))"}},

    {"exp",        {"r"}},
    {"exp2",       {"r*log(2)"}},
    {"exp10",      {"r*log(10)"}},
    {"expm1",      {"exp(x)"}},
    {"log",        {"1/x"}},
    {"log2",       {"1/(x*log(2))"}},
    {"log10",      {"1/(x*log(10))"}},
    {"log1p",      {"1/(1+x)"}},

    {"sin",        {"cos(x)"}},
    {"cos",        {"-sin(x)"}},
    {"tan",        {"1 + r*r"}},
    {"sinpi",      {"pi*cospi(x)"}},
    {"cospi",      {"-pi*sinpi(x)"}},
    {"asin",       {"rsqrt((1-x)*(1+x))"}},
    {"acos",       {"-rsqrt((1-x)*(1+x))"}},
    {"atan",       {"1/(1 + x*x)"}},
    {"atan2",      {"y/(x*x + y*y)", "-x/(x*x + y*y)"}},
    {"sinh",       {"cosh(x)"}},
    {"cosh",       {"sinh(x)"}},
    {"tanh",       {"(1-r)*(1+r)"}},
    {"asinh",      {"rhypot(x, 1)"}},
    {"acosh",      {"rsqrt((x-1)*(x+1))"}},
    {"atanh",      {"1/((1-x)*(1+x))"}},

    {"erf",        {"2/sqrt(pi)*exp(-x*x)"}},
    {"erfc",       {"-2/sqrt(pi)*exp(-x*x)"}},
    {"erfcx",      {"2*x*r - 2/sqrt(pi)"}},
    {"erfinv",     {"sqrt(pi)/2*exp(r*r)"}},
    {"erfcinv",    {"-sqrt(pi)/2*exp(r*r)"}},
    {"normcdf",    {"1/sqrt(2*pi)*exp(-0.5*x*x)"}},
    {"normcdfinv", {"sqrt(2*pi)*exp(0.5*r*r)"}},
    {"lgamma",     {"digamma(x)"}},
    {"tgamma",     {"r*digamma(x)"}},
    {"j0",         {"-j1(x)"}},
    {"y0",         {"-y1(x)"}},
    {"j1",         {"j0(x) - (r + (x=0))/(x + 2*(x=0))"}},
    {"y1",         {"y0(x) - r/x"}},
    {"jn",         {"", "when(real(x), real(x)*r/(y + (y=0))) + (y=0)*(real(x)=1)/2 - when(y, jn(real(x)+1, y))"}},
    {"yn",         {"", "real(x)*r/y - yn(real(x)+1, y)"}},
    {"cyl_bessel_i0", {"cyl_bessel_i1(x)"}},
    {"cyl_bessel_i1", {"cyl_bessel_i0(x) - (r + (x=0))/(x + 2*(x=0))"}},
};

const llvm::StringMap<llvm::StringRef> synonyms = {
    {"fadd", "add"}, {"dadd", "add"}, {"fsub", "sub"}, {"dsub", "sub"}, {"fmul", "mul"}, {"dmul", "mul"},
    {"fdiv", "div"}, {"ddiv", "div"}, {"fdivide", "div"}, {"fneg", "neg"}, {"frcp", "rcp"}, {"drcp", "rcp"},
    {"fsqrt", "sqrt"}, {"dsqrt", "sqrt"}, {"frsqrt", "rsqrt"}, {"frem", "fmod"}, {"fmuladd", "fma"},
    {"fpext", "convert"}, {"fptrunc", "convert"}, {"freeze", "convert"}, {"canonicalize", "convert"},
    {"double2float", "convert"}, {"minnum", "min"}, {"minimum", "min"}, {"maxnum", "max"}, {"maximum", "max"},
};
// clang-format on

/// These have a finite value at a point where their derivative has none.
const llvm::StringSet<> singular = {"sqrt", "cbrt", "hypot", "norm3d", "norm4d",
                                    "pow",  "asin", "acos",  "acosh",  "atan2"};

const llvm::StringMapEntry<Rule>* find_rule(const llvm::Instruction& operation) {
  llvm::StringRef name =
      llvm::isa<llvm::CallInst>(operation) ? callee_name(operation) : operation.getOpcodeName();
  const bool from_library = name.consume_front("__nv_");
  for (const char* prefix : {"fast_", "llvm.", "nvvm.", "cuvee."}) name.consume_front(prefix);
  name = name.split('.').first;
  for (const char* suffix : {"_rn", "_rz", "_ru", "_rd", "_ieee"}) name.consume_back(suffix);
  for (const llvm::StringRef spelling :
       {name, from_library && name.ends_with("f") ? name.drop_back() : name}) {
    const auto found =
        rules.find(synonyms.contains(spelling) ? synonyms.lookup(spelling) : spelling);
    if (found != rules.end() && operation.getType()->isFloatingPointTy()) return &*found;
  }
  return nullptr;
}

}  // namespace

unsigned operand_count(const llvm::Instruction& operation) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&operation);
  return call ? call->arg_size() : operation.getNumOperands();
}

bool has_rule(const llvm::Instruction& operation) { return find_rule(operation) != nullptr; }

llvm::StringRef rule_name(const llvm::Instruction& operation) {
  const auto* rule = find_rule(operation);
  return rule ? rule->getKey() : "";
}

bool is_differentiable_in(const llvm::Instruction& operation, unsigned operand) {
  const Rule& rule = find_rule(operation)->second;
  return operand < rule.size() && !rule[operand].empty();
}

Value* apply_rule(llvm::IRBuilder<>& builder, const llvm::Instruction& operation, unsigned operand,
                  llvm::ArrayRef<Value*> values, Value* factor, bool may_be_unused) {
  const auto& [name, rule] = *find_rule(operation);
  const llvm::StringRef formula = rule[operand];
  if (formula == "1") return factor;
  if (formula == "-1") return builder.CreateFNeg(factor);
  Value* partial = evaluate_formula(builder, formula, values, factor->getType());
  Value* product = multiply(builder, factor, partial);
  // The side that a minimum did not take may have had no finite derivative at all.
  Value* decisive = formula.contains("x=r")                    ? partial
                    : may_be_unused || singular.contains(name) ? factor
                                                               : nullptr;
  if (!decisive || llvm::isa<llvm::Constant>(partial)) return product;
  Value* zero = llvm::Constant::getNullValue(factor->getType());
  return builder.CreateSelect(builder.CreateFCmpOEQ(decisive, zero), zero, product);
}

}  // namespace cuvee::autodiff
