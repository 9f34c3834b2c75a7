/* Training without Python. A saved step, which Python's stoker.save_step writes, holds a program,
 * its first state and the dataset that feeds it.
 *
 *   stk_trainer *trainer = NULL;
 *   stk_status status = stk_trainer_open("model.step", NULL, "model.state", &trainer);
 *   while (!status && stk_trainer_epochs(trainer) < 3) status = stk_trainer_advance(trainer, -1);
 *   if (!status) status = stk_trainer_save(trainer, "model.state");
 *   stk_trainer_close(trainer);
 *
 * It runs on device 0 of the applied configuration. A trainer belongs to one thread at a time. */
#ifndef STOKER_TRAINER_H
#define STOKER_TRAINER_H

#include <stdint.h>

#include "stoker/dtype.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct stk_trainer stk_trainer;

/* The files that match `files` take the place of those that the dataset was saved with. Training
 * goes on from `checkpoint` if that file exists. Either may be NULL. */
STK_API stk_status stk_trainer_open(const char *step, const char *files, const char *checkpoint,
                                    stk_trainer **out);
STK_API void stk_trainer_close(stk_trainer *trainer); /* accepts NULL */

/* Runs `steps` steps, or with a negative number any number; but no further than the dataset's end,
 * where it counts an epoch and starts the next. After a dataset's error, or STK_CANCELLED, the
 * state is whole and the trainer can go on. After a failure inside a step, it can only be closed.
 */
STK_API stk_status stk_trainer_advance(stk_trainer *trainer, int64_t steps);

/* Makes the current or next stk_trainer_advance fail with STK_CANCELLED, after its step in
 * progress. Safe from any thread, and from a signal's handler. */
STK_API void stk_trainer_interrupt(stk_trainer *trainer);

/* Writes the state and the dataset's position. The file appears whole or not at all. */
STK_API stk_status stk_trainer_save(stk_trainer *trainer, const char *checkpoint);

/* Completed since the first state. */
STK_API int64_t stk_trainer_steps(const stk_trainer *trainer);
STK_API int64_t stk_trainer_epochs(const stk_trainer *trainer);

/* The scalars that the step reports. A name is borrowed from the trainer. A value is the mean over
 * the steps since the last reset, and NaN if there are none. Out of range, NULL and NaN. */
STK_API int stk_trainer_metric_count(const stk_trainer *trainer);
STK_API const char *stk_trainer_metric_name(const stk_trainer *trainer, int index);
STK_API double stk_trainer_metric(const stk_trainer *trainer, int index);
STK_API void stk_trainer_reset_metrics(stk_trainer *trainer);

#ifdef __cplusplus
}
#endif
#endif
