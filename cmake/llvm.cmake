# Defines `static_llvm`: Clang and LLVM as archives, with the X86 and NVPTX targets only.
# Their own CMake packages would pull in the shared libraries.
execute_process(COMMAND ${environment}/bin/llvm-config --link-static --libnames
  x86 nvptx orcjit passes linker option coverage lto frontendopenmp frontenddriver frontendhlsl
  windowsdriver plugins
  OUTPUT_VARIABLE archives OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
separate_arguments(archives)
foreach(part CodeGen Frontend Driver Options Serialization Parse Sema APINotes Analysis
    AnalysisLifetimeSafety ASTMatchers Edit AST Lex Basic Support)
  list(APPEND archives libclang${part}.a)
endforeach()
list(TRANSFORM archives PREPEND ${environment}/lib/)

add_library(static_llvm INTERFACE)
target_include_directories(static_llvm SYSTEM INTERFACE ${environment}/include)
target_link_libraries(static_llvm INTERFACE ${archives} z zstd dl pthread rt)
