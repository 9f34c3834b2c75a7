#include "base/limits/memory_limit.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/sysinfo.h>

#include "base/limits/cgroup.h"
#include "base/limits/system_files.h"
#include "base/util.h"

enum { SMALL_BYTES = 16 << 10, MARGINS_PER_LIMIT = 32, WIDEST_MARGIN = 256 << 20 };

static int64_t limit;
static bool confined;
static _Atomic int64_t credit; /* bytes to admit before asking the kernel again */

static void read_limit(void) {
  struct sysinfo machine;
  int64_t installed = sysinfo(&machine)
                          ? INT64_C(1) << 48
                          : (int64_t)((machine.totalram + machine.totalswap) * machine.mem_unit);
  limit = stk_min(installed, stk_cgroup_memory(""));
  confined = limit < installed;
}

int64_t stk_memory_limit(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_limit);
  return limit;
}

bool stk_memory_is_confined(void) { return stk_memory_limit() && confined; }

/* A group's figures lag, and some sandboxes have none, so the process's own count too. */
static int64_t bytes_left(void) {
  static const char *const held[] = {"RssAnon:", "RssShmem:"};
  int64_t own = 1024 * stk_system_total("/proc/self", "status", held, STK_COUNT_OF(held));
  return stk_min(limit - own, stk_cgroup_memory_left(""));
}

bool stk_memory_admits(size_t size) {
  if (size < SMALL_BYTES || !stk_memory_is_confined()) return true;
  if (size > (size_t)limit) return false;
  if (atomic_fetch_sub(&credit, (int64_t)size) >= (int64_t)size) return true;
  int64_t margin = stk_min(limit / MARGINS_PER_LIMIT, WIDEST_MARGIN);
  int64_t spare = bytes_left() - margin - (int64_t)size;
  credit = stk_clamp(spare, 0, margin);
  return spare >= 0;
}
