/* Puts one request to many processes at once, so that all the silent ones cost one timeout. */
#ifndef SLUICE_CLI_MONITOR_ASK_H
#define SLUICE_CLI_MONITOR_ASK_H

#include "peers.h"

typedef struct question {
    const char *request; /* the whole line */
    int seconds;         /* to wait for the replies */
    const char *only;    /* the pid or long id of the process to ask, or NULL for all */
} question;

/* Leaves in `peers` those that were asked, each answered or failed. */
sluice_status ask(peer_list *peers, const question *asked, failure *why);

#endif
