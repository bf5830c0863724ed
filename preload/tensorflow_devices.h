/* Watches TensorFlow make its logical devices, to learn how much memory the program allows each. */
#ifndef SLUICE_PRELOAD_TENSORFLOW_DEVICES_H
#define SLUICE_PRELOAD_TENSORFLOW_DEVICES_H

#include <stdint.h>

/* Before TensorFlow makes its first device. It starts no CUDA. */
void tensorflow_watch(void);

/* For the Python package, which is then too late. Not a public interface. */
int sluice_preload_tensorflow_has_a_gpu_device(void);

/* The figure to give a starting TensorFlow that asks how much of the GPU is free. */
uint64_t tensorflow_tell_free(int device, uint64_t free_bytes);

/* A build that hides its C++ symbols cannot be watched. Each of its allocators still gives its size
 * to the GPU's pool, as the release threshold, so the sum of the limits is known. It is 0 if there
 * are none, or if TensorFlow is watched. */
void tensorflow_note_threshold(int device, uint64_t threshold);
uint64_t tensorflow_unwatched_limit(int device);

#endif
