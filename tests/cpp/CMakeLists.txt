# The tests compile their own programs, since the project needs no C++ compiler.
if(NOT SLUICE_SANITIZE)
  add_pytest(cpp.buffer tests/cpp -m "not gpu" -k buffer)
  add_pytest(cpp.resource tests/cpp -m "not gpu" -k "not buffer")
  add_pytest(cpp.gpu tests/cpp -m gpu)
  set_tests_properties(cpp.gpu PROPERTIES LABELS gpu)
endif()
