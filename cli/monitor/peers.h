/* The processes that have a control socket, and what they have answered. */
#ifndef SLUICE_CLI_MONITOR_PEERS_H
#define SLUICE_CLI_MONITOR_PEERS_H

#include "base/array.h"
#include "base/endpoint.h"
#include "base/settings.h"
#include "base/wire.h"

typedef enum peer_state {
    PEER_CONNECTING,
    PEER_READING,
    PEER_ANSWERED,
    PEER_FAILED, /* `error` says how */
    PEER_SKIPPED /* gone, another user's, or not the one wanted */
} peer_state;

typedef struct peer {
    endpoint_name name;
    peer_state state;
    int descriptor; /* or -1 */
    int pid;
    bool foreign;     /* it is outside our pid namespace, and `pid` is its own view */
    endpoint_name id; /* what --pid takes: the pid or, where that will not do, "1234@9f3c01ab" */
    size_t received;
    wire_header header;
    wire_row *rows; /* once answered: by device, each device's own row before its tags */
    size_t row_count;
    char error[FAILURE_MESSAGE_SIZE]; /* fit for a terminal */
} peer;

typedef struct peer_list {
    ARRAY(peer) all;
    DIR *directory; /* NULL if the sockets are abstract */
} peer_list;

/* Lists the sockets. On failure too, the caller calls peers_free. */
sluice_status peers_find(peer_list *peers, const control_choice *control, failure *why);
void peers_free(peer_list *peers);

/* The id that holds in any namespace. */
const char *peer_long_id(const peer *self);

/* Drops the skipped ones, orders the rest by pid, and gives each its id. */
void peers_settle(peer_list *peers);

static inline bool row_is_tag(const wire_row *row) {
    return (row->flags & WIRE_ROW_TAG) != 0;
}

/* A card's UUID as nvidia-smi writes it. */
typedef struct uuid_text {
    char text[48];
} uuid_text;

uuid_text row_uuid(const wire_row *row);

/* A device's row for the next card by UUID: the first after NULL, and NULL after the last. */
const wire_row *peers_next_card(const peer_list *peers, const wire_row *previous);

#endif
