#ifndef SLUICE_REPORT_COMMAND_H
#define SLUICE_REPORT_COMMAND_H

/* `sluice report`. argv[0] is the command's name. Returns the exit status. */
int report_command(int argc, char **argv);

#endif
