#pragma once

namespace cuvee::cpu {

/// A kernel's printf. Each argument is at its natural alignment in `arguments`. As on a GPU, the
/// text is kept until the host synchronises, and the result is the number of arguments used.
int print_from_kernel(const char* format, const char* arguments);

/// Writes that text to standard output.
void flush_kernel_output();

}  // namespace cuvee::cpu
