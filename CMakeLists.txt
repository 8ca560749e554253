cmake_minimum_required(VERSION 3.21)
project(weald VERSION 0.1.0 LANGUAGES C CXX)

option(WEALD_OPENMP "Use threads" ON)
option(WEALD_C "Build the C library, weald::c" ON)
option(WEALD_SHARED "Make the C library shared, and not static" ON)
option(WEALD_INSTALL "Install the headers, the library and the CMake package" ${PROJECT_IS_TOP_LEVEL})
option(WEALD_PYTHON "Build the Python extension" OFF)
option(WEALD_WERROR "Treat warnings in weald's own sources as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(weald_eigen_suffix cmeel.prefix/share/eigen3/cmake)  # where pip puts it
find_package(Eigen3 REQUIRED CONFIG PATH_SUFFIXES ${weald_eigen_suffix})
find_package(Threads REQUIRED)
set(weald_threads Threads::Threads)
if(WEALD_OPENMP)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  list(APPEND weald_threads OpenMP::OpenMP_CXX)
endif()

add_library(weald INTERFACE)
add_library(weald::weald ALIAS weald)
target_include_directories(weald INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>)
target_compile_features(weald INTERFACE cxx_std_20)
target_link_libraries(weald INTERFACE Eigen3::Eigen ${weald_threads})
# Fused multiply-add would make results depend on the processor. Vectors are passed only between
# inlined functions, so the warning about their calling convention does not apply.
target_compile_options(weald INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno;-Wno-psabi>")

function(weald_enable_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra $<$<BOOL:${WEALD_WERROR}>:-Werror>)
endfunction()

if(WEALD_C OR WEALD_PYTHON)
  add_subdirectory(cpp/compiled)
endif()
if(WEALD_C)
  add_subdirectory(cpp/src)
endif()
if(WEALD_PYTHON)
  add_subdirectory(bindings)
endif()
if(WEALD_INSTALL)
  include(cmake/install.cmake)
endif()
