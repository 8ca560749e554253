set(sources ${CMAKE_CURRENT_SOURCE_DIR}/registry.cpp ${CMAKE_CURRENT_SOURCE_DIR}/shap.cpp)
if(WEALD_PYTHON)
  add_library(weald_compiled OBJECT ${sources})
  set_target_properties(weald_compiled PROPERTIES
    UNITY_BUILD ON
    POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  weald_enable_warnings(weald_compiled)
  set(scope PUBLIC)
else()
  # The C library is the only user, so the sources join its unit.
  add_library(weald_compiled INTERFACE)
  target_sources(weald_compiled INTERFACE ${sources})
  set(scope INTERFACE)
endif()
target_include_directories(weald_compiled ${scope} ${PROJECT_SOURCE_DIR}/cpp)
target_link_libraries(weald_compiled ${scope} weald)
