# add_pytest(NAME ARGUMENT...)
function(add_pytest name)
  add_test(NAME ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
           COMMAND ${PROJECT_SOURCE_DIR}/scripts/python -B -m pytest -q -p no:cacheprovider
                   --skip-status=77 ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
    "SLUICE_BUILD=${PROJECT_BINARY_DIR}")
endfunction()

# add_stand_in(TARGET PATH SOURCE...): a library under another's name, at PATH in this build folder.
function(add_stand_in target path)
  get_filename_component(folder ${CMAKE_CURRENT_BINARY_DIR}/${path} DIRECTORY)
  get_filename_component(name ${path} NAME)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name} SUFFIX ""
                        LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()

add_subdirectory(support)
file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(TRANSFORM parts REPLACE /CMakeLists.txt "")
list(REMOVE_ITEM parts support)
foreach(part ${parts})
  add_subdirectory(${part})
endforeach()

add_pytest(cli.live tests/cli -m "not gpu" --ignore-glob=*/test_replay* --ignore-glob=*/test_lending*
           --ignore-glob=*/test_stepping_aside*)
# These mostly sleep. The sanitizers get the ones with the most going on at once.
if(SLUICE_SANITIZE)
  set(chosen -k "eight or being_released or (starves and 2) or (killed and True-9)")
endif()
add_pytest(cli.stepping_aside tests/cli/test_stepping_aside.py -m "not gpu" ${chosen})
add_pytest(cli.lending tests/cli/test_lending.py -m "not gpu")
# Replay has one thread, and takes many minutes under ThreadSanitizer.
if(NOT SLUICE_SANITIZE MATCHES thread)
  add_pytest(cli.replay tests/cli -m "not gpu" -k "test_replay and not test_replay_traces")
endif()
add_pytest(cli.gpu tests/cli -m gpu)
set_tests_properties(cli.gpu PROPERTIES LABELS gpu RUN_SERIAL ON)

# A sanitized library is not what users install, the scripts are the same in every build, and
# the recorded traces take long.
if(NOT SLUICE_SANITIZE)
  add_pytest(cli.traces tests/cli/test_replay_traces.py -m "not gpu")
  add_pytest(install tests/install)
  add_pytest(scripts tests/scripts)
endif()
