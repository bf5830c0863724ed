/* sluice config: the settings in effect, and where each came from. */
#ifndef SLUICE_CLI_CONFIG_H
#define SLUICE_CLI_CONFIG_H

/* argv[0] is the command's name. Returns the exit status. */
int config_command(int argc, char **argv);

#endif
