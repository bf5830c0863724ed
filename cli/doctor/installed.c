#include "doctor/installed.h"

#include "base/text.h"
#include "doctor/lines.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>

#define NODE_PACKAGE "@tensorflow/tfjs-node-gpu"

/* Only the built-in sys is imported. */
static const char ask_python[] = "python3 -c 'import sys; "
                                 "print(sys.executable, *sys.path, sep=\"\\n\")' "
                                 "</dev/null 2>/dev/null";

static void add(installation *found, framework_id id, span name, span version) {
    package *added = &found->packages[found->count++];
    added->framework = id;
    snprintf(added->name, sizeof added->name, "%.*s", (int)name.length, name.start);
    snprintf(added->version, sizeof added->version, "%.*s", (int)version.length, version.start);
}

static framework_id framework_of_distribution(span name) {
    for (framework_id id = 0; id < FRAMEWORK_COUNT; id++) {
        for (const char *const *each = frameworks[id].distributions; *each; each++) {
            if (span_is(name, *each))
                return id;
        }
    }
    return FRAMEWORK_NONE;
}

static bool has(const installation *found, framework_id id) {
    for (size_t i = 0; i < found->count; i++) {
        if (found->packages[i].framework == id)
            return true;
    }
    return false;
}

/* Installers leave NAME-VERSION.dist-info, or NAME-VERSION[-PYTHON].egg-info. */
static void consider_entry(installation *found, const char *entry) {
    const char *suffix = strrchr(entry, '.');
    if (!suffix || (strcmp(suffix, ".dist-info") != 0 && strcmp(suffix, ".egg-info") != 0))
        return;
    const span stem = {entry, (size_t)(suffix - entry)};
    const span name = span_before(stem, span_find(stem, '-'));
    const span rest = span_after(stem, min_u64(name.length + 1, stem.length));
    const framework_id id = framework_of_distribution(name);
    if (id != FRAMEWORK_NONE && !has(found, id))
        add(found, id, name, span_before(rest, span_find(rest, '-')));
}

static void search_folder(installation *found, const char *path) {
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
        consider_entry(found, entry->d_name);
    closedir(folder);
}

static void find_python_packages(installation *found) {
    FILE *answer = popen(ask_python, "re"); /* NOLINT(cert-env33-c): the command is a constant */
    if (!answer)
        return;
    char folder[PATH_MAX];
    if (read_line(answer, found->python)) {
        while (read_line(answer, folder))
            search_folder(found, folder);
    }
    pclose(answer);
}

static void find_node_package(installation *found) {
    FILE *manifest = fopen("node_modules/" NODE_PACKAGE "/package.json", "re");
    if (!manifest)
        return;
    char line[PATH_MAX];
    char version[64] = "";
    while (read_line(manifest, line) && sscanf(line, " \"version\" : \"%63[^\"]", version) != 1)
        continue;
    fclose(manifest);
    add(found, FRAMEWORK_TENSORFLOW, span_of(NODE_PACKAGE), span_of(version));
}

void find_installed(installation *found) {
    find_python_packages(found);
    if (has(found, FRAMEWORK_PYTORCH))
        find_pytorch_route(&found->pytorch);
    find_node_package(found);
}
