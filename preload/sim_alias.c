/* A library named libcuda.so.1 that only depends on the simulated driver, where every symbol is
 * then found. With it, `sluice run --driver sim` gives a program the same card as Sluice. */
const char sluice_sim_alias[] = "libsluice_sim.so";
