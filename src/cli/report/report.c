/* Says what a profiled job is bound by, in the terminal and as a page. */
#include "cli/report/report.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "io/files.h"

static size_t stem_size(const char *name) {
  size_t size = strlen(name), suffix = strlen(STK_PROFILE_SUFFIX);
  return size > suffix && strcmp(name + size - suffix, STK_PROFILE_SUFFIX) == 0 ? size - suffix
                                                                                : size;
}

static stk_status find_newest(const char *given, char path[PATH_MAX]) {
  DIR *directory = opendir(given);
  *path = 0;
  if (!directory && errno != ENOTDIR) return stk_fail_errno(errno, "cannot open %s", given);
  if (!directory) {
    snprintf(path, PATH_MAX, "%s", given);
    return STK_OK;
  }
  double newest = 0;
  for (const struct dirent *entry = NULL; (entry = readdir(directory));) {
    char candidate[PATH_MAX];
    struct stat facts;
    if (!entry->d_name[stem_size(entry->d_name)] ||
        snprintf(candidate, PATH_MAX, "%s/%s", given, entry->d_name) >= PATH_MAX ||
        stat(candidate, &facts) != 0 || !S_ISREG(facts.st_mode))
      continue;
    double time = (double)facts.st_mtim.tv_sec + (double)facts.st_mtim.tv_nsec / 1e9;
    if (*path && (time < newest || (time == newest && strverscmp(candidate, path) < 0))) continue;
    newest = time;
    memcpy(path, candidate, strlen(candidate) + 1);
  }
  closedir(directory);
  if (*path) return STK_OK;
  return stk_fail(STK_NOT_FOUND,
                  "%s has no " STK_PROFILE_SUFFIX
                  " file: name the directory that was "
                  "given to stoker.profile or --profile_directory",
                  given);
}

/* The file appears whole, or an older one stays. */
static stk_status publish(const char *path, const char *text, size_t size) {
  stk_sink *sink = NULL;
  STK_TRY(stk_file_create(path, &sink));
  stk_status status = sink->write(sink, text, (int64_t)size);
  if (!status) status = sink->publish(sink, true);
  sink->close(sink);
  return status;
}

static stk_status write_page(const cli_summary *summary, const char *profile, const char *page) {
  struct stat from, to;
  if (stat(profile, &from) == 0 && stat(page, &to) == 0 && from.st_dev == to.st_dev &&
      from.st_ino == to.st_ino)
    return stk_fail(STK_INVALID_ARGUMENT, "the page would replace the profile %s", profile);
  char *text = NULL;
  size_t size = 0;
  FILE *out = open_memstream(&text, &size);
  if (!out) return stk_out_of_memory();
  const char *slash = strrchr(profile, '/');
  cli_print_page(summary, slash ? slash + 1 : profile, out);
  bool failed = ferror(out);
  failed |= fclose(out) != 0;
  stk_status status = failed ? stk_out_of_memory() : publish(page, text, size);
  free(text);
  return stk_annotate(status, "cannot write %s (--output names another place)", page);
}

/* A long first cell is cut, between characters. */
static void print_row(FILE *out, bool is_titles, const cli_sentence *cells, int count) {
  enum { FIRST_WIDTH = 38 };
  (void)is_titles;
  fputs("  ", out);
  int width = 0;
  for (const char *at = cells[0].text; *at; at++) {
    bool starts_character = (*at & 0xc0) != 0x80;
    if (starts_character && width == FIRST_WIDTH) break;
    width += starts_character;
    fputc(*at, out);
  }
  fprintf(out, "%*s", FIRST_WIDTH - width, "");
  for (int i = 1; i < count - 1; i++) fprintf(out, " %9s", cells[i].text);
  fprintf(out, "%s%s\n", *cells[count - 1].text ? "  " : "", cells[count - 1].text);
}

