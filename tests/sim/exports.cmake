# Fails unless LIBRARY exports exactly the calls and controls that the headers under ROOT list.
file(READ ${ROOT}/src/driver/cuda_abi.h calls)
file(READ ${ROOT}/sim/sluice_sim.h controls)
string(REGEX MATCHALL "X\\(cu[A-Za-z0-9_]+|, sluice_sim_[a-z_]+" declared "${calls}${controls}")
list(TRANSFORM declared REPLACE "^(X\\(|, )" "")
list(SORT declared)

execute_process(COMMAND ${NM} --dynamic --defined-only ${LIBRARY} OUTPUT_VARIABLE table)
string(REGEX MATCHALL "[^ \n]+\n" exported "${table}")
list(TRANSFORM exported STRIP)
list(SORT exported)

if(NOT exported OR NOT exported STREQUAL declared)
  message(FATAL_ERROR "exported: ${exported}\ndeclared: ${declared}")
endif()
