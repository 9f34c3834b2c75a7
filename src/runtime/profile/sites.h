/* Describes a program's steps to the recorder: their names, source lines, work and memory. */
#ifndef STK_RUNTIME_PROFILE_SITES_H
#define STK_RUNTIME_PROFILE_SITES_H

#include "compiler/compile.h"

/* Sets `site` in the program and in its bands. A band has a site for each step, then one for adding
 * up its totals if it has any; before them is that of a pass, if one starts there. */
void stk_make_sites(const stk_program *program);

#endif
