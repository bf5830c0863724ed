# Python cannot load a sanitized library.
if(TARGET sluice_python AND NOT SLUICE_SANITIZE)
  add_pytest(upstream.compare tests/upstream/test_compare.py)
endif()
