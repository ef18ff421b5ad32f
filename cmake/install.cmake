# Installs into the environment that has the dependencies. A wheel unpacks to the same layout.
cmake_path(RELATIVE_PATH Python_SITEARCH BASE_DIRECTORY ${environment} OUTPUT_VARIABLE packages)
file(RELATIVE_PATH packages_to_libraries ${Python_SITEARCH} ${environment}/lib)
set(top .)
if(SKBUILD)
  set(top ${SKBUILD_DATA_DIR})
  set(packages ${SKBUILD_PLATLIB_DIR})
endif()

set_target_properties(libcuvee cuvee cuvee-jupyter PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
set_target_properties(_cuvee PROPERTIES INSTALL_RPATH "$ORIGIN/${packages_to_libraries}")
install(TARGETS cuvee cuvee-jupyter DESTINATION ${top}/bin)
install(TARGETS libcuvee DESTINATION ${top}/lib)
install(TARGETS _cuvee DESTINATION ${packages})
install(DIRECTORY python/ DESTINATION ${packages} PATTERN __pycache__ EXCLUDE)

set(share ${top}/share/cuvee)
install(DIRECTORY include/ DESTINATION ${share}/include/cuvee)
install(FILES ${resources}/lib/cpu_builtins.bc ${resources}/lib/autodiff_builtins.bc
  DESTINATION ${share}/lib)
# Clang's headers belong with the Clang that is linked in. Its omp.h is only a link.
install(DIRECTORY ${clang_headers}/ DESTINATION ${share}/include/clang PATTERN omp.h EXCLUDE)
install(FILES ${environment}/include/omp.h DESTINATION ${share}/include/clang)
file(WRITE ${PROJECT_BINARY_DIR}/borrowed.txt "${borrowed}")
install(FILES ${PROJECT_BINARY_DIR}/borrowed.txt DESTINATION ${share})
