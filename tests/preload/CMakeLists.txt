add_executable(test_preload_ledger test_ledger.c ${PROJECT_SOURCE_DIR}/preload/ledger.c)
target_link_libraries(test_preload_ledger PRIVATE sluice_frameworks)
add_test(NAME preload.ledger COMMAND test_preload_ledger)

# add_late_library(TARGET FILE SOURCE LIBRARY...): a stand-in that the tests load by its path.
function(add_late_library target file source)
  add_stand_in(${target} ${file}.so ${source})
  target_link_libraries(${target} PRIVATE ${ARGN})
  add_dependencies(test_preload_late ${target})
endfunction()

add_executable(test_preload_late test_late.c)
target_link_libraries(test_preload_late PRIVATE sim_harness sluice)
target_compile_definitions(test_preload_late PRIVATE STAND_INS="${CMAKE_CURRENT_BINARY_DIR}/"
                           PRELOAD="$<TARGET_FILE:sluice_preload>")
add_dependencies(test_preload_late sluice_preload)
add_late_library(preload_runtime libcudart runtime.c ${CMAKE_DL_LIBS})
add_late_library(preload_pytorch libc10_cuda runtime_user.c preload_runtime)
add_late_library(preload_dali libdali runtime_user.c preload_runtime)
add_late_library(preload_other libother runtime_user.c preload_runtime)
add_late_library(preload_jax xla_cuda_plugin driver_user.c sluice_sim -Wl,-z,relro,-z,now)
add_late_library(preload_tensorflow libtensorflow_framework driver_user.c sluice_sim -Wl,-z,lazy)

set(suites_with_owners fences marks other_contexts owned owned_captures)

# Linked before the C library, the preload library acts as if it were preloaded.
foreach(suite around captures contexts sight ${suites_with_owners})
  add_executable(test_preload_${suite} test_${suite}.c)
  target_link_libraries(test_preload_${suite} PRIVATE sim_harness -Wl,--no-as-needed sluice_preload sluice)
endforeach()

# PyTorch calls a shared runtime, and CuPy has one linked in.
function(add_owner target file)
  add_stand_in(${target} owners/${file}.so ${ARGN})
  foreach(suite ${suites_with_owners})
    add_dependencies(test_preload_${suite} ${target})
  endforeach()
endfunction()

add_owner(owned_runtime libcudart caller_runtime.c)
add_owner(owned_pytorch libc10_cuda caller_user.c)
add_owner(owned_dali libdali caller_user.c)
add_owner(owned_cupy cupy_backends/cuda/api/runtime caller_user.c caller_runtime.c)
target_link_libraries(owned_pytorch PRIVATE owned_runtime)
target_link_libraries(owned_dali PRIVATE owned_runtime)
target_link_options(owned_cupy PRIVATE LINKER:-Bsymbolic)
foreach(suite ${suites_with_owners})
  target_compile_definitions(test_preload_${suite} PRIVATE
                             STAND_INS="${CMAKE_CURRENT_BINARY_DIR}/owners/")
endforeach()

set(simulator ${PROJECT_BINARY_DIR}/sim/13.0)
foreach(suite late around captures contexts fences owned owned_captures)
  add_test(NAME preload.${suite} COMMAND test_preload_${suite} ${simulator}/libcuda.so.1)
  set_tests_properties(preload.${suite} PROPERTIES ENVIRONMENT
                       "LD_LIBRARY_PATH=${simulator};SLUICE=headroom=0,control=false")
endforeach()

# These test the library's side too, and have the names by which scripts/mutants.py finds a suite.
foreach(suite marks other_contexts)
  add_custom_target(${suite}_tests DEPENDS test_preload_${suite} sluice_sim)
  add_test(NAME ${suite}.sim COMMAND test_preload_${suite} ${simulator}/libcuda.so.1)
  set_tests_properties(${suite}.sim PROPERTIES ENVIRONMENT
                       "LD_LIBRARY_PATH=${simulator};SLUICE=headroom=0,control=false")
endforeach()

# The calls that it does not define are found in the simulator, so that must stay linked.
add_stand_in(preload_future future/libcuda.so.1 future_driver.c)
target_compile_definitions(preload_future PRIVATE SIMULATOR_PATH="$<TARGET_FILE:sluice_sim>")
target_link_libraries(preload_future PRIVATE -Wl,--no-as-needed,-Bsymbolic sluice_sim ${CMAKE_DL_LIBS})

function(add_plug_in target)
  add_stand_in(preload_${target} lib${target}.so plug_in.c)
  target_link_libraries(preload_${target} PRIVATE preload_future ${CMAKE_DL_LIBS} ${ARGN})
  add_dependencies(test_preload_sight preload_${target})
endfunction()

add_plug_in(plug_in -Wl,-z,lazy)
add_plug_in(future_user)
target_compile_definitions(preload_future_user PRIVATE LINKS_TO_THE_FUTURE)
target_compile_definitions(test_preload_sight PRIVATE STAND_INS="${CMAKE_CURRENT_BINARY_DIR}/")
set(future ${CMAKE_CURRENT_BINARY_DIR}/future)
add_test(NAME preload.sight COMMAND test_preload_sight ${future}/libcuda.so.1)
set_tests_properties(preload.sight PROPERTIES ENVIRONMENT
                     "LD_LIBRARY_PATH=${future};SLUICE=headroom=0,control=false")

if(NOT SLUICE_SANITIZE)
  # A sanitizer refuses RTLD_DEEPBIND.
  target_compile_definitions(test_preload_sight PRIVATE MAY_BIND_DEEPLY)
  add_plug_in(bare_plug_in -nostartfiles -Wl,-z,relro,-z,now)
  add_late_library(preload_wrapper libwrapper dlsym_wrapper.c ${CMAKE_DL_LIBS})
  add_pytest(preload.launcher tests/preload)
endif()
