#include "process/process.h"

#include "base/clock.h"
#include "base/context_size.h"
#include "base/lock.h"
#include "base/log.h"
#include "memory/donors.h"
#include "pool/device_wait.h"
#include "process/mover.h"
#include "scope/imported.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

pool_directory process_pools;

typedef enum process_phase { PROCESS_OPEN, PROCESS_FORKED, PROCESS_EXITING } process_phase;

static struct {
    /* RANK_PROCESS; guards adopting the driver, adding pools, and this struct but `phase`. A
     * library's constructor may want it while it holds the loader's lock, so whatever loads a
     * library is done without it. */
    lock lock;
    _Atomic process_phase phase;
    bool has_settings;
    settings settings;
    bool has_started_cuda;
    unsigned starters; /* threads that are starting the driver */
    bool has_background;
    int device_count; /* 0 until the driver is loaded */
    size_t pool_count;
} process = {.lock.rank = RANK_PROCESS};

/* The driver may fork, to load a kernel module, in a call that this thread makes with the lock. */
static _Thread_local bool has_process_lock;
static _Thread_local bool is_starting_driver;

static void lock_process(void) {
    has_process_lock = true; /* first: some C libraries take the loader's lock for its first use */
    lock_acquire(&process.lock);
}

static void unlock_process(void) {
    has_process_lock = false;
    lock_release(&process.lock);
}

bool process_is_starting_on_this_thread(void) {
    return is_starting_driver || has_process_lock;
}

bool process_is_closed(void) {
    return atomic_load(&process.phase) != PROCESS_OPEN;
}

sluice_status process_check_open(failure *why) {
    process_phase phase = atomic_load(&process.phase);
    if (phase == PROCESS_FORKED)
        return FAIL(why, SLUICE_INVALID_STATE,
                    "CUDA cannot be used in a process that was forked after it had started; start "
                    "child processes with spawn, or exec after the fork");
    if (phase == PROCESS_EXITING)
        return FAIL(why, SLUICE_INVALID_STATE, "the process is exiting");
    return SLUICE_OK;
}

/* With no pools to be found, every later call takes a slow path, and meets the phase there. */
static void close_process(process_phase phase, pool **were_in_use) {
    atomic_store(&process.phase, phase);
    for (size_t i = 0; i < MAX_DEVICES; i++) {
        were_in_use[i] = atomic_exchange(&process_pools.in_use[i], NULL);
        atomic_store(&process_pools.by_device[i], NULL);
    }
    driver_close();
}

/* Still reachable, so that a leak checker does not take the pools for lost. */
static pool *closed_pools[MAX_DEVICES];

/* Registered after the driver has started, so it runs before the driver's own teardown. */
static void on_exit_begun(void) {
    if (atomic_load(&process.phase) != PROCESS_OPEN)
        return;
    mover_stop();
    close_process(PROCESS_EXITING, closed_pools);
    background_stop();
    /* Lets other threads' last driver calls return; not for ever: this one may hold the lock. */
    uint64_t deadline = clock_now() + 100 * MILLISECOND;
    for (size_t i = 0; i < MAX_DEVICES && closed_pools[i]; i++) {
        while ((pool_is_busy(closed_pools[i]) || driver_is_entered_by_others()) &&
               clock_now() < deadline)
            sched_yield();
    }
    /* A watcher is inside the driver for as long as the GPU has work, which may be for ever. */
    deadline = clock_now() + 2 * SECOND;
    for (size_t i = 0; i < MAX_DEVICES && closed_pools[i]; i++) {
        while (pool_is_watching(closed_pools[i]) && clock_now() < deadline)
            nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    }
}

static void before_fork(void) {
    if (!has_process_lock)
        lock_acquire(&process.lock);
    log_lock_for_fork();
}

static void after_fork(void) {
    log_unlock_after_fork();
    if (!has_process_lock)
        lock_release(&process.lock);
}

static void after_fork_in_child(void) {
    after_fork();
    bool has_used_cuda = process.has_started_cuda || process.starters > 0;
    if (has_used_cuda && atomic_load(&process.phase) == PROCESS_OPEN) {
        close_process(PROCESS_FORKED, closed_pools);
        background_forget_in_child();
    }
}

