#include "stoker/version.h"

const char *stk_version(void) { return STK_VERSION; }
