#include "variables.h"

#include "base/settings_table.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

#define JAX_DEFAULT_SHARE 0.75
#define LARGEST_NUMBER 1e15

const char *variable_text(const char *name) {
    const char *text = getenv(name);
    return text && text[0] != '\0' ? text : NULL;
}

bool launcher_said(const char *word) {
    const char *said = variable_text(RUN_VARIABLE);
    return said && strstr(said, word);
}

static bool variable_is(const char *name, const char *word, const char *digit) {
    const char *text = variable_text(name);
    span value = span_trim(span_of(text ? text : ""));
    return span_is(value, word) || span_is(value, digit);
}

bool variable_is_true(const char *name) {
    return variable_is(name, "true", "1");
}

static bool variable_is_false(const char *name) {
    return variable_is(name, "false", "0");
}

bool variable_number(const char *name, double *number) {
    const char *text = variable_text(name);
    locale_t plain = text ? newlocale(LC_ALL_MASK, "C", (locale_t)0) : (locale_t)0;
    if (!plain)
        return false;
    char *end = NULL;
    *number = strtod_l(text, &end, plain);
    freelocale(plain);
    return end != text && span_trim(span_of(end)).length == 0 && *number > -LARGEST_NUMBER &&
           *number < LARGEST_NUMBER;
}

static const char new_jax_fraction[] = "XLA_CLIENT_MEM_FRACTION";
static const char old_jax_fraction[] = "XLA_PYTHON_CLIENT_MEM_FRACTION";

const char *variable_of_jax_fraction(void) {
    return variable_text(new_jax_fraction) ? new_jax_fraction : old_jax_fraction;
}

static sluice_status refuse(const char *name, const char *wanted, failure *why) {
    return FAIL(why, SLUICE_INVALID_SETTING, "%s=%s is ignored: it should be %s", name,
                text_quote(variable_text(name)).text, wanted);
}

static sluice_status read_jax_cap(wishes *asked, failure *why) {
    if (variable_text(new_jax_fraction) && variable_text(old_jax_fraction))
        return FAIL(why, SLUICE_INVALID_SETTING, "%s and %s are both set, which JAX refuses",
                    new_jax_fraction, old_jax_fraction);
    const char *name = variable_of_jax_fraction();
    double share = 0;
    if (!variable_text(name))
        return SLUICE_OK;
    if (!variable_number(name, &share) || share <= 0 || share > 1)
        return refuse(name, "a fraction above 0, such as 0.5", why);
    asked->cap.share = share;
    asked->cap_source = name;
    return SLUICE_OK;
}

static void read_jax_prealloc(wishes *asked) {
    const char *name = "XLA_PYTHON_CLIENT_PREALLOCATE";
    if (!variable_text(name))
        return;
    asked->prealloc_source = name;
    if (!variable_is_false(name))
        asked->prealloc.share = asked->cap_source ? asked->cap.share : JAX_DEFAULT_SHARE;
}

static sluice_status read_tensorflow_cap(wishes *asked, failure *why) {
    const char *name = "TF_MEMORY_ALLOCATION";
    double number = 0;
    if (!variable_text(name))
        return SLUICE_OK;
    if (!variable_number(name, &number) || number <= 0 || number > (double)GIB)
        return refuse(name, "a fraction below 1, or a number of MiB", why);
    asked->cap =
        number < 1 ? (amount){.share = number} : (amount){.bytes = (uint64_t)(number * MIB)};
    asked->cap_source = name;
    return SLUICE_OK;
}

static amount whole_pool(const wishes *asked) {
    return asked->cap_source ? asked->cap : (amount){.share = 1};
}

static sluice_status read_growth(wishes *asked, failure *why) {
    const char *name = "TF_FORCE_GPU_ALLOW_GROWTH";
    if (!variable_text(name))
        return SLUICE_OK;
    if (variable_is_false(name))
        asked->prealloc = whole_pool(asked);
    else if (!variable_is_true(name))
        return refuse(name, "true or false", why);
    asked->prealloc_source = name;
    return SLUICE_OK;
}

/* The allocator that JAX and TensorFlow share reads this one. */
static sluice_status read_prealloc_bytes(wishes *asked, failure *why) {
    const char *name = "TF_CUDA_MALLOC_ASYNC_SUPPORTED_PREALLOC";
    double bytes = 0;
    if (!variable_text(name))
        return SLUICE_OK;
    if (!variable_number(name, &bytes) || (bytes < 0 && bytes != -1))
        return refuse(name, "a number of bytes, or -1", why);
    asked->prealloc = bytes < 0 ? whole_pool(asked) : (amount){.bytes = (uint64_t)bytes};
    asked->prealloc_source = name;
    return SLUICE_OK;
}

static bool was_given(const settings *ours, const char *key) {
    return ours->given & setting_bit(setting_find(span_of(key)));
}

sluice_status variables_read(framework_id id, const settings *ours, wishes *asked, failure *why) {
    *asked = (wishes){0};
    int refusals = 0;
    if (id == FRAMEWORK_JAX) {
        refusals += read_jax_cap(asked, why) != SLUICE_OK;
        read_jax_prealloc(asked);
    } else if (id == FRAMEWORK_TENSORFLOW) {
        refusals += read_tensorflow_cap(asked, why) != SLUICE_OK;
        refusals += read_growth(asked, why) != SLUICE_OK;
    }
    if (id == FRAMEWORK_JAX || id == FRAMEWORK_TENSORFLOW)
        refusals += read_prealloc_bytes(asked, why) != SLUICE_OK;
    if (was_given(ours, "prealloc") || ours->policy != POLICY_AUTO)
        asked->prealloc_source = NULL;

    /* Whoever allocates first reads these, as the setting is fixed from then on. */
    static const char *const determinism[] = {"TF_DETERMINISTIC_OPS", "TF_DETERMINISTIC_ALLOCATOR"};
    for (size_t i = 0; i < 2 && !was_given(ours, "deterministic"); i++)
        if (variable_is_true(determinism[i]))
            asked->deterministic_source = determinism[i];
    return refusals ? SLUICE_INVALID_SETTING : SLUICE_OK;
}
