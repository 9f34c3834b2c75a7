/* From a profile's totals to a verdict and its remedies. */
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "cli/report/report.h"

const char *const cli_share_names[CLI_SHARES] = {"waiting for data", "copying", "computing",
                                                 "outside Stoker"};

/* A cause with this much of the time gets its remedies, though another has more. */
static const double NOTABLE = 0.25;

/* Tiles that work for less of the time count as idle. */
static const double BUSY = 0.7;

/* Tiles that wait for their cores for more of the time count as stolen. */
static const double STOLEN = 0.15;

void cli_say(cli_sentence *to, const char *format, ...) {
  va_list args;
  va_start(args, format);
  vsnprintf(to->text, sizeof to->text, format, args);
  va_end(args);
}

static cli_sentence *remedy(cli_summary *s) { return &s->remedies[s->remedy_count++]; }
static cli_sentence *note(cli_summary *s) { return &s->notes[s->note_count++]; }
static double share(const cli_summary *s, cli_share which) {
  return cli_ratio(s->ns[which], s->total_ns);
}

cli_size_text cli_format_time(double ns) {
  static const char *const units[] = {"ns", "us", "ms", "s"};
  size_t unit = 0;
  for (; ns >= 999.5 && unit + 1 < STK_COUNT_OF(units); unit++) ns /= 1000;
  cli_size_text time;
  snprintf(time.text, sizeof time.text, ns < 999.5 ? "%.3g %s" : "%.0f %s", ns, units[unit]);
  return time;
}

double cli_roofline_fraction(const stk_profile *profile, const stk_site_info *step) {
  double least_s = fmax(cli_ratio((double)step->flops, (double)profile->flops_per_s),
                        cli_ratio((double)step->bytes, (double)profile->bytes_per_s));
  return cli_ratio(least_s * 1e9 * (double)step->count, (double)step->ns);
}

const char *cli_short_source(const stk_site_info *step) {
  const char *slash = strrchr(step->detail, '/');
  return slash ? slash + 1 : step->detail;
}

bool cli_is_shown_step(const cli_summary *summary, const stk_site_info *site) {
  return site->kind == STK_SITE_STEP &&
         &summary->profile->trace.sites[site->parent] == summary->program;
}

static const stk_site_info *longest(const stk_trace *trace, stk_site_kind kind, int64_t least_count,
                                    const char *name) {
  const stk_site_info *found = NULL;
  for (const stk_site_info *site = trace->sites; site < trace->sites + trace->site_count; site++) {
    if (site->kind != kind || site->count < least_count) continue;
    if ((!name || strcmp(name, site->name) == 0) && (!found || site->ns > found->ns)) found = site;
  }
  return found;
}

/* Start-up is no part of the job, so the time outside Stoker is counted only between the first and
 * the last run of the main program, if that repeats. */
static void split_time(cli_summary *s) {
  const stk_trace *trace = &s->profile->trace;
  for (const stk_site_info *site = trace->sites; site < trace->sites + trace->site_count; site++) {
    if (site->kind == STK_SITE_WAIT) s->ns[CLI_WAITING] += (double)site->ns;
    if (site->kind == STK_SITE_COPY) s->ns[CLI_COPYING] += (double)site->ns;
    if (site->kind == STK_SITE_PROGRAM)
      s->ns[CLI_COMPUTING] += (double)stk_max(0, site->ns - site->amount);
  }
  const stk_site_info *repeated = longest(trace, STK_SITE_PROGRAM, 2, NULL);
  double window = (double)(repeated ? repeated->last_ns - repeated->first_ns : trace->length_ns);
  double inside = s->ns[CLI_WAITING] + s->ns[CLI_COPYING] + s->ns[CLI_COMPUTING];
  s->ns[CLI_HOSTING] = fmax(0, window - inside);
  s->total_ns = inside + s->ns[CLI_HOSTING];
}

static bool is_kind(const stk_site_info *stage, const char *kind) {
  return strcmp(stage->detail, kind) == 0;
}

