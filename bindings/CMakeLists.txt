find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 REQUIRED CONFIG)

# Link-time optimization would double the time to install, and gains nothing on inlined kernels.
pybind11_add_module(_core NO_EXTRAS
  fit.cpp file.cpp predict.cpp points.cpp centering.cpp model.cpp importance.cpp little_bags.cpp
  explain.cpp calls.cpp module.cpp)
# Each unit would compile pybind11 and its part of the core again, so there is only one.
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(_core PRIVATE weald_compiled)
weald_enable_warnings(_core)
install(TARGETS _core LIBRARY DESTINATION weald)
