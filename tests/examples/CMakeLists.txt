if(NOT SLUICE_SANITIZE)
  add_pytest(examples.gpu tests/examples)
  set_tests_properties(examples.gpu PROPERTIES LABELS gpu RUN_SERIAL ON)
endif()
