# Sets `environment` to the conda environment that has the dependencies, and picks its Clang.
if(SKBUILD)  # pip builds for its own environment, which need not be the active one.
  cmake_path(GET Python_EXECUTABLE PARENT_PATH programs)
  find_program(LLVM_CONFIG llvm-config PATHS ${programs} NO_DEFAULT_PATH)
else()
  find_program(LLVM_CONFIG llvm-config)
endif()
cmake_path(GET LLVM_CONFIG PARENT_PATH programs)
cmake_path(GET programs PARENT_PATH environment)
if(NOT EXISTS "${environment}/lib/libclangSema.a" OR NOT EXISTS "${environment}/lib/clang/22")
  message(FATAL_ERROR
    "Cuvee builds in a conda environment with the packages of environment.yml: see docs/install.md.")
endif()

# Not $CXX, which an active environment sets to GCC.
set(CMAKE_CXX_COMPILER ${environment}/bin/clang++ CACHE FILEPATH "")
set(CMAKE_INSTALL_PREFIX ${environment} CACHE PATH "")
list(APPEND CMAKE_PREFIX_PATH ${environment})
