file(GLOB sources CONFIGURE_DEPENDS test_*.c)
add_sluice_tests(process ${sources} child.c memory.c stall.c)

# The calls that it does not define are found in the simulator, so that must stay linked.
add_library(stalling_driver MODULE stalling_driver.c)
target_compile_definitions(stalling_driver PRIVATE SIMULATOR_PATH="$<TARGET_FILE:sluice_sim>")
target_link_libraries(stalling_driver PRIVATE -Wl,--no-as-needed sluice_sim ${CMAKE_DL_LIBS})
target_compile_definitions(process_tests PRIVATE STALLING_DRIVER="$<TARGET_FILE:stalling_driver>")
add_dependencies(process_tests stalling_driver)

add_library(loading_driver MODULE loading_driver.c)
target_compile_definitions(loading_driver PRIVATE SIMULATOR_PATH="$<TARGET_FILE:sluice_sim>")
target_link_libraries(loading_driver PRIVATE -Wl,--no-as-needed sluice_sim ${CMAKE_DL_LIBS})
add_library(constructor_library MODULE constructor.c)
target_compile_definitions(process_tests PRIVATE LOADING_DRIVER="$<TARGET_FILE:loading_driver>"
                           CONSTRUCTOR_LIBRARY="$<TARGET_FILE:constructor_library>")
set_target_properties(process_tests PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(process_tests loading_driver constructor_library)

# Not linked to the library, or it could never be closed.
add_executable(reopen_test reopen.c)
target_link_libraries(reopen_test PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(reopen_test sluice sluice_sim)
add_test(NAME process.the_pool_outlives_dlclose COMMAND reopen_test $<TARGET_FILE:sluice>)
set_tests_properties(process.the_pool_outlives_dlclose PROPERTIES TIMEOUT 60 ENVIRONMENT
  "SLUICE=driver=sim,policy=dynamic,headroom=0,idle=100ms,control=false;SLUICE_SIM=memory=64MiB")
