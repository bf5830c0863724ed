#ifndef SLUICE_REPLAY_REPLAY_H
#define SLUICE_REPLAY_REPLAY_H

/* `sluice replay`. argv[0] is the command's name. Returns the exit status. */
int replay_command(int argc, char **argv);

#endif