/* The driver's time is also in that of the stages that it drives. */
static const stk_site_info *busiest_stage(const stk_trace *trace, double *all_ns) {
  const stk_site_info *found = NULL;
  for (const stk_site_info *site = trace->sites; site < trace->sites + trace->site_count; site++) {
    if (site->kind != STK_SITE_STAGE || is_kind(site, "drive")) continue;
    *all_ns += (double)site->ns;
    if (!found || site->ns > found->ns) found = site;
  }
  return found;
}

/* The name is that of python/stoker/_device/feed.py. */
static bool is_tensorflows(const stk_site_info *stage) {
  return is_kind(stage, "generator") && strstr(stage->name, "TensorFlow's tf.data");
}

static const char *work_of(const stk_site_info *stage) {
  if (is_tensorflows(stage)) return "reading";
  if (is_kind(stage, "records") || is_kind(stage, "file_cache")) return "reading";
  return is_kind(stage, "map") ? "parsing" : "input";
}

static void advise_on_stage(cli_summary *s, const stk_site_info *stage) {
  const stk_site_info *input = &s->profile->trace.sites[stage->parent];
  double growth = cli_ratio((double)stage->amount, (double)input->amount);
  if (is_kind(stage, "records")) {
    cli_say(remedy(s), "Put cache() after %s if the records fit in memory.", stage->name);
    cli_say(remedy(s),
            "Read several files at once, with interleave or num_parallel_reads, and store "
            "the records uncompressed and in narrow types.");
  } else if (is_kind(stage, "map")) {
    if (growth >= 2.5)
      cli_say(remedy(s),
              "%s makes the data %.0f times as large. Where it casts, send uint8 and cast in "
              "the model.",
              stage->name, growth);
    cli_say(remedy(s), "Put cache() after %s if its results are not random and fit in memory.",
            stage->name);
    cli_say(remedy(s), "Otherwise do less in the function, and map after batch.");
  } else if (is_tensorflows(stage)) {
    cli_say(remedy(s),
            "TensorFlow reads this dataset, and Python hands each batch over. Build it with "
            "stoker.tf instead: `import stoker.tf as tf` in the input pipeline.");
  } else if (is_kind(stage, "generator")) {
    cli_say(remedy(s),
            "A generator runs in Python, on one thread. Yield whole batches, or write records.");
  } else if (is_kind(stage, "file_cache")) {
    cli_say(remedy(s), "Put the cache on a faster disk, or in memory.");
  } else {
    cli_say(remedy(s),
            "%s works on one thread. Give it fewer elements, by batching earlier, or smaller "
            "ones.",
            stage->name);
  }
}

/* A queue that is often well filled and yet runs dry has an input that is fast, but uneven. */
static void advise_on_queues(cli_summary *s) {
  for (const stk_site_info *queue = s->profile->trace.sites;
       queue < s->profile->trace.sites + s->profile->trace.site_count; queue++) {
    double mean = cli_ratio((double)queue->amount, (double)queue->count);
    if (queue->kind != STK_SITE_QUEUE || !queue->peak || mean < 0.5 * (double)queue->peak) continue;
    cli_say(remedy(s),
            "Raise the prefetch depth (prefetch_depth, or prefetch's buffer_size): the input "
            "keeps up, but stalls for longer than its queue lasts.");
    return;
  }
}

static void advise_on_input(cli_summary *s, bool is_verdict) {
  double all_ns = 0;
  const stk_site_info *stage = busiest_stage(&s->profile->trace, &all_ns);
  if (is_verdict) {
    s->bound = stage ? work_of(stage) : "input";
    cli_say(&s->verdict,
            "Bound by %s: the job waits for data %.0f%% of the time, and %s takes %.0f%% "
            "of the input's work.",
            s->bound, 100 * share(s, CLI_WAITING), stage ? stage->name : "no stage",
            stage ? 100 * cli_ratio((double)stage->ns, all_ns) : 0);
  }
  advise_on_queues(s);
  if (stage) advise_on_stage(s, stage);
  if (s->profile->io_tiles && s->profile->cores > s->profile->io_tiles + 1)
    cli_say(remedy(s), "Add I/O tiles: io_tiles.num_io_tiles is %" PRId64 ", of %" PRId64 " cores.",
            s->profile->io_tiles, s->profile->cores);
  else if (!s->profile->io_tiles && s->profile->cores > 1 && share(s, CLI_COMPUTING) >= NOTABLE)
    cli_say(remedy(s),
            "Add I/O tiles (io_tiles.num_io_tiles), so that an infeed fills during the step.");
}

