#ifndef SLUICE_CLI_RUN_RUN_H
#define SLUICE_CLI_RUN_RUN_H

/* Returns only if the program was not started. */
int run_program_command(int argc, char **argv);

#endif
