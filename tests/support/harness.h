/* All that a black-box test of libsluice needs. Start with test.h. */
#ifndef SLUICE_SUPPORT_HARNESS_H
#define SLUICE_SUPPORT_HARNESS_H

#include "base/size.h"
#include "sluice.h"
#include "support/block.h"
#include "support/card.h"
#include "support/check.h"
#include "support/process.h"
#include "support/step.h"
#include "support/stream.h"
#include "support/test.h"

#endif
