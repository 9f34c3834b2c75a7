/* Runs a pipeline's tasks on the units of the caller's device, or of its share if it is a replica.
 */
#ifndef STK_RUNTIME_EXEC_PIPELINE_H
#define STK_RUNTIME_EXEC_PIPELINE_H

#include "ir/parallel/pipeline.h"
#include "runtime/exec/execute.h"

/* Runs a task once. `run` has its unit's pool and host, and the whole pipeline's workspace. */
typedef stk_status stk_task_runner(const void *context, int task, stk_run run);

/* The workspace starts with the pipeline's own bytes. */
stk_status stk_run_pipeline(const stk_pipeline *pipeline, stk_task_runner *runner,
                            const void *context, const stk_run *run);

#endif
