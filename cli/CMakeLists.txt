add_library(sluice_cli_support STATIC json.c options.c own_files.c)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(sluice_cli_support PRIVATE BIN_TO_LIB="${bin_to_lib}")
target_include_directories(sluice_cli_support PUBLIC .)
target_link_libraries(sluice_cli_support PUBLIC sluice_base)

# Every command includes options.h and json.h.
include_directories(.)
add_subdirectory(monitor)
add_subdirectory(replay)
add_subdirectory(report)
add_subdirectory(doctor)
add_subdirectory(run)

add_executable(sluice_cli config.c main.c)
target_compile_definitions(sluice_cli PRIVATE SLUICE_VERSION="${PROJECT_VERSION}")
target_link_libraries(sluice_cli PRIVATE
  sluice_run_command sluice_monitor_commands sluice_replay_command sluice_report_command
  sluice_doctor_command sluice_cli_support)
set_target_properties(sluice_cli PROPERTIES OUTPUT_NAME sluice INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
# The library loads it at run time, for --simulate.
add_dependencies(sluice_cli sluice_sim)
install(TARGETS sluice_cli)
