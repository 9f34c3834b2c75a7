#include "base/limits/cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/limits/system_files.h"
#include "base/util.h"

typedef int64_t reading(const char *folder);

/* The least reading among a group and its ancestors. */
static int64_t least_upwards(const char *mount, const char *group, reading *read) {
  char folder[PATH_MAX];
  snprintf(folder, sizeof folder, "%s%s", mount, group);
  int64_t least = read(folder);
  for (char *slash; (slash = strrchr(folder + strlen(mount), '/'));) {
    *slash = '\0';
    least = stk_min(least, read(folder));
  }
  return least;
}

static bool lists(char *controllers, const char *wanted) {
  for (const char *name; (name = strsep(&controllers, ","));)
    if (strcmp(name, wanted) == 0) return true;
  return false;
}

/* A line of /proc/self/cgroup is ID:CONTROLLERS:GROUP. Version 2 names no controller. */
static int64_t tightest(const char *root, const char *controller, reading *read) {
  int64_t least = INT64_MAX;
  char line[PATH_MAX / 2], mount[PATH_MAX / 2];
  snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
  FILE *file = fopen(line, "re");
  if (!file) return least;
  while (fgets(line, sizeof line, file)) {
    line[strcspn(line, "\n")] = '\0';
    char *group = line;
    strsep(&group, ":");
    char *controllers = strsep(&group, ":");
    if (!group) continue;
    bool unified = !*controllers;
    if (!unified && !lists(controllers, controller)) continue;
    snprintf(mount, sizeof mount, "%s/sys/fs/cgroup/%s", root, unified ? "." : controller);
    least = stk_min(least, least_upwards(mount, group, read));
  }
  fclose(file);
  return least;
}

static int64_t cores_of(const char *folder) {
  int64_t quota = stk_system_number(folder, "cpu.max", 0);
  int64_t period = stk_system_number(folder, "cpu.max", 1);
  if (quota <= 0) {
    quota = stk_system_number(folder, "cpu.cfs_quota_us", 0);
    period = stk_system_number(folder, "cpu.cfs_period_us", 0);
  }
  return quota > 0 && period > 0 ? stk_ceil_div(quota, period) : INT64_MAX;
}

/* Version 1 writes "no limit" as a number near 2^63. */
static int64_t memory_of(const char *folder) {
  int64_t limit = stk_max(stk_system_number(folder, "memory.max", 0),
                          stk_system_number(folder, "memory.limit_in_bytes", 0));
  return limit > 0 && limit < INT64_MAX / 2 ? limit : INT64_MAX;
}

static int64_t memory_left_in(const char *folder) {
  static const char *const held[] = {"anon ", "shmem ", "slab_unreclaimable ", "pagetables "};
  static const char *const held_in_v1[] = {"total_rss ", "total_shmem "};
  int64_t limit = memory_of(folder);
  if (limit == INT64_MAX) return limit;
  int64_t used = stk_system_total(folder, "memory.stat", held_in_v1, STK_COUNT_OF(held_in_v1));
  return limit - (used ? used : stk_system_total(folder, "memory.stat", held, STK_COUNT_OF(held)));
}

int64_t stk_cgroup_cores(const char *root) {
  return stk_min(tightest(root, "cpu", cores_of), INT_MAX);
}

int64_t stk_cgroup_memory(const char *root) { return tightest(root, "memory", memory_of); }

int64_t stk_cgroup_memory_left(const char *root) {
  return tightest(root, "memory", memory_left_in);
}
