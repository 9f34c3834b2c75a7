#include "cli/cli.h"
#include "platform/core_locks.h"
#include "runtime/device/units.h"

/* Prints the ID for `count` units, from `first` on. */
static void print_id(const cli_args *args, const stk_config *config, const stk_cores *cores,
                     const stk_core_range *ranges, int id, int first, int count) {
  cpu_set_t set;
  CPU_ZERO(&set);
  int holder = 0;
  for (int at = ranges[first].first;
       at < ranges[first + count - 1].first + ranges[first + count - 1].count; at++) {
    CPU_SET(cores->items[at].id, &set);
    if (!holder)
      holder = stk_core_holder(stk_option_text(config, STK_OPTION_LOCK_PATH), cores->items[at].id);
  }
  if (args->json) {
    printf("%s{\"id\": %d, \"units\": [", id ? ",\n " : "[", id);
    for (int i = 0; i < count; i++) printf("%s%d", i ? ", " : "", first + i);
    fputs("], \"cores\": [", stdout);
    for (int core = 0, printed = 0; core < CPU_SETSIZE; core++)
      if (CPU_ISSET(core, &set)) printf("%s%d", printed++ ? ", " : "", core);
    printf("], \"free\": %s, \"holder\": ", holder ? "false" : "true");
    printf(holder > 0 ? "%d}" : "null}", holder);
    return;
  }
  char units[32];
  snprintf(units, sizeof units, count > 1 ? "%d-%d" : "%d", first, first + count - 1);
  printf("%-4d %-7s %-20s ", id, units, stk_format_cores(&set).text);
  printf(holder > 0 ? "held by process %d\n" : holder ? "held\n" : "free\n", holder);
}

static stk_status list_ids(const cli_args *args, const stk_config *config) {
  stk_cores cores;
  stk_core_range ranges[STK_MAX_UNITS];
  int units = 0;
  stk_read_cores(&cores);
  STK_TRY(stk_machine_units(config, &cores, &units));
  stk_divide_cores(&cores, (stk_core_range){0, cores.count}, units, ranges);
  if (!args->json) printf("%-4s %-7s %-20s %s\n", "ID", "UNITS", "CORES", "STATE");
  for (int count = 1, id = 0; count <= units; count *= 2)
    for (int first = 0; first < units; first += count)
      print_id(args, config, &cores, ranges, id++, first, count);
  if (args->json) puts("]");
  return STK_OK;
}

static int run(const cli_args *args) {
  stk_config *config = NULL;
  stk_status status = stk_config_over_flags(NULL, &config);
  const char *units = cli_text(args, "units");
  if (!status && stk_option_on(config, STK_OPTION_HELP)) stk_options_print_help(stderr);
  if (!status && units)
    status = stk_annotate(stk_option_set(config, STK_OPTION_MACHINE_UNITS, units), "--units");
  if (!status) status = list_ids(args, config);
  stk_config_destroy(config);
  return cli_report(status);
}

const cli_command cli_devices_command = {
    .name = "devices",
    .summary = "List the IDs that select_units takes, with their cores and holders",
    .options = {{"units", 0, CLI_COUNT, "N",
                 "Divide the cores into N units, as machine_units does"}},
    .run = run};
