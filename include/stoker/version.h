#ifndef STOKER_VERSION_H
#define STOKER_VERSION_H

#include "stoker/status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The library's release, as "major.minor.patch". */
STK_API const char *stk_version(void);

#ifdef __cplusplus
}
#endif
#endif
