/* Starts and stops recordings, and lays out their files. */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "platform/cores.h"
#include "runtime/profile/profile.h"

int stk_spare_profiler_calls = -1;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the rest */
static char directory_in_use[PATH_MAX];                  /* empty unless recording */
static bool started_by_option;
static int64_t stolen_before_ns;
static char followed[PATH_MAX]; /* the option, when it was last looked at */

/* A step was timed in some passes, and stands for all of them. */
static void extrapolate(stk_trace *trace) {
  for (stk_site_info *site = trace->sites; site < trace->sites + trace->site_count; site++) {
    if (!stk_is_step(site)) continue;
    const stk_site_info *pass = &trace->sites[site->parent];
    site->parent = pass->parent;
    site->count = pass->count;
    if (pass->amount)
      site->ns = (int64_t)((double)site->ns * (double)pass->count / (double)pass->amount);
  }
}

/* What has been recorded so far. Free its trace, also after a failure. */
static stk_status take_profile(stk_profile *out) {
  *out = (stk_profile){.cores = stk_usable_cores(),
                       .io_tiles = stk_option_int(stk_applied_config(), STK_OPTION_IO_TILES),
                       .stolen_ns = stk_max(0, stk_waited_for_cores_ns() - stolen_before_ns)};
  STK_TRY(stk_trace_copy(&out->trace));
  extrapolate(&out->trace);
  return STK_OK;
}

typedef struct {
  const stk_profile *profile;
  char stamp[64];     /* the date and the process */
  char recording[96]; /* the profile's name, without its suffix */
  int program;
  int clashes;
  char path[PATH_MAX];
} writer;

static void print_profile(const writer *w, FILE *out) { stk_profile_print(w->profile, out); }
static void print_trace(const writer *w, FILE *out) { stk_print_chrome_trace(w->profile, out); }

static void print_framework(const writer *w, FILE *out) {
  const stk_site_info *program = &w->profile->trace.sites[w->program];
  fputs("{\"format\": 1, \"framework\": \"stoker\", \"program\": ", out);
  stk_print_json_text(out,
                      (stk_bytes){(const unsigned char *)program->name, strlen(program->name)});
  fprintf(out,
          ", \"profile\": \"../%s" STK_PROFILE_SUFFIX "\", \"runs\": %" PRId64 ", \"ns\": %" PRId64
          ", \"workspace_bytes\": %" PRId64 "}\n",
          w->recording, program->count, program->ns, program->bytes);
}

static void print_steps(const writer *w, FILE *out) {
  const stk_trace *trace = &w->profile->trace;
  fputs("step\tsource\truns\ttile_ns\tflops\tbytes\tlive_bytes\n", out);
  for (int i = w->program; i < trace->site_count; i++) {
    const stk_site_info *step = &trace->sites[i];
    if (stk_is_step(step) && step->parent == w->program)
      fprintf(out, "%s\t%s\t%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%" PRId64 "\n",
              step->name, step->detail, step->count, step->ns, step->flops, step->bytes,
              step->live_bytes);
  }
}

static stk_status set_path(writer *w, const char *name, const char *suffix) {
  if (snprintf(w->path, sizeof w->path, "%s/%s%s", directory_in_use, name, suffix) < PATH_MAX)
    return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT, "the path of %s is too long", directory_in_use);
}

static stk_status write_file(writer *w, const char *name, const char *suffix,
                             void (*print)(const writer *w, FILE *out)) {
  STK_TRY(set_path(w, name, suffix));
  FILE *out = fopen(w->path, "wxe");
  if (!out) return stk_fail_errno(errno, "cannot create %s", w->path);
  print(w, out);
  bool failed = ferror(out);
  failed |= fclose(out) != 0;
  return failed ? stk_fail_errno(errno, "cannot write %s", w->path) : STK_OK;
}

/* Nothing that is there is ever replaced: a name that is taken gets a number. */
static stk_status choose_name(writer *w, const char *prefix, const char *suffix, char name[96]) {
  for (;; w->clashes++) {
    int size = snprintf(name, 96, "%s__%s", prefix, w->stamp);
    if (w->clashes) snprintf(name + size, 96 - (size_t)size, "__%d", w->clashes);
    STK_TRY(set_path(w, name, suffix));
    if (access(w->path, F_OK) != 0) return STK_OK;
  }
}

static stk_status write_program(writer *w) {
  char name[96];
  STK_TRY(choose_name(w, "tf_report", "", name));
  if (mkdir(w->path, 0777) != 0) return stk_fail_errno(errno, "cannot create %s", w->path);
  STK_TRY(write_file(w, name, "/framework.json", print_framework));
  return write_file(w, name, "/steps.tsv", print_steps);
}