static void advise_on_copy(cli_summary *s, bool is_verdict) {
  const stk_site_info *copy = longest(&s->profile->trace, STK_SITE_COPY, 0, NULL);
  if (!copy) return;
  bool is_upload = strcmp(copy->name, "StreamCopyMid") == 0;
  if (is_verdict) {
    s->bound = "copy";
    cli_say(&s->verdict,
            "Bound by the copy: it takes %.0f%% of the time, chiefly for %s of %s %s the device.",
            100 * share(s, CLI_COPYING), cli_format_size((double)copy->amount).text, copy->detail,
            is_upload ? "to" : "from");
  }
  if (!is_upload) {
    cli_say(remedy(s), "Fetch less: reduce results on the device, or read them less often.");
    return;
  }
  if (strstr(copy->detail, "32") || strstr(copy->detail, "64"))
    cli_say(remedy(s),
            "Send uint8, or the narrowest type that holds the data, in place of %s, and cast "
            "in the model.",
            copy->detail);
  cli_say(remedy(s),
          "Feed the step from an InfeedQueue, whose elements are read in place, and "
          "device_put once what does not change.");
}

static const struct {
  const char *what, *remedy;
} causes[STK_SLOW_CAUSES] = {
    [STK_EVALUATED] = {"an op or a type that has no fast path",
                       "Cast to a common type first, or write the op with others."},
    [STK_BY_ELEMENT] = {"a type for which the op takes one element at a time",
                        "Use a 32-bit type there."},
    [STK_SHORT_ROWS] = {"a shape whose last axis is too short to fill a vector",
                        "Put the long axis last."},
};

/* Returns the remedy, or NULL if no cause stands out. */
static const char *name_cause(cli_summary *s) {
  stk_slow_cause most = STK_EVALUATED;
  for (stk_slow_cause each = most; each < STK_SLOW_CAUSES; each++)
    if (s->cause_ns[each] > s->cause_ns[most]) most = each;
  const stk_site_info *step = cli_top_step_with(s, most);
  double part = cli_ratio(s->cause_ns[most], s->steps_wall_ns);
  if (step && part >= NOTABLE) {
    cli_say(&s->verdict, "Bound by compute: %.0f%% of the time goes to %s, chiefly in %s%s%s.",
            100 * part, causes[most].what, step->name, *step->detail ? " at " : "",
            cli_short_source(step));
    return causes[most].remedy;
  }
  part = cli_ratio(s->few_tiles_ns, s->steps_wall_ns);
  if (part >= NOTABLE && cli_busy_share(s) < BUSY) {
    cli_say(&s->verdict,
            "Bound by compute, with idle tiles: they work %.0f%% of the time, since %.0f%% of it "
            "goes to steps that run on half of them or fewer.",
            100 * cli_busy_share(s), 100 * part);
    return "Give each step more to share out: a larger batch, or vmap over several problems.";
  }
  if (cli_stolen_share(s) < STOLEN) return NULL;
  cli_say(&s->verdict,
          "Bound by compute, with stolen tiles: they wait for their cores %.0f%% of the time.",
          100 * cli_stolen_share(s));
  return "Stop the other work on these cores, or keep it and the job apart with taskset.";
}

static void advise_on_compute(cli_summary *s) {
  s->bound = "compute";
  cli_say(&s->verdict,
          "Bound by compute: programs run %.0f%% of the time, and data is waited for %.0f%%.",
          100 * share(s, CLI_COMPUTING), 100 * share(s, CLI_WAITING));
  const char *cure = name_cause(s);
  if (cure) cli_say(remedy(s), "%s", cure);
  if (s->top_count) {
    const stk_site_info *step = &s->top_steps[0].total;
    cli_say(remedy(s), "Start with %s%s%s, which could give back up to %.0f%% of %s.", step->name,
            *step->detail ? " at " : "", cli_short_source(step),
            100 * cli_ratio(cli_recoverable_ns(s->profile, step), s->steps_wall_ns),
            s->program->name);
  }
  double input_ns = 0;
  const stk_site_info *stage = busiest_stage(&s->profile->trace, &input_ns);
  if (stage && !s->profile->io_tiles && s->steps_ns > 0 && input_ns >= NOTABLE * s->steps_ns)
    cli_say(remedy(s),
            "The input shares the cores, and takes %s of them, most of it in %s: cache() "
            "would leave that to the model.",
            cli_format_time(input_ns).text, stage->name);
  cli_say(remedy(s), cli_busy_share(s) >= BUSY
                         ? "Use a smaller model, or more cores."
                         : "More cores would not help: those that it has are often idle.");
}

