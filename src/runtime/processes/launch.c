#include "runtime/processes/launch.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/util.h"

/* Innermost first: srun may start mpirun's daemons, and either may start torchrun, and the outer
 * launcher's variables stay. A batch script has SLURM_NTASKS too, but only a step has this count.
 */
static const struct {
  const char *name, *sign, *count, *index, *remedy;
} launchers[] = {
    {"torchrun", "TORCHELASTIC_RUN_ID", "WORLD_SIZE", "RANK", "start the job with mpirun or srun"},
    {"mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", NULL},
    {"the launcher", "PMI_SIZE", "PMI_SIZE", "PMI_RANK", NULL},
    {"srun", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID",
     "start the job with `srun --mpi=pmix` for Open MPI, or `srun --mpi=pmi2` for MPICH"},
};
enum { TORCHRUN, OPEN_MPI, PMI, SRUN };

/* Launchers that give a rank and leave the count to their own protocol. */
static const char *const lone_ranks[] = {"PMIX_RANK", "PMI_RANK", "PMI_ID", "PALS_RANKID"};

/* -1 unless it is a whole number. */
static int64_t number_in(const char *variable) {
  const char *text = getenv(variable);
  char *end = NULL;
  int64_t number = text && *text ? strtoll(text, &end, 10) : -1;
  return end && !*end ? number : -1;
}

/* Slurm numbers its own steps, such as the shell of salloc, down from 2^32. */
static bool holds_only_an_allocation(void) { return number_in("SLURM_STEP_ID") > INT32_MAX; }

static stk_wiring wiring_of(int launcher) {
  if (launcher == OPEN_MPI) return STK_WIRING_OPEN_MPI;
  if (launcher == PMI) return STK_WIRING_PMI;
  return launcher == SRUN && getenv("PMIX_RANK") ? STK_WIRING_PMIX : STK_WIRING_NONE;
}

static stk_status read_place(int launcher, stk_launch *out) {
  const char *count_name = launchers[launcher].count, *index_name = launchers[launcher].index;
  int64_t count = number_in(count_name), index = number_in(index_name);
  if (index < 0 || index >= count || count > INT32_MAX)
    return stk_fail(STK_FAILED_PRECONDITION,
                    "%s must be a number below %s, as %s sets them; " STK_TO_STAND_ALONE,
                    index_name, count_name, launchers[launcher].name);
  *out = (stk_launch){(int)count, (int)index, wiring_of(launcher), launchers[launcher].name,
                      launchers[launcher].remedy};
  return STK_OK;
}

stk_status stk_read_launch(stk_launch *out) {
  *out = (stk_launch){.count = 1};
  for (int i = 0; i < (int)STK_COUNT_OF(launchers); i++)
    if (getenv(launchers[i].sign) && !(i == SRUN && holds_only_an_allocation()))
      return read_place(i, out);
  for (size_t i = 0; i < STK_COUNT_OF(lone_ranks) && !holds_only_an_allocation(); i++)
    if (getenv(lone_ranks[i]))
      return stk_fail(STK_FAILED_PRECONDITION,
                      "%s makes this one process of a job, but nothing says of how many: start "
                      "the job with mpirun or srun; " STK_TO_STAND_ALONE,
                      lone_ranks[i]);
  return STK_OK;
}
