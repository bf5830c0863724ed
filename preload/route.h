/* For the Python package, which loads the preload library late. Not a public interface. */
#ifndef SLUICE_PRELOAD_ROUTE_H
#define SLUICE_PRELOAD_ROUTE_H

/* Makes the loaded libraries of a framework, and for one that goes through the shared CUDA runtime
 * that too, call this library for dlsym and for the driver's calls. It must come before they first
 * allocate, and but for the shared runtime before they first use CUDA. It may be repeated. Returns
 * how many libraries there are, or -1 and sets errno. */
int sluice_preload_route(const char *framework_name);

/* Whether a shared CUDA runtime has started, and calls this library to allocate. */
int sluice_preload_reaches_runtime(void);

#endif
