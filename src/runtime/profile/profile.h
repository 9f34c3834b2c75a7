/* Profiles: what the recorder saw, as a file. docs/profiling.md describes the format. */
#ifndef STK_RUNTIME_PROFILE_PROFILE_H
#define STK_RUNTIME_PROFILE_PROFILE_H

#include <limits.h>
#include <stdio.h>

#include "base/options.h"
#include "base/trace.h"
#include "runtime/profile/causes.h"

#define STK_PROFILE_SUFFIX ".profile"

/* In its trace a step's parent is its program, and its count and time stand for all its runs. Its
 * amount is a stk_slow_cause, and its peak the tiles that it runs on, or 0 if that is not known. A
 * program's bytes are its workspace, and its live bytes its arguments and results. */
typedef struct {
  stk_trace trace;
  int64_t cores, io_tiles;
  int64_t stolen_ns;                /* that threads waited for a core, summed over them */
  int64_t flops_per_s, bytes_per_s; /* of one tile at best; 0 if not measured */
  bool cut_off;                     /* the file that it was read from */
} stk_profile;

static inline bool stk_is_step(const stk_site_info *site) {
  return site->kind == STK_SITE_STEP || site->kind == STK_SITE_CONTROL;
}

/* recording.c */

/* Starts to record, for a local directory, which it creates. One recording runs at a time; it is
 * written when it is stopped or when the process exits. */
stk_status stk_profile_start(const char *directory);

/* Writes the recording, and gives the path of its profile. */
stk_status stk_profile_stop(char path[PATH_MAX]);

/* Starts or stops as the option profile_directory says. Failures are warnings. */
void stk_profile_follow(const stk_config *config);

/* format.c */

extern const char *const stk_site_kind_names[STK_SITE_KINDS];

void stk_profile_print(const stk_profile *profile, FILE *out);

/* Of a file that was cut off it reads the whole lines. Free the trace, also after a failure. */
stk_status stk_profile_read(const char *path, stk_profile *out);

/* chrome_trace.c */

void stk_print_chrome_trace(const stk_profile *profile, FILE *out);

/* roofline.c */

/* Takes some tens of milliseconds. */
void stk_measure_roofline(stk_profile *profile);

/* The calls beyond ours that the PJRT plugin's table of profiler functions claims, when it is first
 * loaded; negative offers no table. A framework crashes on a table whose length it does not accept,
 * so only a caller that knows its release sets this. */
extern int stk_spare_profiler_calls;

#endif
