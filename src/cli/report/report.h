/* What `stoker report` makes of a profile. Its texts hold users' names, which are printable. */
#ifndef STK_CLI_REPORT_REPORT_H
#define STK_CLI_REPORT_REPORT_H

#include "cli/cli.h"
#include "runtime/profile/profile.h"

/* Where the time of the thread that runs the job goes. */
typedef enum { CLI_WAITING, CLI_COPYING, CLI_COMPUTING, CLI_HOSTING, CLI_SHARES } cli_share;

enum { CLI_MOST_REMEDIES = 16, CLI_TOP_STEPS = 12 };

typedef struct {
  char text[400];
} cli_sentence;

/* Steps of one name, line and size, as a model's layers make them. */
typedef struct {
  stk_site_info total;
  int repeats;
} cli_step_group;

typedef struct {
  const stk_profile *profile;
  double ns[CLI_SHARES], total_ns;
  const char *bound; /* one word, for scripts */
  cli_sentence verdict, remedies[CLI_MOST_REMEDIES], notes[5];
  int remedy_count, note_count;
  const stk_site_info *program; /* the one that is shown in detail, or NULL */
  cli_step_group top_steps[CLI_TOP_STEPS];
  int top_count;
  double steps_ns; /* of all that program's steps, over all tiles */
  /* The time that the job waits for those steps: all, by cause, and those on half the tiles or
   * fewer. */
  double steps_wall_ns, cause_ns[STK_SLOW_CAUSES], few_tiles_ns;
  int64_t peak_bytes;
} cli_summary;

/* report_summary.c */

extern const char *const cli_share_names[CLI_SHARES];

void cli_say(cli_sentence *to, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* With a NULL `program` it shows the one that took the longest. */
stk_status cli_summarise(const stk_profile *profile, const char *program, cli_summary *out);

bool cli_is_shown_step(const cli_summary *summary, const stk_site_info *site);

/* The fraction of the roofline that a step reaches, or 0 if that is not known. */
double cli_roofline_fraction(const stk_profile *profile, const stk_site_info *step);

static inline double cli_ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

/* A step's source line, without its folder. */
const char *cli_short_source(const stk_site_info *step);

/* Such as "1.25 ms". */
cli_size_text cli_format_time(double ns);

/* report_steps.c */

stk_status cli_rank_steps(cli_summary *summary);

/* What the job would gain if the step reached its roofline on all tiles. */
double cli_recoverable_ns(const stk_profile *profile, const stk_site_info *step);

/* The share of the tiles' time, while the program runs, that they spend in its steps. */
double cli_busy_share(const cli_summary *summary);

/* The share of the tiles' time in the whole recording for which threads waited for a core. */
double cli_stolen_share(const cli_summary *summary);

/* NULL if none of the top steps has the cause. */
const stk_site_info *cli_top_step_with(const cli_summary *summary, stk_slow_cause cause);

/* report_tables.c */

enum { CLI_MOST_COLUMNS = 8 };

/* Is given a row of titles, and then the others. The first and the last cell may be long. */
typedef void cli_row_printer(FILE *out, bool is_titles, const cli_sentence *cells, int count);

typedef struct {
  const char *title;
  bool (*is_empty)(const cli_summary *summary);
  void (*print)(const cli_summary *summary, FILE *out, cli_row_printer *row);
} cli_table;

extern const cli_table cli_steps_table, cli_stages_table, cli_queues_table, cli_events_table;

/* report_charts.c: each prints an SVG. */

void cli_print_markup_text(FILE *out, const char *text);
void cli_draw_timeline(const cli_summary *summary, FILE *out);
void cli_draw_roofline(const cli_summary *summary, FILE *out);
void cli_draw_memory(const cli_summary *summary, FILE *out);

/* report_page.c */

void cli_print_page(const cli_summary *summary, const char *title, FILE *out);

#endif
