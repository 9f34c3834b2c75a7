/* Runs one program several times side by side, each replica on its own units of a device. */
#ifndef STK_RUNTIME_EXEC_REPLICAS_H
#define STK_RUNTIME_EXEC_REPLICAS_H

#include "ir/parallel/collectives.h"
#include "runtime/device/device.h"
#include "runtime/exec/execute.h"

/* Equal runs of the device's units, in the selection order. Fails if they cannot be equal. */
stk_status stk_replica_shares(const stk_device *device, int replicas, stk_share *out);

/* Every replica starts from the run's arguments, and the results are the first one's. The caller
 * has entered the device. With `together`, no replica of any process starts before all can. */
stk_status stk_execute_replicas(const stk_program *program, stk_replication replication,
                                const stk_device *device, bool together, const stk_run *run);

#endif
