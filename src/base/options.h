/* One table of options, base/options.def, behind the C API, Python's Config, STOKER_FLAGS, JAX's
 * compiler_options, the help and the reference page. Read one like this:
 *
 *   stk_option_int(stk_applied_config(), STK_OPTION_IO_TILES)
 *
 * A name is a path in Config's tree. On a command line it drops a leading "flags.", and in
 * compiler_options it gains "stoker_" and drops "compiler." too. */
#ifndef STK_BASE_OPTIONS_H
#define STK_BASE_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/status.h"
#include "stoker/config.h"

enum { STK_MAX_UNITS = 64, STK_MAX_TILES = 1024 };

typedef enum {
#define STK_OPTION(id, ...) STK_OPTION_##id,
#include "base/options.def"
#undef STK_OPTION
  STK_OPTION_COUNT
} stk_option;

typedef enum {
  STK_TAKES_BOOL,
  STK_TAKES_INTEGER,
  STK_TAKES_REAL,
  STK_TAKES_TEXT,
  STK_TAKES_PATH,     /* absolute once it is set, or empty */
  STK_TAKES_CHOICE,   /* as an integer, its position in `choices` */
  STK_TAKES_CHOICES,  /* any number of them; as an integer, a bit for each position */
  STK_TAKES_INTEGERS, /* up to STK_MAX_UNITS */
} stk_option_type;

enum {
  STK_PER_PROGRAM = 1,    /* one compilation may set it for itself */
  STK_SHAPES_PROGRAM = 3, /* besides, it is in the cache's key and in a saved executable */
};

typedef struct {
  const char *name;
  stk_option_type type;
  const char *fallback; /* the default; NULL if being unset has a meaning of its own */
  const char *help;
  int64_t low, high;     /* of each number */
  const char *choices;   /* with commas between */
  const char *enum_name; /* of the choices' class in Python, if they have one */
  unsigned traits;
  stk_status (*check)(const char *value); /* a further rule; its message starts "must" */
} stk_option_info;

extern const stk_option_info stk_options[STK_OPTION_COUNT];

/* The options in force: STOKER_FLAGS under the last stk_configure. Never NULL and never freed or
 * changed, so it may be kept; a later stk_configure makes another. Any thread may call. */
const stk_config *stk_applied_config(void);

/* An unset option reads as its default, and without one as 0 or "". */
bool stk_option_is_set(const stk_config *config, stk_option option);
int64_t stk_option_int(const stk_config *config, stk_option option);
double stk_option_real(const stk_config *config, stk_option option);
const char *stk_option_text(const stk_config *config, stk_option option);
int stk_option_list(const stk_config *config, stk_option option, int64_t out[STK_MAX_UNITS]);

static inline bool stk_option_on(const stk_config *config, stk_option option) {
  return stk_option_int(config, option) != 0;
}

/* As stk_config_set, with a message that does not name the option. */
stk_status stk_option_set(stk_config *config, stk_option option, const char *value);

/* Sets in `config` each option that `over` sets. */
stk_status stk_config_overlay(stk_config *config, const stk_config *over);
stk_status stk_config_copy(const stk_config *config, stk_config **out);

/* ---- Names (options_names.c) ---- */

typedef enum { STK_AS_PATH, STK_AS_FLAG, STK_AS_COMPILE_OPTION } stk_spelling;

typedef struct {
  char text[128];
} stk_option_name;

stk_option_name stk_option_spell(stk_option option, stk_spelling spelling);

/* A hyphen counts as an underscore. The failure suggests the nearest name. */
stk_status stk_option_find(const char *name, stk_spelling spelling, stk_option *out);

/* As stk_option_set, with the option's name in the message. */
stk_status stk_option_set_as(stk_config *config, stk_option option, stk_spelling spelling,
                             const char *value);

/* Every option as a flag, with its help. */
void stk_options_print_help(FILE *out);

/* ---- The process's flags (options_flags.c) ---- */

/* A new configuration: the flags, under `config` if there is one. Fails if STOKER_FLAGS is bad. */
stk_status stk_config_over_flags(const stk_config *config, stk_config **out);

/* Takes over `config` and makes it the applied one. This is for stk_configure. */
void stk_config_publish(stk_config *config);

/* Replaces the flags that lie under those of STOKER_FLAGS, from the next stk_configure on. */
stk_status stk_set_lower_flags(const char *flags);

#endif
