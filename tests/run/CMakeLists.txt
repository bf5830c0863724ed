add_library(run_support STATIC served.c spilling.c)
target_link_libraries(run_support PUBLIC sim_harness sluice)

set(launch ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sluice run --headroom 0 --idle never --control false)
set(spilling --limit 1GiB --spill 256MiB --log error)

# add_launched_suite(NAME DRIVER...): a driver is a simulated version, or gpu.
function(add_launched_suite suite)
  add_executable(test_run_${suite} test_${suite}.c)
  target_link_libraries(test_run_${suite} PRIVATE run_support)
  if(suite STREQUAL serve_all)
    list(APPEND launch --serve all)
  endif()
  if(suite STREQUAL spill_stress)
    list(APPEND launch --limit 1GiB --spill 1GiB --log error)
  elseif(suite MATCHES "^spill")
    list(APPEND launch ${spilling})
  endif()
  if(SLUICE_SANITIZE)
    list(REMOVE_ITEM ARGN 11.2) # The oldest and the newest are enough there.
  endif()
  foreach(driver ${ARGN})
    set(name run.${suite}.${driver})
    set(folder ${PROJECT_BINARY_DIR}/sim/${driver})
    if(driver STREQUAL gpu)
      add_test(NAME ${name} COMMAND ${launch} -- $<TARGET_FILE:test_run_${suite}> libcuda.so.1)
      set_tests_properties(${name} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 RUN_SERIAL ON)
    else()
      add_test(NAME ${name}
               COMMAND ${launch} -- $<TARGET_FILE:test_run_${suite}> ${folder}/libcuda.so.1)
      set_tests_properties(${name} PROPERTIES ENVIRONMENT "LD_LIBRARY_PATH=${folder}")
    endif()
  endforeach()
endfunction()

add_launched_suite(routes 13.0)
target_link_libraries(test_run_routes PRIVATE sluice_sim)
add_launched_suite(pools 11.0 11.2 13.0 gpu)
add_launched_suite(streams 11.0 11.2 13.0 gpu)
add_launched_suite(captures 13.0 gpu)
add_launched_suite(foreign 13.0 gpu)
add_launched_suite(serve_all 11.0 13.0 gpu)
add_launched_suite(spill 13.0 gpu)
add_launched_suite(spill_heat 13.0 gpu)
add_launched_suite(spill_stress 13.0 gpu)
add_launched_suite(spill_simulated 13.0)
target_link_libraries(test_run_spill_simulated PRIVATE sluice_sim)
set_target_properties(test_run_spill_simulated PROPERTIES ENABLE_EXPORTS ON)
add_launched_suite(machines 11.0 11.2 13.0)
add_launched_suite(ipc 13.0)

add_library(traced_driver SHARED traced_driver.c)
target_compile_definitions(traced_driver PRIVATE SIMULATOR="$<TARGET_FILE:sluice_sim>")
target_link_libraries(traced_driver PRIVATE -Wl,--no-as-needed sluice_sim ${CMAKE_DL_LIBS})
set_target_properties(traced_driver PROPERTIES C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_executable(test_run_spill_traced test_spill_traced.c)
target_link_libraries(test_run_spill_traced PRIVATE run_support traced_driver)
add_test(NAME run.spill_traced
         COMMAND ${launch} ${spilling} --driver $<TARGET_FILE:traced_driver> --
                 $<TARGET_FILE:test_run_spill_traced> $<TARGET_FILE:traced_driver>)

add_executable(tenant tenant.c) # for tests/cli
target_link_libraries(tenant PRIVATE run_support)

# Python cannot preload a sanitized library, and the C suites cover that library's code.
if(SLUICE_SANITIZE)
  return()
endif()

# What the Python tests run and load, all in this folder of the build tree.
foreach(client tensorflow_client model_server)
  add_executable(${client} ${client}.c)
  target_link_libraries(${client} PRIVATE sim_harness)
  set_target_properties(${client} PROPERTIES ENABLE_EXPORTS ON C_VISIBILITY_PRESET default
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

function(add_loadable name source)
  add_library(${name} MODULE ${source})
  target_compile_definitions(${name} PRIVATE ${ARGN})
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES PREFIX "" C_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

add_loadable(stand_in stand_in.c)
add_loadable(stand_in_tensorflow stand_in.c TENSORFLOW)
add_loadable(interposer_1 interposer.c DIGIT=1)
add_loadable(interposer_2 interposer.c DIGIT=2)

add_pytest(run.launcher tests/run -m "not gpu")
add_pytest(run.frameworks.gpu tests/run -m gpu)
set_tests_properties(run.frameworks.gpu PROPERTIES LABELS gpu RUN_SERIAL ON)
