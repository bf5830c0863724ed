file(GLOB sources CONFIGURE_DEPENDS test_*.c)
add_sluice_tests(explain ${sources} advised.c traced.c ../graphs/capturing.c)

add_library(mock_nvml SHARED mock_nvml.c)
set_target_properties(mock_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
                                           LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(explain_tests PRIVATE MOCK_NVML="$<TARGET_FILE:mock_nvml>"
                           SAMPLE_TRACE="${CMAKE_CURRENT_SOURCE_DIR}/trace-v1.csv")
add_dependencies(explain_tests mock_nvml)

if(NOT SLUICE_SANITIZE)
  add_pytest(explain.gpu tests/explain -m gpu)
  set_tests_properties(explain.gpu PROPERTIES LABELS gpu)
endif()
