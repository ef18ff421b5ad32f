#include "device/cpu/processor.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/X86TargetParser.h>

#include <set>

#include "support/error.hpp"
#include "support/settings.hpp"

namespace cuvee::cpu {

Processor Processor::detect() {
  const llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
  std::string name = setting("CUVEE_CPU");
  std::set<std::string> features;
  if (name.empty()) {
    name = llvm::sys::getHostCPUName();
    for (const auto& [feature, has] : present) features.insert((has ? "+" : "-") + feature.str());
  } else {
    if (llvm::X86::parseArchX86(name, true) == llvm::X86::CK_None) {
      fail("CUVEE_CPU names no x86-64 processor: '{}'; try x86-64-v3", name);
    }
    llvm::SmallVector<llvm::StringRef> needed;
    llvm::X86::getFeaturesForCPU(name, needed);
    for (const llvm::StringRef feature : needed) {
      if (present.contains(feature) && !present.lookup(feature)) {
        fail("CUVEE_CPU={} needs {}, which this processor lacks", name, feature);
      }
      features.insert("+" + feature.str());
    }
  }
  // Slow as AMD's gathers are, LLVM's branch for each lane is slower.
  if (features.contains("+avx2")) features.insert("+fast-gather");
  const bool wide = features.contains("+avx512bw") && features.contains("+avx512vl");
  return {{host_triple, name, llvm::join(features, ",")},
          wide                         ? 512U
          : features.contains("+avx2") ? 256U
                                       : 128U};
}

}  // namespace cuvee::cpu
