install(FILES README.md DESTINATION share/doc/kautopsy)
install(FILES LICENSE DESTINATION share/doc/kautopsy RENAME copyright)
install(DIRECTORY docs DESTINATION share/doc/kautopsy)

# Both find the installation from their own place, so it can be moved.
configure_file(cmake/kautopsy.pc.in kautopsy.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/kautopsy.pc DESTINATION lib/pkgconfig)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(kautopsy-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/kautopsy-config-version.cmake DESTINATION lib/cmake/kautopsy)
install(EXPORT kautopsy NAMESPACE kautopsy:: FILE kautopsy-config.cmake DESTINATION lib/cmake/kautopsy)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The kautopsy project")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# For the headers of OpenCL C, which the instrumenter reads.
set(CPACK_DEBIAN_PACKAGE_DEPENDS libclang-common-19-dev)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "pocl-opencl-icd | opencl-icd, llvm-spirv-19 | llvm-spirv-15")
include(CPack)
