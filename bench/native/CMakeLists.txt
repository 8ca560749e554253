# The same functions over the C and the C++ interface, as modules for ctypes.
cmake_minimum_required(VERSION 3.21)
project(native_bench LANGUAGES C CXX)

add_subdirectory(../.. weald)

add_library(c_shim MODULE c_shim.c)
target_link_libraries(c_shim PRIVATE weald::c)

add_library(cpp_shim MODULE cpp_shim.cpp)
target_link_libraries(cpp_shim PRIVATE weald::weald)
set_target_properties(cpp_shim PROPERTIES CXX_VISIBILITY_PRESET hidden)
