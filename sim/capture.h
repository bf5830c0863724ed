/* Stream capture: its state, and the calls that ruin it. */
#ifndef SIM_CAPTURE_H
#define SIM_CAPTURE_H

#include "stream.h"

typedef struct Capture Capture;

/* Never 0, and never used twice. */
uint64_t capture_id(const Capture *capture);
/* An error if the capture is ruined. */
CUresult capture_check(const Capture *capture);

/* A stream waits for an event last recorded in the capture `id`, or with 0 in none. */
CUresult capture_wait(Stream *stream, uint64_t id, const Nodes *tips);
/* The stream is part of a capture. */
void capture_work(Stream *stream, const Work *work);
/* For a stream that is being destroyed. */
void capture_abandon(Stream *stream);

/* Each of these ruins the captures that forbid the running call, and then returns an error. */
CUresult capture_forbid_on(Stream *stream);
CUresult capture_forbid_event(uint64_t id);
CUresult capture_forbid_legacy(const Context *context);
CUresult capture_forbid_context_wait(const Context *context);
CUresult capture_forbid_unsafe_call(void);

#endif
