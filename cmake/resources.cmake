# Lays out share/cuvee, which holds all that the library reads at run time (see
# src/support/resources.hpp). Most of it is links into the environment; a bundle follows them.
set(resources ${PROJECT_BINARY_DIR}/share/cuvee)
set(cuda_root ${environment}/targets/x86_64-linux)
set(clang_headers ${environment}/lib/clang/22/include)
file(GLOB cxx_headers RELATIVE ${environment}
  ${environment}/lib/gcc/x86_64-conda-linux-gnu/*/include/c++)
file(MAKE_DIRECTORY ${resources}/include ${resources}/lib)

function(link_resource name target)
  file(CREATE_LINK ${target} ${resources}/${name} SYMBOLIC)
endfunction()

# A file or folder that another package owns, by its path in the environment.
function(borrow name path)
  if(NOT EXISTS ${environment}/${path})
    message(FATAL_ERROR "${environment} has no ${path}: install the packages of environment.yml.")
  endif()
  link_resource(${name} ${environment}/${path})
  set(borrowed "${borrowed}${name} ${path}\n" PARENT_SCOPE)
endfunction()

link_resource(include/cuvee ${PROJECT_SOURCE_DIR}/include)
link_resource(include/clang ${clang_headers})
borrow(include/cuda targets/x86_64-linux/include)
borrow(include/c++ ${cxx_headers})
borrow(include/c x86_64-conda-linux-gnu/sysroot/usr/include)
borrow(lib/libdevice.bc nvvm/libdevice/libdevice.10.bc)
borrow(lib/libcudart.so.13 targets/x86_64-linux/lib/libcudart.so.13)
borrow(lib/libomp.so lib/libomp.so)

# Makes lib/NAME.bc, a library of bitcode to inline into kernels, from the files in a folder.
function(add_builtins library folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  foreach(source ${sources})
    cmake_path(GET source STEM name)
    set(bitcode ${PROJECT_BINARY_DIR}/${library}-${name}.bc)
    add_custom_command(OUTPUT ${bitcode}
      DEPENDS ${source} ${folder}/compile_flags.txt DEPFILE ${bitcode}.d
      COMMAND ${CMAKE_CXX_COMPILER} @${PROJECT_SOURCE_DIR}/${folder}/compile_flags.txt
        -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include
        -MD -MF ${bitcode}.d -emit-llvm -c ${source} -o ${bitcode})
    list(APPEND parts ${bitcode})
  endforeach()
  add_custom_command(OUTPUT ${resources}/lib/${library}.bc DEPENDS ${parts}
    COMMAND ${environment}/bin/llvm-link ${parts} -o ${resources}/lib/${library}.bc)
  add_custom_target(${library} ALL DEPENDS ${resources}/lib/${library}.bc)
endfunction()

add_builtins(cpu_builtins src/device/cpu/builtins)  # The CPU's versions of GPU instructions.
add_builtins(autodiff_builtins src/autodiff/builtins)
