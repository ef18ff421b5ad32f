// The command line of every driver: `DRIVER cpu|gpu [WORKLOAD...]`, or `DRIVER list`.
// A line of output is: workload, median milliseconds, tolerance, norm, four signed sums.
#pragma once

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "timing.h"
#include "workloads.h"

namespace bench {

template <class Wait>
void measure(const char* name, const Workload& workload, Wait wait) {
  double milliseconds = median_milliseconds(workload.run, wait);
  Digest digest = workload.digest();
  std::printf("%-15s %9.4f %g %.9g", name, milliseconds, workload.tolerance, digest.norm);
  for (double sum : digest.sums) std::printf(" %.17g", sum);
  std::printf("\n");
  std::fflush(stdout);
}

template <class Implementation>
int run_driver(int argc, char** argv) {
  using Suite = Workloads<Implementation>;
  const auto entries = Suite::entries();
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "list") {
    for (const auto& entry : entries) std::printf("%s\n", entry.name);
    return 0;
  }
  if (mode != "cpu" && mode != "gpu") {
    std::fprintf(stderr, "arguments: cpu|gpu [WORKLOAD...], or list\n");
    return 2;
  }

  auto chosen = entries;
  if (argc > 2) chosen.clear();
  for (int i = 2; i < argc; ++i) {
    const std::string name = argv[i];
    auto found = std::find_if(entries.begin(), entries.end(),
                              [&](const auto& entry) { return name == entry.name; });
    if (found == entries.end()) {
      std::fprintf(stderr, "no workload is named '%s'; `list` names them\n", name.c_str());
      return 2;
    }
    chosen.push_back(*found);
  }

  for (const auto& entry : chosen) {
    // A fresh seed each time, so that inputs do not depend on which workloads were chosen.
    Suite suite(mode == "cpu" ? SizeClass::cpu : SizeClass::gpu);
    measure(entry.name, (suite.*entry.make)(), Implementation::wait);
  }
  return 0;
}

}  // namespace bench
