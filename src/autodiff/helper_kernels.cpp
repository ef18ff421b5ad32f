#include "autodiff/helper_kernels.hpp"

#include <llvm/IR/IntrinsicsNVPTX.h>

#include "autodiff/emit.hpp"
#include "kernel/prepare.hpp"
#include "support/ir.hpp"
#include "support/target.hpp"

namespace cuvee::autodiff {
namespace {

/// A module with one kernel, whose parameters are pointers or integers of so many bits.
struct Helper {
  static constexpr unsigned pointer = 0;

  explicit Helper(std::initializer_list<unsigned> parameters) {
    module.setTargetTriple(llvm::Triple(device_triple));
    module.setDataLayout(module.getTargetTriple().computeDataLayout());
    llvm::SmallVector<llvm::Type*> types;
    for (const unsigned bits : parameters)
      types.push_back(bits == pointer ? builder.getPtrTy()
                                      : cast<llvm::Type>(builder.getIntNTy(bits)));
    kernel = llvm::Function::Create(llvm::FunctionType::get(builder.getVoidTy(), types, false),
                                    llvm::GlobalValue::ExternalLinkage, helper_name, module);
    kernel->setCallingConv(llvm::CallingConv::PTX_Kernel);
    builder.SetInsertPoint(llvm::BasicBlock::Create(*context, "", kernel));
  }

  /// The thread's place in the grid, in 64 bits.
  Value* place(char axis) {
    const auto read = [&](const char* name) {
      const auto id = llvm::Intrinsic::lookupIntrinsicID(
          std::format("llvm.nvvm.read.ptx.sreg.{}.{}", name, axis));
      return builder.CreateZExt(builder.CreateIntrinsic(id, {}), builder.getInt64Ty());
    };
    Value* block = read("ctaid");
    Value* start = builder.CreateMul(block, read("ntid"));
    return builder.CreateAdd(start, read("tid"));
  }

  std::string finish() {
    builder.CreateRetVoid();
    kernel::simplify(module);
    return write_bitcode(module);
  }

  const std::unique_ptr<llvm::LLVMContext> context = make_context();
  llvm::Module module{helper_name, *context};
  llvm::IRBuilder<> builder{*context};
  llvm::Function* kernel;
};

}  // namespace

std::string make_gathering_kernel(Real real) {
  Helper helper({Helper::pointer, Helper::pointer, 64, 64, 64});
  llvm::IRBuilder<>& builder = helper.builder;
  const llvm::Function& kernel = *helper.kernel;
  llvm::Type* type = type_of(real, *helper.context);
  Value* index = helper.place('x');
  emit_if(builder, builder.CreateICmpULT(index, kernel.getArg(2)), [&] {
    emit_loop(
        builder, builder.getInt64(0), kernel.getArg(4), builder.getInt64(1), [&](Value* copy) {
          Value* part = builder.CreateGEP(
              type,
              builder.CreatePtrAdd(kernel.getArg(1), builder.CreateMul(copy, kernel.getArg(3))),
              index);
          Value* amount = builder.CreateLoad(type, part);
          // The allocation may hold integers too, whose bits a sum with zero could change.
          emit_if(builder, builder.CreateFCmpUNE(amount, llvm::Constant::getNullValue(type)), [&] {
            Value* sum = builder.CreateGEP(type, kernel.getArg(0), index);
            builder.CreateStore(builder.CreateFAdd(builder.CreateLoad(type, sum), amount), sum);
            builder.CreateStore(llvm::Constant::getNullValue(type), part);
          });
        });
  });
  return helper.finish();
}

// With integer coordinates a lookup is not filtered, however the texture was made.
std::string make_texel_reader(unsigned axes, unsigned channels) {
  Helper helper({Helper::pointer, 64, 64, 64});
  llvm::IRBuilder<>& builder = helper.builder;
  Value* width = helper.kernel->getArg(2);
  Value* height = helper.kernel->getArg(3);
  const std::array cell = {helper.place('x'), helper.place('y'), helper.place('z')};
  Value* in_row = builder.CreateICmpULT(cell[0], width);
  emit_if(builder, builder.CreateAnd(in_row, builder.CreateICmpULT(cell[1], height)), [&] {
    llvm::SmallVector<Value*> operands = {helper.kernel->getArg(1)};
    for (unsigned axis = 0; axis < axes; ++axis)
      operands.push_back(builder.CreateTrunc(cell[axis], builder.getInt32Ty()));
    Value* texel =
        builder.CreateIntrinsic(axes == 2 ? llvm::Intrinsic::nvvm_tex_unified_2d_v4f32_s32
                                          : llvm::Intrinsic::nvvm_tex_unified_3d_v4f32_s32,
                                operands);
    auto* type = llvm::FixedVectorType::get(builder.getFloatTy(), channels);
    Value* floats = llvm::PoisonValue::get(type);
    for (unsigned channel = 0; channel < channels; ++channel)
      floats =
          builder.CreateInsertElement(floats, builder.CreateExtractValue(texel, channel), channel);
    Value* row = builder.CreateAdd(builder.CreateMul(cell[2], height), cell[1]);
    Value* index = builder.CreateAdd(builder.CreateMul(row, width), cell[0]);
    builder.CreateStore(floats, builder.CreateGEP(type, helper.kernel->getArg(0), index));
  });
  return helper.finish();
}

}  // namespace cuvee::autodiff
