#include "setup.h"

const int default_version = SIM_VERSION;
