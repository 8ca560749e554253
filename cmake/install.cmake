# The package that find_package(weald) reads. It is relocatable, so the wheel can carry it.
if(WEALD_PYTHON)
  set(CMAKE_INSTALL_BINDIR weald/bin)
  set(CMAKE_INSTALL_INCLUDEDIR weald/include)
  set(CMAKE_INSTALL_LIBDIR weald/lib)
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/weald)

install(DIRECTORY cpp/include/ TYPE INCLUDE)
install(TARGETS weald EXPORT wealdTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(WEALD_C)
  install(TARGETS weald_c EXPORT wealdTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endif()
install(EXPORT wealdTargets NAMESPACE weald:: DESTINATION ${package_dir})

configure_package_config_file(cmake/wealdConfig.cmake.in wealdConfig.cmake
  INSTALL_DESTINATION ${package_dir} NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(wealdConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/wealdConfig.cmake ${PROJECT_BINARY_DIR}/wealdConfigVersion.cmake
  DESTINATION ${package_dir})
