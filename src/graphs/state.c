#include "graphs/state.h"

#include "pool/owner.h"
#include "pool/tags.h"

#include <stdlib.h>

sluice_status captures_prepare(pool *self, failure *why) {
    if (!self->captures)
        self->captures = calloc(1, sizeof *self->captures);
    return self->captures ? SLUICE_OK : FAIL_HOST_MEMORY(why);
}

/* A reset ends all captures, and sets `captures_announced` to 0. */
size_t count_announcements(const pool *self) {
    captures *known = self->captures;
    while (known && known->announcements.count > self->streams.captures_announced)
        known->announcements.items[--known->announcements.count].timeline->users--;
    return self->streams.captures_announced;
}

sluice_status graph_use_create(pool *self, const char *default_tag, owner **made, failure *why) {
    account *payer = NULL;
    TRY(captures_prepare(self, why));
    TRY(tag_thread_account(self, default_tag, &payer, why));
    graph_use *graphs = calloc(1, sizeof *graphs);
    *made = graphs ? owner_create(self, payer) : NULL;
    if (!*made) {
        free(graphs);
        return FAIL_HOST_MEMORY(why);
    }
    (*made)->graph_use = graphs;
    return SLUICE_OK;
}

void add_graph(owner *graph_pool) {
    if (graph_pool->freeze.graphs++ == 0)
        graph_pool->graph_use->has_captured = graph_pool->graph_use->may_be_capturing = false;
}

void graph_pool_live_with_handle(owner *graph_pool) {
    if (!graph_pool->graph_use->lives_with_handle)
        add_graph(graph_pool);
    graph_pool->graph_use->lives_with_handle = true;
}
