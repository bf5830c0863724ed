#ifndef SLUICE_DOCTOR_COMMAND_H
#define SLUICE_DOCTOR_COMMAND_H

/* `sluice doctor`. argv[0] is the command's name. Returns the exit status. */
int doctor_command(int argc, char **argv);

#endif
