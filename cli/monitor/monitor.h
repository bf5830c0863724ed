/* The commands that see and steer running processes. */
#ifndef SLUICE_CLI_MONITOR_MONITOR_H
#define SLUICE_CLI_MONITOR_MONITOR_H

int top_command(int argc, char **argv);
int trim_command(int argc, char **argv);
int limit_command(int argc, char **argv);

#endif
