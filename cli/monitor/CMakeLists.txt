add_library(sluice_monitor_commands STATIC
  as_json.c ask.c live.c metrics.c peers.c steer.c table.c top.c)
target_link_libraries(sluice_monitor_commands PUBLIC sluice_cli_support)
