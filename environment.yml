# What it takes to build Cuvee and run programs. Tests and lint add environment-dev.yml.
channels:
  - conda-forge
dependencies:
  - clangdev=22
  - llvmdev=22
  - lld=22
  - gxx_linux-64=14
  - sysroot_linux-64=2.28
  - cuda-version=13.0
  - cuda-cudart-dev
  - cuda-crt-dev_linux-64
  - cuda-cccl
  - cuda-nvvm-tools
  - cuda-profiler-api
  - libcurand-dev
  - llvm-openmp>=22
  - zlib=1
  - zstd=1
  - tbb-devel=2023
  - libedit=3.1
  - libpng=1.6
  - xeus=6.0
  - xeus-zmq=4.0
  - nlohmann_json=3.12
  - cmake=4
  - ninja=1
