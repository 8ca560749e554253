if(WEALD_SHARED)
  set(linkage SHARED)
else()
  set(linkage STATIC)
endif()
add_library(weald_c ${linkage} errors.cpp explain.cpp file.cpp fit.cpp model.cpp predict.cpp)
add_library(weald::c ALIAS weald_c)
set_target_properties(weald_c PROPERTIES
  EXPORT_NAME c
  OUTPUT_NAME weald
  POSITION_INDEPENDENT_CODE ON
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
if(NOT WEALD_PYTHON)  # a wheel cannot hold the symbolic links
  set_target_properties(weald_c PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()

# Each unit would compile its own copy of what it uses of the core, so there is only one.
set_target_properties(weald_c PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

target_compile_definitions(weald_c PRIVATE WEALD_VERSION="${PROJECT_VERSION}")
target_include_directories(weald_c PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>)
# Users of the installed static library must link the threads, but need no Eigen.
target_link_libraries(weald_c PRIVATE $<BUILD_INTERFACE:weald_compiled> ${weald_threads})
weald_enable_warnings(weald_c)
if(UNIX AND NOT APPLE)
  target_link_options(weald_c PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()
