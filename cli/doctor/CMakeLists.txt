add_library(sluice_doctor_command STATIC
  command.c diagnose.c installed.c probe.c pytorch.c self_test.c show.c)
target_link_libraries(sluice_doctor_command PUBLIC sluice_replay_command sluice_frameworks)
