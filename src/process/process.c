#include "process/process.h"

#include "base/lock.h"
#include "base/log.h"

#include <string.h>

pool_directory process_pools;

static struct {
    lock lock; /* RANK_PROCESS; guards this struct, loading the driver, and adding pools */
    bool has_settings;
    settings settings;
    int device_count; /* 0 until the driver is loaded */
    size_t pool_count;
} process = {.lock.rank = RANK_PROCESS};

static sluice_status read_settings_once(failure *why) {
    if (!process.has_settings) {
        TRY(settings_from_environment(&process.settings, why));
        log_set_level(process.settings.log);
        process.has_settings = true;
    }
    return SLUICE_OK;
}

static sluice_status check_device(int device, failure *why) {
    TRY(read_settings_once(why));
    if (!process.device_count) {
        int count = 0;
        TRY(driver_load(process.settings.driver, &count, why));
        process.device_count = count < MAX_DEVICES ? count : MAX_DEVICES;
    }
    if (device < 0 || device >= process.device_count)
        return FAIL(why, SLUICE_INVALID_DEVICE,
                    "there is no device %d: the driver shows %d, from 0", device,
                    process.device_count);
    return SLUICE_OK;
}

sluice_status process_find_pool(int device, pool **found, failure *why) {
    *found = process_known_pool(device);
    if (*found)
        return SLUICE_OK;
    lock_acquire(&process.lock);
    sluice_status status = check_device(device, why);
    lock_release(&process.lock);
    return status;
}

static sluice_status add_pool(int device, pool **added, failure *why) {
    TRY(check_device(device, why));
    TRY(pool_create(added, device, &process.settings, why));
    atomic_store(&process_pools.in_use[process.pool_count++], *added);
    atomic_store(&process_pools.by_device[device], *added);
    return SLUICE_OK;
}

static void announce(const card *gpu, backend_choice choice) {
    if (!gpu->has_vmm && choice == BACKEND_AUTO)
        log_message(SLUICE_LOG_WARN,
                    "device %d uses the plain back end, which cannot move pages, so a request may "
                    "fail while enough memory is free; %s",
                    gpu->ordinal, gpu->reason);
    else
        log_message(SLUICE_LOG_INFO, "device %d uses the %s back end: %s", gpu->ordinal,
                    card_backend_name(gpu), gpu->reason);
}

sluice_status process_start_pool(int device, pool **started, failure *why) {
    *started = process_known_pool(device);
    if (*started)
        return SLUICE_OK;
    lock_acquire(&process.lock);
    *started = process_known_pool(device);
    bool is_first = !*started;
    sluice_status status = is_first ? add_pool(device, started, why) : SLUICE_OK;
    backend_choice choice = process.settings.backend;
    lock_release(&process.lock);
    if (is_first && status == SLUICE_OK)
        announce(pool_card(*started), choice);
    return status;
}

static sluice_status change_settings(const char *options, failure *why) {
    TRY(read_settings_once(why));
    settings next = process.settings;
    TRY(settings_apply(&next, options, why));
    if (process.pool_count)
        TRY(settings_check_change(&process.settings, &next, why));
    if (strcmp(next.driver, process.settings.driver) != 0)
        process.device_count = 0;
    process.settings = next;
    log_set_level(next.log);
    for (size_t i = 0; i < process.pool_count; i++)
        pool_configure(process_pool_in_use(i), &next);
    return SLUICE_OK;
}

sluice_status process_configure(const char *options, failure *why) {
    lock_acquire(&process.lock);
    sluice_status status = change_settings(options, why);
    lock_release(&process.lock);
    return status;
}
