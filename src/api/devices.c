/* The public calls on the process and its devices. */
#include "api/report.h"
#include "process/process.h"

sluice_status sluice_configure(const char *options) {
    failure why;
    return report(process_configure(options ? options : "", &why), &why);
}

sluice_status sluice_attach_stream(int device, sluice_stream stream) {
    failure why;
    pool *home = NULL;
    TRY(report(process_start_pool(device, &home, &why), &why));
    return report(pool_attach(home, stream, &why), &why);
}

sluice_status sluice_detach_stream(int device, sluice_stream stream) {
    failure why;
    pool *home = NULL;
    TRY(report(process_find_pool(device, &home, &why), &why));
    if (!home)
        return report(
            FAIL(&why, SLUICE_INVALID_ARGUMENT, "no stream is attached to device %d", device),
            &why);
    return report(pool_detach(home, stream, &why), &why);
}

static sluice_status trim(int device, size_t keep, unsigned flags, uint64_t *released,
                          failure *why) {
    if (flags & ~SLUICE_WAIT)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "sluice_trim knows no flag 0x%x",
                    flags & ~SLUICE_WAIT);
    pool *home = NULL;
    TRY(process_find_pool(device, &home, why));
    return home ? pool_trim(home, keep, flags & SLUICE_WAIT, released, why) : SLUICE_OK;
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
    TRY(report(check_sized_struct(stats, offsetof(sluice_stats, held), "sluice_stats", &why),
               &why));
    TRY(report(process_find_pool(device, &home, &why), &why));
    if (home)
        pool_get_stats(home, &ours);
    ours.driver_calls = driver_call_count();
    fill_sized_struct(stats, &ours, sizeof ours);
    return SLUICE_OK;
}

sluice_status sluice_reset_peaks(int device) {
    failure why;
    pool *home = NULL;
    TRY(report(process_find_pool(device, &home, &why), &why));
    if (home)
        pool_reset_peaks(home);
    return SLUICE_OK;
}

sluice_status sluice_get_backend(int device, const char **name, const char **reason) {
    failure why;
    pool *home = NULL;
    TRY(report(process_start_pool(device, &home, &why), &why));
    if (name)
        *name = card_backend_name(pool_card(home));
    if (reason)
        *reason = pool_card(home)->reason;
    return SLUICE_OK;
}
