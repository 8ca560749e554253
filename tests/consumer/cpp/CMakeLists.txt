# An outside project in C++20. It takes weald from WEALD_SOURCE if that is set.
cmake_minimum_required(VERSION 3.21)
project(cpp_consumer LANGUAGES CXX)

if(WEALD_SOURCE)
  add_subdirectory(${WEALD_SOURCE} weald EXCLUDE_FROM_ALL)
else()
  find_package(weald 0.1 REQUIRED)
endif()

add_compile_options(-Wall -Wextra -Werror)
link_libraries(weald::weald)

add_executable(score score.cpp)
add_executable(threads threads.cpp)
