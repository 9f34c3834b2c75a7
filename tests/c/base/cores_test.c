/* The CPU quota of a cgroup, on mocks of its files. */
#include "base/cores.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "check.h"
#include "runtime/saved.h"

static int remove_entry(const char *path, const struct stat *info __attribute__((unused)),
                        int kind __attribute__((unused)), struct FTW *at __attribute__((unused))) {
  return remove(path);
}

/* `files` has each path and its text, and then NULL. */
static int64_t cores_with(const char *const *files) {
  char root[] = "/tmp/stoker-cgroup-XXXXXX", path[128];
  assert_non_null(mkdtemp(root));
  for (; *files; files += 2) {
    snprintf(path, sizeof path, "%s%s", root, files[0]);
    assert_ok(
        stk_saved_write(path, (stk_bytes){(const unsigned char *)files[1], strlen(files[1])}));
  }
  int64_t cores = stk_cgroup_cores(root);
  assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
  return cores;
}

#define CORES(groups, ...) \
  cores_with((const char *[]){"/proc/self/cgroup", groups, __VA_ARGS__, NULL})

TEST(version_2_takes_the_tightest_ancestor_and_rounds_up) {
  assert_int_equal(CORES("0::/\n", "/sys/fs/cgroup/cpu.max", "max 100000\n"), INT_MAX);
  assert_int_equal(CORES("0::/\n", "/sys/fs/cgroup/cpu.max", "100000 100000\n"), 1);
  assert_int_equal(CORES("0::/\n", "/sys/fs/cgroup/cpu.max", "1000 100000\n"), 1);
  assert_int_equal(CORES("0::/a/b\n", "/sys/fs/cgroup/a/cpu.max", "250000 100000\n",
                         "/sys/fs/cgroup/a/b/cpu.max", "800000 100000\n"),
                   3);
}

/* A container sees its own group at the mount, though /proc gives the host's name for it. */
TEST(version_1_is_found_however_its_controllers_are_listed) {
  static const char *const groups[] = {"1:cpu:/\n", "2:cpuset:/\n1:cpu,cpuacct:/docker/1\n",
                                       "1:cpuacct,cpu:/docker/1\n"};
  for (int i = 0; i < 3; i++)
    for (int limited = 0; limited < 2; limited++)
      assert_int_equal(CORES(groups[i], "/sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n",
                             "/sys/fs/cgroup/cpu/cpu.cfs_quota_us", limited ? "50000\n" : "-1\n"),
                       limited ? 1 : INT_MAX);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(version_2_takes_the_tightest_ancestor_and_rounds_up),
      cmocka_unit_test(version_1_is_found_however_its_controllers_are_listed)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
