# An outside project in C99. It takes weald from WEALD_SOURCE if that is set.
cmake_minimum_required(VERSION 3.21)
project(c_consumer LANGUAGES C)

if(WEALD_SOURCE)
  enable_language(CXX)  # a static weald::c needs it
  add_subdirectory(${WEALD_SOURCE} weald)
else()
  find_package(weald 0.1 REQUIRED)
endif()
find_package(Threads REQUIRED)

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_options(-Wall -Wextra -Werror -pedantic)
link_libraries(weald::c Threads::Threads)

add_executable(score score.c csv.c)
add_executable(train train.c csv.c)
add_executable(mistakes mistakes.c)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_executable(footprint footprint.c)
  target_link_libraries(footprint PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(footprint PROPERTIES ENABLE_EXPORTS ON)
endif()