static void advise_on_host(cli_summary *s, bool is_verdict) {
  if (is_verdict) {
    s->bound = "host";
    cli_say(&s->verdict,
            "Bound by the host: %.0f%% of the time passes outside Stoker, in Python, in "
            "compilation or on another device.",
            100 * share(s, CLI_HOSTING));
  }
  if (s->program)
    cli_say(remedy(s),
            "Run many steps in each call, with stoker.loops.repeat or steps_per_execution, and "
            "start the profile after the first call, which traces and compiles.");
  else if (is_verdict)
    cli_say(remedy(s), "Look at the code that takes the elements: the input keeps up with it.");
}

static void add_notes(cli_summary *s) {
  const stk_trace *trace = &s->profile->trace;
  const stk_site_info *compile = longest(trace, STK_SITE_COMPILE, 1, NULL);
  if (compile)
    cli_say(note(s), "Compilations: %" PRId64 ", in %s.", compile->count,
            cli_format_time((double)compile->ns).text);
  if (cli_stolen_share(s) >= STOLEN)
    cli_say(note(s),
            "Threads waited %s for cores that other processes or threads had, or that a quota "
            "withheld. That lengthens all the times.",
            cli_format_time((double)s->profile->stolen_ns).text);
  else if (share(s, CLI_COMPUTING) >= NOTABLE && cli_busy_share(s) < BUSY &&
           s->few_tiles_ns < NOTABLE * s->steps_wall_ns)
    cli_say(note(s),
            "The tiles work %.0f%% of the time. They wait for each other, between small or "
            "uneven steps.",
            100 * cli_busy_share(s));
  if (s->profile->cut_off)
    cli_say(note(s), "The file is cut off: the totals are whole, but the timeline is not.");
  if (trace->lost_spans)
    cli_say(note(s), "The timeline holds the last %d spans; the totals cover the whole recording.",
            STK_MOST_SPANS);
  if (trace->lost_sites)
    cli_say(note(s),
            "There were over %d steps and stages; the later ones count as outside Stoker, or "
            "are not broken down.",
            STK_MOST_SITES);
}

stk_status cli_summarise(const stk_profile *profile, const char *program, cli_summary *out) {
  *out = (cli_summary){.profile = profile,
                       .bound = "nothing",
                       .verdict = {"Nothing ran on Stoker while this was recorded."},
                       .program = longest(&profile->trace, STK_SITE_PROGRAM, 1, program)};
  if (program && !out->program)
    return stk_fail(STK_NOT_FOUND, "no program named '%s' ran in this profile", program);
  split_time(out);
  STK_TRY(cli_rank_steps(out));
  add_notes(out);
  if (out->ns[CLI_HOSTING] == out->total_ns && !longest(&profile->trace, STK_SITE_STAGE, 1, NULL))
    return STK_OK;
  cli_share most = CLI_WAITING;
  for (cli_share each = 0; each < CLI_SHARES; each++)
    if (out->ns[each] > out->ns[most]) most = each;
  if (most == CLI_COMPUTING) advise_on_compute(out);
  static void (*const advisers[CLI_SHARES])(cli_summary *, bool) = {[CLI_WAITING] = advise_on_input,
                                                                    [CLI_COPYING] = advise_on_copy,
                                                                    [CLI_HOSTING] = advise_on_host};
  if (advisers[most]) advisers[most](out, true);
  for (cli_share each = 0; each < CLI_SHARES; each++)
    if (each != most && advisers[each] && share(out, each) >= NOTABLE) advisers[each](out, false);
  return STK_OK;
}
