# The pages are the same in every build, and the tests compile their own programs.
if(TARGET sluice_python AND NOT SLUICE_SANITIZE)
  add_pytest(docs tests/docs -m "not gpu")
  add_pytest(docs.gpu tests/docs -m gpu)
  set_tests_properties(docs.gpu PROPERTIES LABELS gpu)
endif()