static stk_status write_files(const stk_profile *profile, char path[PATH_MAX]) {
  writer w = {.profile = profile};
  struct tm date = {0};
  gmtime_r(&(time_t){time(NULL)}, &date);
  size_t size = strftime(w.stamp, sizeof w.stamp, "%Y-%m-%d__%H-%M-%S", &date);
  snprintf(w.stamp + size, sizeof w.stamp - size, "__%d", (int)getpid());
  STK_TRY(choose_name(&w, "stoker", STK_PROFILE_SUFFIX, w.recording));
  STK_TRY(write_file(&w, w.recording, STK_PROFILE_SUFFIX, print_profile));
  memcpy(path, w.path, PATH_MAX);
  STK_TRY(write_file(&w, w.recording, ".trace.json", print_trace));
  for (w.program = 1; w.program < profile->trace.site_count; w.program++) {
    const stk_site_info *site = &profile->trace.sites[w.program];
    if (site->kind == STK_SITE_PROGRAM && site->count) STK_TRY(write_program(&w));
  }
  return STK_OK;
}

static bool has_steps(const stk_trace *trace) {
  for (int i = 1; i < trace->site_count; i++)
    if (trace->sites[i].kind == STK_SITE_STEP) return true;
  return false;
}

static stk_status make_directories(const char *directory) {
  char path[PATH_MAX];
  if (snprintf(path, sizeof path, "%s/", directory) >= PATH_MAX)
    return stk_fail(STK_INVALID_ARGUMENT, "the path of the profile's directory is too long");
  int error = 0;
  for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
    *slash = 0;
    if (mkdir(path, 0777) != 0 && errno != EEXIST) error = errno;
    *slash = '/';
  }
  if (access(path, W_OK | X_OK) == 0) return STK_OK;
  return stk_fail_errno(error ? error : errno, "cannot write profiles in %s", directory);
}

static stk_status stop(char path[PATH_MAX]) {
  if (!*directory_in_use) return stk_fail(STK_FAILED_PRECONDITION, "no profile is being recorded");
  stk_profile profile;
  stk_status status = take_profile(&profile);
  stk_trace_leave();
  if (!status && has_steps(&profile.trace)) stk_measure_roofline(&profile);
  if (!status) status = make_directories(directory_in_use);
  if (!status) status = write_files(&profile, path);
  stk_trace_free(&profile.trace);
  *directory_in_use = 0;
  return status;
}

static void warn_of(stk_status status) {
  if (status) stk_warn("%s", stk_status_message(status));
  stk_status_free(status);
}

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void drop_lock(void) { pthread_mutex_unlock(&lock); }

static void stop_at_exit(void) {
  char path[PATH_MAX];
  take_lock();
  if (*directory_in_use) warn_of(stop(path));
  drop_lock();
}

/* The recording stays the parent's. */
static void forget_after_fork(void) {
  *directory_in_use = 0;
  pthread_mutex_init(&lock, NULL);
}

static void watch_process(void) {
  if (atexit(stop_at_exit) != 0) stk_warn("a profile that is not stopped will not be written");
  pthread_atfork(NULL, NULL, forget_after_fork);
}

static stk_status start(const char *directory, bool by_option) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_process);
  if (*directory_in_use)
    return stk_fail(STK_FAILED_PRECONDITION, "a profile is already being recorded, for %s",
                    directory_in_use);
  if (!*directory || strstr(directory, "://"))
    return stk_fail(STK_INVALID_ARGUMENT, "a profile's directory must be a local path");
  STK_TRY(make_directories(directory));
  char absolute[PATH_MAX];
  if (!realpath(directory, absolute)) return stk_fail_errno(errno, "cannot find %s", directory);
  STK_TRY(stk_trace_join());
  memcpy(directory_in_use, absolute, strlen(absolute) + 1);
  started_by_option = by_option;
  stolen_before_ns = stk_waited_for_cores_ns();
  return STK_OK;
}

stk_status stk_profile_start(const char *directory) {
  take_lock();
  stk_status status = start(directory, false);
  drop_lock();
  return status;
}

stk_status stk_profile_stop(char path[PATH_MAX]) {
  take_lock();
  stk_status status = stop(path);
  drop_lock();
  return status;
}

void stk_profile_follow(const stk_config *config) {
  static atomic_bool ever_asked;
  const char *wanted = stk_option_text(config, STK_OPTION_PROFILE_DIRECTORY);
  if (!*wanted && !ever_asked) return;
  ever_asked = true;
  take_lock();
  if (strncmp(wanted, followed, sizeof followed - 1) != 0) {
    char path[PATH_MAX];
    snprintf(followed, sizeof followed, "%s", wanted);
    if (*directory_in_use && started_by_option) warn_of(stop(path));
    if (*wanted) warn_of(start(wanted, true));
  }
  drop_lock();
}
