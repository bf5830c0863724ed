/* Uses TensorFlow as TensorFlow.js does: a program that is not Python loads it with dlopen, and
 * calls its C interface. Like program.py it answers each line of its input, which is a size: it
 * copies a tensor of that size to the GPU and back, keeps it there, and says if it was intact.
 *
 * With $HOST_CONFIG, which holds the bytes of a ConfigProto, TensorFlow is configured so.
 *
 * Usage: host [LIBRARY_THAT_IT_NEEDS...] TENSORFLOW_LIBRARY */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TF_FLOAT = 1 };

#define TENSORFLOW_CALLS(X)                                                                        \
    X(void *, TF_NewStatus, (void))                                                                \
    X(int, TF_GetCode, (void *status))                                                             \
    X(const char *, TF_Message, (void *status))                                                    \
    X(void *, TF_AllocateTensor, (int type, const int64_t *shape, int rank, size_t size))          \
    X(void *, TF_TensorData, (void *tensor))                                                       \
    X(void, TF_DeleteTensor, (void *tensor))                                                       \
    X(void *, TFE_NewContextOptions, (void))                                                       \
    X(void, TFE_ContextOptionsSetConfig,                                                           \
      (void *options, const void *proto, size_t size, void *status))                               \
    X(void *, TFE_NewContext, (void *options, void *status))                                       \
    X(void *, TFE_NewTensorHandle, (void *tensor, void *status))                                   \
    X(void *, TFE_TensorHandleCopyToDevice,                                                        \
      (void *handle, void *context, const char *device, void *status))                             \
    X(void *, TFE_TensorHandleResolve, (void *handle, void *status))                               \
    X(void, TFE_DeleteTensorHandle, (void *handle))

#define DECLARE_CALL(result, name, parameters) static __typeof__(result parameters) *(name);
TENSORFLOW_CALLS(DECLARE_CALL)

static void *status;

static _Noreturn void fail(const char *message) {
    (void)fprintf(stderr, "host: %s\n", message);
    exit(1);
}

static void *loaded(void *result) {
    if (!result)
        fail(dlerror());
    return result;
}

static void *checked(void *result) {
    if (TF_GetCode(status) != 0)
        fail(TF_Message(status));
    return result;
}

static void load_tensorflow(const char *path) {
    void *library = loaded(dlopen(path, RTLD_LAZY));
#define FIND_CALL(result, name, parameters) (name) = loaded(dlsym(library, #name));
    TENSORFLOW_CALLS(FIND_CALL)
}

static bool survives_the_gpu(void *context, size_t size) {
    int64_t count = (int64_t)(size / sizeof(float));
    void *sent = TF_AllocateTensor(TF_FLOAT, &count, 1, size);
    float *values = TF_TensorData(sent);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)i;
    void *on_host = checked(TFE_NewTensorHandle(sent, status));
    void *on_gpu = checked(TFE_TensorHandleCopyToDevice(on_host, context, "GPU:0", status));
    void *back = checked(TFE_TensorHandleResolve(on_gpu, status));
    bool intact = memcmp(TF_TensorData(back), TF_TensorData(sent), size) == 0;
    TF_DeleteTensor(back);
    TFE_DeleteTensorHandle(on_host);
    TF_DeleteTensor(sent);
    return intact;
}

int main(int count, char **arguments) {
    if (count < 2)
        fail("name TensorFlow's library");
    for (int i = 1; i < count - 1; i++)
        loaded(dlopen(arguments[i], RTLD_LAZY | RTLD_GLOBAL));
    load_tensorflow(arguments[count - 1]);
    status = TF_NewStatus();
    void *options = TFE_NewContextOptions();
    const char *config = getenv("HOST_CONFIG");
    if (config)
        TFE_ContextOptionsSetConfig(options, config, strlen(config), status);
    void *context = checked(TFE_NewContext(checked(options), status));
    char line[32];
    while (fgets(line, sizeof line, stdin)) {
        bool intact = survives_the_gpu(context, strtoull(line, NULL, 10));
        (void)printf("{\"value\": %s}\n", intact ? "true" : "false");
        (void)fflush(stdout);
    }
    return 0;
}
