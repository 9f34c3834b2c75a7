/* Memory that can be run. It is never writable and executable at once. */
#ifndef STK_PLATFORM_CODE_PAGES_H
#define STK_PLATFORM_CODE_PAGES_H

#include <stddef.h>

/* A copy of the code, or NULL if the system allows none. */
char *stk_publish_code(const void *code, size_t bytes);
void stk_withdraw_code(char *published, size_t bytes);

#endif