__attribute__((constructor)) static void watch_forks(void) {
    (void)pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

static sluice_status read_settings_once(failure *why) {
    TRY(process_check_open(why));
    if (!process.has_settings) {
        TRY(settings_from_environment(&process.settings, why));
        log_set_level(process.settings.log);
        process.has_settings = true;
    }
    return SLUICE_OK;
}

/* It lets go of the lock. If another thread was faster, or chose another driver, it adopts none. */
static sluice_status start_driver(failure *why) {
    char name[sizeof process.settings.driver];
    memcpy(name, process.settings.driver, sizeof name);
    started_driver started;
    process.starters++;
    unlock_process();
    is_starting_driver = true;
    sluice_status status = driver_start(name, &started, why);
    is_starting_driver = false;
    lock_process();
    process.starters--;
    process.has_started_cuda |= status == SLUICE_OK;
    TRY(process_check_open(why));
    if (process.device_count || strcmp(name, process.settings.driver) != 0)
        return SLUICE_OK;
    TRY(status);
    driver_adopt(&started);
    if (atexit(on_exit_begun) != 0)
        return FAIL_HOST_MEMORY(why);
    process.device_count = started.device_count < MAX_DEVICES ? started.device_count : MAX_DEVICES;
    return SLUICE_OK;
}

/* It may let go of the lock. */
static sluice_status check_device(int device, failure *why) {
    TRY(read_settings_once(why));
    while (!process.device_count)
        TRY(start_driver(why));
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
    lock_process();
    sluice_status status = check_device(device, why);
    unlock_process();
    return status;
}

static sluice_status introduce_to_peers(pool *added, failure *why) {
    pool *other = NULL;
    for (size_t i = 0; (other = process_pool_in_use(i)); i++) {
        TRY(pool_add_peer(added, pool_card(other), why));
        TRY(pool_add_peer(other, pool_card(added), why));
    }
    return SLUICE_OK;
}

static sluice_status add_pool(int device, pool **added, failure *why) {
    TRY(pool_create(added, device, &process.settings, background_wake, why));
    sluice_status status = introduce_to_peers(*added, why);
    if (status != SLUICE_OK) {
        pool_destroy(*added);
        return status;
    }
    register_with_watchers(*added);
    atomic_store(&process_pools.checks_blocks, process.settings.check);
    atomic_store(&process_pools.in_use[process.pool_count++], *added);
    atomic_store(&process_pools.by_device[device], *added);
    return SLUICE_OK;
}

static void announce(const pool *started, const settings *values) {
    const card *gpu = pool_card(started);
    if (!gpu->has_vmm && values->backend == BACKEND_AUTO)
        log_message(SLUICE_LOG_WARN,
                    "device %d uses the plain back end, which cannot move pages or pause, so a "
                    "request may fail while enough memory is free; %s",
                    gpu->ordinal, gpu->reason);
    else
        log_message(SLUICE_LOG_INFO, "device %d uses the %s back end: %s", gpu->ordinal,
                    card_backend_name(gpu), gpu->reason);
    if (pool_spill_notice(started)[0])
        log_message(SLUICE_LOG_WARN, "%s", pool_spill_notice(started));
    const char *reason = NULL;
    const char *policy = pool_policy(started, &reason);
    log_message(SLUICE_LOG_INFO, "the policy of device %d is %s: %s", gpu->ordinal, policy, reason);
}

pool *process_pool_with_address(uint64_t address) {
    pool *each = NULL;
    for (size_t i = 0; (each = process_pool_in_use(i)) && !scope_has_address(each, address); i++) {
    }
    return each;
}

static bool tick_all(uint64_t now) {
    bool any_awake = false;
    for (size_t i = 0; process_pool_in_use(i); i++) {
        pool *each = process_pool_in_use(i);
        any_awake |= each && pool_tick(each, now);
    }
    return mover_start_if_wanted(process_pools.in_use, atomic_load(&process_pools.checks_blocks)) ||
           any_awake;
}

sluice_status process_start_service(const background_service *service, failure *why) {
    lock_process();
    sluice_status status = check_device(0, why);
    bool is_first = status == SLUICE_OK && !process.has_background;
    process.has_background |= is_first;
    settings values = process.settings;
    unlock_process();
    return is_first ? background_start(tick_all, service, &values, why) : status;
}

/* For a reservation that has not fitted. It lets go of the lock. */
static bool neighbours_may_have_given(sluice_status status, const failure *why,
                                      control_choice control, asking *state) {
    if (status != SLUICE_OUT_OF_MEMORY || !why->want.bytes)
        return false;
    unlock_process();
    bool try_again = ask_lenders_then_donors(&control, why->want, state);
    lock_process();
    return try_again;
}

/* Only a context can tell. With none of its own there, the caller asks the neighbours, and keeps
 * its last figure if they are too busy to answer. */
static bool find_card_free(int device, const card_id *card, const control_choice *control,
                           uint64_t *card_free) {
    failure ignored;
    pool *known = process_known_pool(device);
    CUdevice current = 0;
    if (known)
        return pool_card_free(known, card_free, &ignored) == SLUICE_OK;
    if (CUDA(cuCtxGetDevice, &current) == CUDA_SUCCESS && current == device)
        return card_free_memory(card_free, &ignored) == SLUICE_OK;
    lenders_tell_card_free(control, card, card_free);
    return true;
}

/* Nothing keeps the room that is made, so of processes that start together each may take the
 * others' once. A refusal while the card reports room may be such a race too, but seldom. */
enum { MOST_REFUSALS_AFTER_MAKING_ROOM = 64, MOST_REFUSALS_BESIDE_ROOM = 3 };

void process_ask_neighbours(int device, uint64_t size, refusals *so_far) {
    so_far->next_is_final = true;
    failure ignored; /* the driver's refusal stands */
    pool *known = NULL;
    settings values;
    card_id card;
    if (process_find_pool(device, &known, &ignored) != SLUICE_OK ||
        process_get_settings(&values, &ignored) != SLUICE_OK ||
        card_identify(device, &card, &ignored) != SLUICE_OK)
        return;
    asking state = {0};
    uint64_t card_free = UINT64_MAX;
    uint64_t enough = size + values.headroom;
    /* Live pages are asked for only against a shortfall that can be seen. If the card reports room,
     * either the caller's own trim has made it, or the figure is no guide. */
    if (!find_card_free(device, &card, &values.control, &card_free) || card_free >= size) {
        bool is_shared = lenders_ask(&values.control, (card_want){card, .bytes = enough}, &state);
        so_far->next_is_final = !is_shared || ++so_far->beside_room >= MOST_REFUSALS_BESIDE_ROOM;
        return;
    }
    while (card_free < enough &&
           ask_lenders_then_donors(
               &values.control, (card_want){card, enough - card_free, values.headroom}, &state) &&
           find_card_free(device, &card, &values.control, &card_free)) {
    }
    so_far->beside_room = 0;
    so_far->next_is_final =
        card_free < size || ++so_far->after_making_room >= MOST_REFUSALS_AFTER_MAKING_ROOM;
}

/* The driver loads libraries of its own as it makes a context, so that is done before the lock. */
static sluice_status make_context(int device, failure *why) {
    CUdevice handle = 0;
    CUcontext context = NULL;
    size_t total = 0;
    TRY(CUDA_STATUS(why, cuDeviceGet, &handle, device));
    CUresult result = CUDA(cuDevicePrimaryCtxRetain, &context, handle);
    refusals so_far = {0};
    while (result == CUDA_ERROR_OUT_OF_MEMORY && !so_far.next_is_final &&
           CUDA(cuDeviceTotalMem_v2, &total, handle) == CUDA_SUCCESS) {
        process_ask_neighbours(device, most_context_size(total), &so_far);
        result = CUDA(cuDevicePrimaryCtxRetain, &context, handle);
    }
    return driver_status(result, "cuDevicePrimaryCtxRetain", why);
}

/* It may let go of the lock. */
static sluice_status add_pool_once(int device, pool **started, bool *is_new, failure *why) {
    TRY(check_device(device, why));
    *started = process_known_pool(device);
    *is_new = !*started;
    return *is_new ? add_pool(device, started, why) : SLUICE_OK;
}

sluice_status process_start_pool(int device, const background_service *service, pool **started,
                                 failure *why) {
    TRY(process_find_pool(device, started, why));
    if (*started)
        return SLUICE_OK;
    TRY(make_context(device, why));
    lock_process();
    bool is_new = false;
    sluice_status status = SLUICE_OK;
    asking state = {0};
    do
        status = add_pool_once(device, started, &is_new, why);
    while (neighbours_may_have_given(status, why, process.settings.control, &state));
    settings values = process.settings;
    unlock_process();
    if (!is_new || status != SLUICE_OK)
        return status;

    failure trouble;
    if (process_start_service(service, &trouble) != SLUICE_OK)
        log_message(SLUICE_LOG_WARN, "%s; memory will go back only on a trim", trouble.message);
    announce(*started, &values);
    return SLUICE_OK;
}

/* All pools take the settings, or none. */
static sluice_status configure_pools(const settings *next, failure *why) {
    sluice_status status = SLUICE_OK;
    size_t done = 0;
    for (pool *each; status == SLUICE_OK && (each = process_pool_in_use(done)); done++)
        status = pool_configure(each, next, why);
    failure ignored;
    for (pool *each; status != SLUICE_OK && done > 0 && (each = process_pool_in_use(--done));)
        (void)pool_configure(each, &process.settings, &ignored);
    return status;
}

static sluice_status change_settings(const char *options, failure *why) {
    TRY(read_settings_once(why));
    settings next = process.settings;
    TRY(settings_apply(&next, options, why));
    if (process.pool_count)
        TRY(settings_check_change(&process.settings, &next, why));
    TRY(configure_pools(&next, why));
    if (strcmp(next.driver, process.settings.driver) != 0)
        process.device_count = 0;
    process.settings = next;
    log_set_level(next.log);
    return SLUICE_OK;
}

sluice_status process_get_settings(settings *values, failure *why) {
    lock_process();
    sluice_status status = process_check_open(why);
    *values = process.settings;
    if (status == SLUICE_OK && !process.has_settings) {
        status = settings_from_environment(values, why);
        if (status == SLUICE_OK)
            log_set_level(values->log);
    }
    unlock_process();
    return status;
}

sluice_status process_configure(const char *options, failure *why) {
    lock_process();
    sluice_status status = SLUICE_OK;
    asking state = {0};
    do
        status = change_settings(options, why);
    while (neighbours_may_have_given(status, why, process.settings.control, &state));
    unlock_process();
    return status;
}
