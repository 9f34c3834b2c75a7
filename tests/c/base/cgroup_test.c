/* The limits of a cgroup, on mocks of its files. */
#include "base/limits/cgroup.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "check.h"
#include "runtime/executable/saved.h"

static int remove_entry(const char *path, const struct stat *info __attribute__((unused)),
                        int kind __attribute__((unused)), struct FTW *at __attribute__((unused))) {
  return remove(path);
}

/* `files` has each path and its text, and then NULL. */
static int64_t read_with(int64_t (*read)(const char *root), const char *const *files) {
  char root[] = "/tmp/stoker-cgroup-XXXXXX", path[128];
  assert_non_null(mkdtemp(root));
  for (; *files; files += 2) {
    snprintf(path, sizeof path, "%s%s", root, files[0]);
    assert_ok(
        stk_saved_write(path, (stk_bytes){(const unsigned char *)files[1], strlen(files[1])}));
  }
  int64_t answer = read(root);
  assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
  return answer;
}

#define READ(read, ...) read_with(read, (const char *[]){"/proc/self/cgroup", __VA_ARGS__, NULL})
#define CORES(...) READ(stk_cgroup_cores, __VA_ARGS__)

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

TEST(memory_is_bounded_by_every_ancestor_and_files_count_as_free) {
  assert_int_equal(READ(stk_cgroup_memory, "0::/\n", "/sys/fs/cgroup/memory.max", "max\n"),
                   INT64_MAX);
  assert_int_equal(READ(stk_cgroup_memory, "4:memory:/\n",
                        "/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"),
                   INT64_MAX);
#define NESTED                                                                                   \
  "0::/job/step\n", "/sys/fs/cgroup/job/memory.max", "9000\n", "/sys/fs/cgroup/job/memory.stat", \
      "anon 7000\nanon_thp 5\nfile 1500\nshmem 500\n", "/sys/fs/cgroup/job/step/memory.max",     \
      "4000\n"
  assert_int_equal(READ(stk_cgroup_memory, NESTED), 4000);
  assert_int_equal(READ(stk_cgroup_memory_left, NESTED), 1500);
  assert_int_equal(READ(stk_cgroup_memory_left, "4:memory:/docker/1\n",
                        "/sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n",
                        "/sys/fs/cgroup/memory/memory.stat",
                        "shmem 100\ntotal_cache 900\ntotal_rss 1000\ntotal_shmem 100\n"),
                   2900);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(memory_is_bounded_by_every_ancestor_and_files_count_as_free),
      cmocka_unit_test(version_2_takes_the_tightest_ancestor_and_rounds_up),
      cmocka_unit_test(version_1_is_found_however_its_controllers_are_listed)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
