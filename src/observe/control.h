/* The control socket, through which `sluice top`, `sluice trim` and `sluice limit` reach a process.
 */
#ifndef SLUICE_OBSERVE_CONTROL_H
#define SLUICE_OBSERVE_CONTROL_H

#include "process/background.h"

extern const background_service control_service;

#endif
