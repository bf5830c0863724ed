/* The public calls on the process and its devices. */
#include "api/blocks.h"
#include "api/report.h"

sluice_status sluice_configure(const char *options) {
    failure why;
    return report(process_configure(options ? options : "", &why), &why);
}

sluice_status sluice_attach_stream(int device, sluice_stream stream) {
    failure why;
    pool *home = NULL;
    TRY(report(start_device(device, &home, &why), &why));
    return report(pool_attach(home, stream, &why), &why);
}

static sluice_status detach(int device, sluice_stream stream, failure *why) {
    pool *home = NULL;
    TRY(process_find_pool(device, &home, why));
    if (!home)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "no stream is attached to device %d", device);
    return pool_detach(home, stream, why);
}

sluice_status sluice_detach_stream(int device, sluice_stream stream) {
    failure why;
    return report_unless_closed(detach(device, stream, &why), &why);
}

static sluice_status trim(int device, size_t keep, unsigned flags, uint64_t *released,
                          failure *why) {
    TRY(check_flags(flags, SLUICE_WAIT | SLUICE_KEEP_RESERVED, "sluice_trim", why));
    pool *home = NULL;
    TRY(process_find_pool(device, &home, why));
    trim_order how = {keep, flags & SLUICE_KEEP_RESERVED, flags & SLUICE_WAIT ? WAIT_FOR_EVER : 0};
    return home ? pool_trim(home, how, released, why) : SLUICE_OK;
}

sluice_status sluice_trim(int device, size_t keep, unsigned flags, size_t *released) {
    failure why;
    uint64_t bytes = 0;
    sluice_status status = trim(device, keep, flags, &bytes, &why);
    if (released)
        *released = bytes;
    return report(status, &why);
}

sluice_status sluice_get_stats(int device, sluice_stats *stats) {
    failure why;
    sluice_stats ours = {0};
    pool *home = NULL;
    TRY(report(check_sized_struct(stats, "sluice_stats", &why), &why));
    TRY(report(process_find_pool(device, &home, &why), &why));
    if (home && stats->size <= offsetof(sluice_stats, trapped))
        pool_get_counters(home, &ours);
    else if (home)
        pool_get_stats(home, &ours);
    ours.driver_calls = driver_call_count();
    fill_sized_struct(stats, &ours, sizeof ours);
    return SLUICE_OK;
}

uint64_t sluice_get_devices_in_use(void) {
    _Static_assert(MAX_DEVICES <= 64, "each device needs a bit");
    uint64_t devices = 0;
    for (int device = 0; device < MAX_DEVICES; device++)
        devices |= (uint64_t)(process_known_pool(device) != NULL) << device;
    return devices;
}

sluice_status sluice_reset_peaks(int device) {
    failure why;
    pool *home = NULL;
    TRY(report(process_find_pool(device, &home, &why), &why));
    if (home)
        pool_reset_peaks(home);
    return SLUICE_OK;
}

static void give_text(const char **to, const char *text) {
    if (to)
        *to = text;
}

sluice_status sluice_get_backend(int device, const char **name, const char **reason) {
    failure why;
    pool *home = NULL;
    TRY(report(start_device(device, &home, &why), &why));
    give_text(name, card_backend_name(pool_card(home)));
    give_text(reason, pool_card(home)->reason);
    return SLUICE_OK;
}

sluice_status sluice_get_policy(int device, const char **name, const char **reason) {
    failure why;
    pool *home = NULL;
    TRY(report(start_device(device, &home, &why), &why));
    const char *because = NULL;
    give_text(name, pool_policy(home, &because));
    give_text(reason, because);
    return SLUICE_OK;
}
