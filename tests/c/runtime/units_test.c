/* Laying units out on machines that we do not have. */
#include "runtime/device/units.h"

#include <ftw.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/log.h"
#include "check.h"

static void write_file(const char *root, int core, const char *name, int first_of_group) {
  char path[256];
  snprintf(path, sizeof path, "%s/cpu%d/%s", root, core, name);
  for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = '\0';
    mkdir(path, 0700);
  }
  FILE *file = fopen(path, "w");
  if (!file) {
    fail_msg("cannot write %s", path);
    return;
  }
  fprintf(file, "%d,99\n", first_of_group);
  fclose(file);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
  (void)about, (void)kind, (void)place;
  return remove(path);
}

/* Eight physical cores, numbered across two nodes in turn, with their second threads at 8 to 15. */
static void read_two_sockets(int left_out, stk_cores *cores) {
  char root[] = "/tmp/stoker-cpus-XXXXXX";
  assert_non_null(mkdtemp(root));
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  for (int id = 0; id < 16; id++) {
    if (id % 8 != left_out) CPU_SET(id, &allowed);
    write_file(root, id, "topology/thread_siblings_list", id % 8);
    write_file(root, id, "cache/index3/shared_cpu_list", id % 2);
    write_file(root, id, id % 2 ? "node1/cpulist" : "node0/cpulist", id % 2);
  }
  stk_describe_cores(root, &allowed, cores);
  nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static const stk_layout *lay_out(const char *flags, const stk_cores *cores, int usable) {
  static stk_layout layout;
  stk_config *config = NULL;
  assert_ok(stk_config_create(&config));
  assert_ok(stk_config_set_flags(config, flags));
  assert_ok(stk_lay_out(config, cores, usable, &layout));
  stk_config_destroy(config);
  return &layout;
}

#define assert_cores(set, expected)                  \
  do {                                               \
    stk_cores_text shown = stk_format_cores(&(set)); \
    assert_string_equal(shown.text, expected);       \
  } while (0)

TEST(units_follow_nodes_and_keep_threads_together) {
  stk_cores cores;
  read_two_sockets(-1, &cores);
  const stk_layout *layout = lay_out("--select_units=12,4", &cores, 16);
  assert_cores(layout->devices[0].compute_cores, "0,2,4,6,8,10,12,14");
  assert_cores(layout->devices[1].compute_cores, "1,9");
  layout = lay_out("--auto_select_units=1,1", &cores, 16);
  assert_cores(layout->devices[1].compute_cores, "1,3,5,7,9,11,13,15");
  layout =
      lay_out("--select_units=14 --selection_order=hoof --io_tiles.num_io_tiles=2", &cores, 16);
  assert_cores(layout->devices[0].io_cores, "2,10");
  assert_int_equal(layout->devices[0].compute_tiles, 14);
}

TEST(a_cut_moves_to_the_line_between_unequal_nodes) {
  stk_cores cores;
  read_two_sockets(0, &cores);
  const stk_layout *layout = lay_out("--auto_select_units=1,1", &cores, 14);
  assert_cores(layout->devices[0].compute_cores, "2,4,6,10,12,14");
}

TEST(a_quota_limits_the_tiles) {
  stk_cores cores;
  read_two_sockets(-1, &cores);
  assert_int_equal(lay_out("--auto_select_units=1,1", &cores, 4)->devices[1].compute_tiles, 2);
  assert_int_equal(lay_out("--select_units=14", &cores, 4)->devices[0].compute_tiles, 4);
}

TEST(shares_cover_the_cores_in_order) {
  stk_cores cores = {0};
  for (cores.count = 1; cores.count <= 100; cores.count++) {
    int id = cores.count - 1;
    cores.items[id] = (stk_core){id, id / 22, id / 6, id / 2, 0};
    for (int shares = 1; shares <= STK_MAX_UNITS; shares++) {
      stk_core_range ranges[STK_MAX_UNITS];
      stk_divide_cores(&cores, (stk_core_range){0, cores.count}, shares, ranges);
      int end = 0;
      for (int i = 0; i < shares; i++) {
        assert_in_range(ranges[i].count, 1, 2 * cores.count / shares + 1);
        assert_true(ranges[i].first == end || (shares > cores.count && ranges[i].first == end - 1));
        end = ranges[i].first + ranges[i].count;
      }
      assert_int_equal(end, cores.count);
    }
  }
}

TEST(io_tiles_leave_a_core_for_compute) {
  stk_warnings warnings = {""};
  stk_collect_warnings(&warnings);
  const stk_layout *layout = lay_out("--io_tiles.num_io_tiles=1", &(stk_cores){.count = 1}, 1);
  stk_collect_warnings(NULL);
  assert_non_null(strstr(warnings.text, "they will share cores"));
  assert_cores(layout->devices[0].compute_cores, "0");
  assert_cores(layout->devices[0].io_cores, "0");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(units_follow_nodes_and_keep_threads_together),
      cmocka_unit_test(a_cut_moves_to_the_line_between_unequal_nodes),
      cmocka_unit_test(a_quota_limits_the_tiles),
      cmocka_unit_test(shares_cover_the_cores_in_order),
      cmocka_unit_test(io_tiles_leave_a_core_for_compute),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
