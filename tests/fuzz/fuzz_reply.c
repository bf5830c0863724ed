/* A reply from the control socket: what is accepted is in order, and what is shown stays text. */
#include "fuzz.h"

#include "monitor/ask.h"
#include "monitor/show.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MOST_BYTES = 65536 }; /* fits a socket's buffer, so that one thread can play both ends */

/* One peer that is already connected, by a socket pair, and has sent all that it will. */
static peer_list peer_that_sent(span bytes) {
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    REQUIRE(write(ends[1], bytes.start, bytes.length) == (ssize_t)bytes.length);
    close(ends[1]);
    peer_list peers = {0};
    REQUIRE(ARRAY_RESERVE(&peers.all, 1));
    peers.all.items[peers.all.count++] =
        (peer){.state = PEER_READING, .descriptor = ends[0], .pid = 1};
    return peers;
}

static void require_rows_in_order(const peer *sender) {
    for (size_t i = 0; i < sender->row_count; i++) {
        const wire_row *row = &sender->rows[i];
        REQUIRE(row->device < SETTINGS_MAX_DEVICES);
        if (!row_is_tag(row)) {
            REQUIRE(i == 0 || row[-1].device < row->device);
            continue;
        }
        REQUIRE(i > 0 && row[-1].device == row->device);
        REQUIRE(!row_is_tag(row - 1) || strcmp(row[-1].tag, row->tag) < 0);
    }
}

static void require_shown_as_text(void (*show)(FILE *, const peer_list *), const peer_list *peers) {
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    REQUIRE(out != NULL);
    show(out, peers);
    REQUIRE(fclose(out) == 0);
    for (span rest = {text, length}; rest.length > 0;) {
        size_t end = span_find(rest, '\n');
        REQUIRE(end < rest.length && is_printable_text(span_before(rest, end)));
        rest = span_after(rest, end + 1);
    }
    free(text);
}

bool fuzz_input(span input) {
    peer_list peers = peer_that_sent(span_before(input, min_u64(input.length, MOST_BYTES)));
    failure why;
    REQUIRE(ask(&peers, &(question){.request = "", .seconds = 60}, &why) == SLUICE_OK);
    REQUIRE(peers.all.count == 1);
    const peer *sender = &peers.all.items[0];
    REQUIRE(sender->descriptor == -1);
    bool accepted = sender->state == PEER_ANSWERED;
    if (accepted) {
        REQUIRE(sizeof(wire_header) + sender->row_count * sizeof(wire_row) <= input.length);
        require_rows_in_order(sender);
    } else {
        REQUIRE(sender->state == PEER_FAILED && sender->row_count == 0);
        require_message(sender->error);
    }
    require_shown_as_text(show_table, &peers);
    require_shown_as_text(show_metrics, &peers);
    peers_free(&peers);
    return accepted;
}
