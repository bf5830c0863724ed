foreach(subject settings size text wire)
  add_executable(test_${subject}_parsing test_${subject}.c)
  target_link_libraries(test_${subject}_parsing PRIVATE sluice_base)
  add_test(NAME settings.${subject} COMMAND test_${subject}_parsing)
endforeach()

add_executable(test_settings_docs test_docs.c)
target_link_libraries(test_settings_docs PRIVATE sluice_base)
add_test(NAME settings.docs COMMAND test_settings_docs ${PROJECT_SOURCE_DIR}/docs/memory.md)
