# Read by CTest, with `part` and `program` set. The program lists "VARIANT TIMEOUT" lines.
execute_process(COMMAND "${program}" --list OUTPUT_VARIABLE listing RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  # It fails in the same way as a test, so that no test goes missing in silence.
  add_test(${part}.list "${program}" --list)
endif()

string(REGEX MATCHALL "[^\n]+" lines "${listing}")
foreach(line IN LISTS lines)
  string(REPLACE " " ";" fields "${line}")
  list(GET fields 0 variant)
  list(GET fields 1 timeout)
  add_test(${part}.${variant} "${program}" ${variant})
  set_tests_properties(${part}.${variant} PROPERTIES TIMEOUT ${timeout} SKIP_RETURN_CODE 77)
  if(variant MATCHES "[.]gpu$")
    set_tests_properties(${part}.${variant} PROPERTIES LABELS gpu RUN_SERIAL ON)
  endif()
endforeach()
