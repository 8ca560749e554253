cmake_minimum_required(VERSION 3.21)
project(examples LANGUAGES C CXX)

find_package(weald REQUIRED)

add_executable(tour_cpp tour.cpp)
target_link_libraries(tour_cpp PRIVATE weald::weald)

add_executable(tour_c tour.c)
target_link_libraries(tour_c PRIVATE weald::c)
