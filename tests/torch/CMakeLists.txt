# Python cannot load a sanitized library.
if(TARGET sluice_python AND NOT SLUICE_SANITIZE)
  add_pytest(torch.build tests/torch/test_torch_build.py)
  add_pytest(torch.gpu tests/torch -m gpu)
  set_tests_properties(torch.gpu PROPERTIES LABELS gpu)
endif()
