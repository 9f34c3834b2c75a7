#include "runtime/execute.h"

#include "runtime/reference.h"

stk_status stk_execute(const stk_program *program, const stk_run *run) {
  return stk_evaluate_region(stk_program_graph(program)->main, run->args, run->results, run->host);
}
