#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/pool.h"
#include "base/util.h"

/* Reads up to two numbers from a file's first line. Missing ones and "max" come back as 0. */
static void read_numbers(const char *folder, const char *name, int64_t numbers[2]) {
  char path[PATH_MAX + 32];
  char line[64];
  numbers[0] = numbers[1] = 0;
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (!file) return;
  if (fgets(line, sizeof line, file)) {
    char *rest = NULL;
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
  }
  fclose(file);
}

static int64_t quota_of(const char *folder) {
  int64_t quota[2];
  read_numbers(folder, "cpu.max", quota);
  if (quota[0] <= 0) { /* cgroup v1 keeps the two numbers apart */
    int64_t period[2];
    read_numbers(folder, "cpu.cfs_quota_us", quota);
    read_numbers(folder, "cpu.cfs_period_us", period);
    quota[1] = period[0];
  }
  return quota[0] > 0 && quota[1] > 0 ? stk_ceil_div(quota[0], quota[1]) : INT_MAX;
}

/* A quota on any ancestor binds too. */
static int64_t tightest_quota(const char *mount, const char *group) {
  char folder[PATH_MAX];
  snprintf(folder, sizeof folder, "%s%s", mount, group);
  int64_t cores = quota_of(folder);
  for (char *slash; (slash = strrchr(folder + strlen(mount), '/'));) {
    *slash = '\0';
    cores = stk_min(cores, quota_of(folder));
  }
  return cores;
}

static int64_t cgroup_cores(void) {
  int64_t cores = INT_MAX;
  FILE *file = fopen("/proc/self/cgroup", "re");
  if (!file) return cores;
  char line[PATH_MAX / 2];
  while (fgets(line, sizeof line, file)) {
    line[strcspn(line, "\n")] = '\0';
    const char *group = strchr(line, '/');
    if (!group) continue;
    if (strncmp(line, "0::", 3) == 0)
      cores = stk_min(cores, tightest_quota("/sys/fs/cgroup", group));
    else if (strstr(line, ":cpu,") || strstr(line, ":cpu:"))
      cores = stk_min(cores, tightest_quota("/sys/fs/cgroup/cpu", group));
  }
  fclose(file);
  return cores;
}

int stk_usable_cores(void) {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : sysconf(_SC_NPROCESSORS_ONLN);
  return (int)stk_max(1, stk_min(cores, cgroup_cores()));
}
