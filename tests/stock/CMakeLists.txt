# Python cannot load a sanitized library.
if(TARGET sluice_python AND NOT SLUICE_SANITIZE)
  add_pytest(stock.runner tests/stock -m "not gpu")
  add_pytest(stock.gpu tests/stock -m gpu)
  set_tests_properties(stock.gpu PROPERTIES LABELS gpu)
endif()
