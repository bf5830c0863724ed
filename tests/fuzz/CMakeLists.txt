add_library(fuzz_support STATIC fuzz.c)
target_link_libraries(fuzz_support PUBLIC sluice_base)

# add_fuzz_target(NAME LIBRARY...): a test that replays corpus/NAME and, in the build that `run`
# makes, a fuzzer.
function(add_fuzz_target name)
  add_executable(corpus_${name} fuzz_${name}.c corpus_main.c)
  target_link_libraries(corpus_${name} PRIVATE fuzz_support ${ARGN})
  file(GLOB corpus CONFIGURE_DEPENDS corpus/${name}/*)
  add_test(NAME fuzz.${name} COMMAND corpus_${name} ${corpus})
  if(SLUICE_SANITIZE MATCHES fuzzer-no-link)
    add_executable(fuzz_${name} fuzz_${name}.c libfuzzer_entry.c)
    target_link_libraries(fuzz_${name} PRIVATE fuzz_support ${ARGN})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endif()
endfunction()

add_fuzz_target(settings)
add_fuzz_target(trace sluice_replay)
add_fuzz_target(request)
add_fuzz_target(reply sluice_monitor_commands)
