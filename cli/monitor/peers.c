#include "peers.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static sluice_status add_if_endpoint(peer_list *peers, span name, failure *why) {
    int pid = endpoint_name_pid(name);
    if (pid == 0)
        return SLUICE_OK;
    if (!ARRAY_RESERVE(&peers->all, 1))
        return FAIL_HOST_MEMORY(why);
    peer *added = &peers->all.items[peers->all.count++];
    *added = (peer){.descriptor = -1, .pid = pid};
    memcpy(added->name.text, name.start, name.length);
    return SLUICE_OK;
}

static sluice_status find_abstract(peer_list *peers, failure *why) {
    FILE *table = fopen("/proc/net/unix", "re");
    if (table == NULL)
        return FAIL(why, SLUICE_UNSUPPORTED,
                    "cannot read /proc/net/unix: %s; give both sides a control directory",
                    strerror(errno));
    sluice_status status = SLUICE_OK;
    char line[512];
    while (status == SLUICE_OK && fgets(line, sizeof line, table) != NULL) {
        const char *mark = strchr(line, '@');
        if (mark != NULL)
            status = add_if_endpoint(peers, span_trim(span_of(mark + 1)), why);
    }
    (void)fclose(table);
    return status;
}

static sluice_status find_files(peer_list *peers, const char *path, failure *why) {
    peers->directory = opendir(path);
    if (peers->directory == NULL)
        return FAIL(why, SLUICE_INVALID_SETTING, "cannot open the control directory %s: %s",
                    text_quote(path).text, strerror(errno));
    for (const struct dirent *entry; (entry = readdir(peers->directory)) != NULL;)
        TRY(add_if_endpoint(peers, span_of(entry->d_name), why));
    return SLUICE_OK;
}

static int by_pid_and_name(const void *left, const void *right) {
    const peer *a = left;
    const peer *b = right;
    return a->pid != b->pid ? a->pid - b->pid : strcmp(a->name.text, b->name.text);
}

static void sort(peer_list *peers) {
    if (peers->all.count > 1)
        qsort(peers->all.items, peers->all.count, sizeof(peer), by_pid_and_name);
}

sluice_status peers_find(peer_list *peers, const control_choice *control, failure *why) {
    *peers = (peer_list){0};
    TRY(control->directory[0] != '\0' ? find_files(peers, control->directory, why)
                                      : find_abstract(peers, why));
    /* The kernel lists a name again for each connection to it. */
    sort(peers);
    for (size_t i = 1; i < peers->all.count; i++)
        if (by_pid_and_name(&peers->all.items[i - 1], &peers->all.items[i]) == 0)
            peers->all.items[i].state = PEER_SKIPPED;
    return SLUICE_OK;
}

void peers_free(peer_list *peers) {
    for (size_t i = 0; i < peers->all.count; i++)
        free(peers->all.items[i].rows);
    free(peers->all.items);
    if (peers->directory != NULL)
        (void)closedir(peers->directory);
}

const char *peer_long_id(const peer *self) {
    return self->name.text + strlen(ENDPOINT_PREFIX);
}

void peers_settle(peer_list *peers) {
    peer *all = peers->all.items;
    size_t count = 0;
    for (size_t i = 0; i < peers->all.count; i++)
        if (all[i].state != PEER_SKIPPED)
            all[count++] = all[i];
    peers->all.count = count;
    sort(peers);
    for (size_t i = 0; i < count; i++) {
        /* As when a process has loaded two copies of the library. */
        bool repeated = (i > 0 && all[i - 1].pid == all[i].pid) ||
                        (i + 1 < count && all[i + 1].pid == all[i].pid);
        endpoint_name id;
        if (all[i].foreign || repeated)
            (void)snprintf(id.text, sizeof id.text, "%s", peer_long_id(&all[i]));
        else
            (void)snprintf(id.text, sizeof id.text, "%d", all[i].pid);
        all[i].id = id;
    }
}

uuid_text row_uuid(const wire_row *row) {
    uuid_text result = {"GPU"};
    char *end = result.text + strlen(result.text);
    for (size_t i = 0; i < sizeof row->uuid; i++) {
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        end += snprintf(end, sizeof "-ff", "%s%02x", starts_group ? "-" : "", row->uuid[i]);
    }
    return result;
}

const wire_row *peers_next_card(const peer_list *peers, const wire_row *previous) {
    const wire_row *next = NULL;
    for (size_t i = 0; i < peers->all.count; i++) {
        for (size_t j = 0; j < peers->all.items[i].row_count; j++) {
            const wire_row *row = &peers->all.items[i].rows[j];
            if (row_is_tag(row) ||
                (previous && memcmp(row->uuid, previous->uuid, sizeof row->uuid) <= 0))
                continue;
            int order = next ? memcmp(row->uuid, next->uuid, sizeof row->uuid) : -1;
            if (order < 0 || (order == 0 && !(next->flags & WIRE_ROW_HAS_CARD_FREE)))
                next = row;
        }
    }
    return next;
}
