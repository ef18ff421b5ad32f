# The conda package. docs/install.md says how to build it.
package:
  name: cuvee
  version: 0.1.0

source:
  path: ..

build:
  script:
    - CMAKE_GENERATOR=Ninja python -m pip install --no-build-isolation --no-deps --verbose .

requirements:
  # As in environment.yml. The Clang that is linked in also does the compiling.
  host:
    - clangdev 22.*
    - llvmdev 22.*
    - lld 22.*
    - gxx_impl_linux-64 14.*  # Clang finds the C++ library through it.
    - libstdcxx-devel_linux-64 14.*
    - sysroot_linux-64 2.28.*
    - cuda-version 13.0.*
    - cuda-cudart-dev
    - cuda-crt-dev_linux-64
    - cuda-nvvm-tools
    - llvm-openmp >=22
    - zlib 1.*
    - zstd 1.*
    - tbb-devel 2023.*
    - libedit 3.1.*
    - libpng 1.6.*
    - xeus 6.0.*
    - xeus-zmq 4.0.*
    - nlohmann_json 3.12.*
    - python 3.12.*
    - nanobind 2.*
    - dlpack 1.*
    - cmake 4.*
    - ninja 1.*
    - pip
    - scikit-build-core
  run:
    - __glibc >=2.28
    - libgcc >=14
    - libstdcxx >=14
    - numpy 2.*
    - cloudpickle 3.*
    # What programs are compiled against. The path of the C++ headers has their whole version in it.
    - ${{ pin_compatible("libstdcxx-devel_linux-64", lower_bound="x.x.x", upper_bound="x.x.x") }}
    - sysroot_linux-64 2.28.*
    - llvm-openmp >=22
    - cuda-version 13.0.*
    - cuda-cudart-dev
    - cuda-crt-dev_linux-64
    - cuda-cccl
    - cuda-nvvm-tools
    - cuda-profiler-api
    - libcurand-dev
  ignore_run_exports:
    from_package: [clangdev, llvmdev]  # They are linked statically.

tests:
  - python:
      imports: [cuvee.cuda]
  - script:
      - echo '6 * 7' | cuvee | grep -x 42

about:
  summary: Runs CUDA C++ at once, on an NVIDIA GPU or a vectorised CPU
  license: Apache-2.0
  license_file: LICENSE
