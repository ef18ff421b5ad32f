# PoCL, the OpenCL peer of the CPU benchmark. It brings its own LLVM, so it is kept apart.
channels:
  - conda-forge
dependencies:
  - pocl-cpu=7
  - ocl-icd
  - clhpp
