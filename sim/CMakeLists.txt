add_library(sluice_sim SHARED
  addresses.c capture.c checker.c clock.c contents.c context.c device.c entry.c event.c executable.c
  graph.c handles.c history.c ipc.c launch.c manual_time.c mapping.c pinned.c reset.c schedule.c
  segment.c setup.c share.c spans.c stream.c support.c user_object.c vmm.c work.c)
target_link_libraries(sluice_sim PRIVATE Threads::Threads)

# It stays loaded, like the real driver: exiting threads still call into it.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(sluice_sim PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(sluice_sim PROPERTIES LINK_DEPENDS ${exports} C_VISIBILITY_PRESET default)

install(TARGETS sluice_sim LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