static void print_text(const cli_summary *summary) {
  static const cli_table *const tables[] = {&cli_steps_table, &cli_stages_table, &cli_queues_table,
                                            &cli_events_table};
  puts(summary->verdict.text);
  for (int i = 0; i < summary->remedy_count; i++) printf("  - %s\n", summary->remedies[i].text);
  printf("\nOf %s:", cli_format_time(summary->total_ns).text);
  for (int i = 0; i < CLI_SHARES; i++)
    printf(" %s %.0f%%%s", cli_share_names[i], 100 * cli_ratio(summary->ns[i], summary->total_ns),
           i + 1 < CLI_SHARES ? "," : ".\n");
  if (summary->top_count)
    printf("The steps are those of %s, which holds at most %s.\n", summary->program->name,
           cli_format_size((double)summary->peak_bytes).text);
  for (int i = 0; i < summary->note_count; i++) puts(summary->notes[i].text);
  for (size_t i = 0; i < STK_COUNT_OF(tables); i++) {
    if (tables[i]->is_empty(summary)) continue;
    printf("\n%s\n", tables[i]->title);
    tables[i]->print(summary, stdout, print_row);
  }
}

static void print_json_text(const char *before, const char *text) {
  fputs(before, stdout);
  stk_print_json_text(stdout, stk_bytes_of(text));
}

static void print_json(const cli_summary *summary, const char *page) {
  static const char *const keys[CLI_SHARES] = {"waiting", "copy", "compute", "host"};
  print_json_text("{\"bound\": ", summary->bound);
  print_json_text(", \"verdict\": ", summary->verdict.text);
  fputs(", \"remedies\": [", stdout);
  for (int i = 0; i < summary->remedy_count; i++)
    print_json_text(i ? ", " : "", summary->remedies[i].text);
  fputs("], \"notes\": [", stdout);
  for (int i = 0; i < summary->note_count; i++)
    print_json_text(i ? ", " : "", summary->notes[i].text);
  fputs("], \"seconds\": {", stdout);
  for (int i = 0; i < CLI_SHARES; i++)
    printf("%s\"%s\": %.9f", i ? ", " : "", keys[i], summary->ns[i] / 1e9);
  fputs("}, \"steps\": [", stdout);
  for (int i = 0; i < summary->top_count; i++) {
    const stk_site_info *step = &summary->top_steps[i].total;
    print_json_text(i ? ", {\"name\": " : "{\"name\": ", step->name);
    print_json_text(", \"source\": ", step->detail);
    printf(", \"runs\": %" PRId64 ", \"tile_seconds\": %.9f, \"flops\": %" PRId64
           ", \"bytes\": %" PRId64
           ", \"roofline\": %.4f, \"repeats\": %d, \"recoverable_seconds\": %.9f}",
           step->count, (double)step->ns / 1e9, step->flops, step->bytes,
           cli_roofline_fraction(summary->profile, step), summary->top_steps[i].repeats,
           cli_recoverable_ns(summary->profile, step) / 1e9);
  }
  printf("], \"peak_bytes\": %" PRId64, summary->peak_bytes);
  print_json_text(", \"page\": ", page);
  puts("}");
}

static stk_status report(const cli_args *args, stk_profile *profile) {
  char path[PATH_MAX], beside[PATH_MAX + 8];
  cli_summary summary;
  STK_TRY(find_newest(args->operands[0], path));
  STK_TRY(stk_profile_read(path, profile));
  STK_TRY(cli_summarise(profile, cli_text(args, "program"), &summary));
  snprintf(beside, sizeof beside, "%.*s.html", (int)stem_size(path), path);
  const char *page = cli_text(args, "output");
  if (!page) page = beside;
  if (!args->json) print_text(&summary);
  STK_TRY(write_page(&summary, path, page));
  if (args->json) {
    print_json(&summary, page);
    return STK_OK;
  }
  fputs("\nThe page, with a timeline: ", stdout);
  cli_print_text(stdout, stk_bytes_of(page));
  putchar('\n');
  return STK_OK;
}

static int run(const cli_args *args) {
  if (args->operand_count > 1) return cli_misuse(args->command, "name one directory or profile");
  stk_profile profile = {0};
  stk_status status = report(args, &profile);
  stk_trace_free(&profile.trace);
  return cli_report(status);
}

const cli_command cli_report_command = {
    .name = "report",
    .summary = "Say what a profiled job is bound by, and write that as a page",
    .operands = "DIRECTORY",
    .details =
        "It reads the directory's newest profile, or the .profile file that is named in its\n"
        "place. Record one with stoker.profile(DIRECTORY) or with\n"
        "STOKER_FLAGS=--profile_directory=DIRECTORY.",
    .options = {{"output", 'o', CLI_TEXT, "FILE", "Write the page here, not beside the profile"},
                {"program", 0, CLI_TEXT, "NAME",
                 "Show this program's steps, not the longest one's"}},
    .run = run};
