cmake_minimum_required(VERSION 3.21)
project(weald_tests LANGUAGES CXX)

option(WEALD_SANITIZE "Run under AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
set(WEALD_WERROR ON CACHE BOOL "")
set(WEALD_C OFF CACHE BOOL "")
add_subdirectory(../.. weald EXCLUDE_FROM_ALL)

# Compiling the core takes most of the time, so all tests share one unit.
file(GLOB tests CONFIGURE_DEPENDS test_*.cpp)
add_executable(weald_tests main.cpp fuzz/read_model.cpp ${tests})
set_target_properties(weald_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(weald_tests PRIVATE weald::weald)
target_compile_definitions(weald_tests PRIVATE _GLIBCXX_ASSERTIONS)
weald_enable_warnings(weald_tests)

if(WEALD_SANITIZE)
  # The checks of each pointer would dominate the compile time, and AddressSanitizer finds most of
  # what they do.
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
                 -fno-sanitize=null,alignment,pointer-overflow,vptr)
  target_compile_options(weald_tests PRIVATE ${sanitizers} -g1)
  target_link_options(weald_tests PRIVATE ${sanitizers})
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  set(fuzzing -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  add_executable(weald_fuzz EXCLUDE_FROM_ALL fuzz/read_model.cpp fuzz/mutate.cpp)
  target_link_libraries(weald_fuzz PRIVATE weald::weald ${fuzzing})
  target_compile_options(weald_fuzz PRIVATE ${fuzzing} -O1 -gline-tables-only)
endif()

enable_testing()
add_test(NAME weald_tests COMMAND weald_tests)
