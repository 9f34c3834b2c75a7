/* Plans as text, for people to read. */
#ifndef STK_PLAN_PRINT_H
#define STK_PLAN_PRINT_H

#include <stdio.h>

#include "plan/plan.h"

void stk_print_program(const stk_program *program, FILE *out);

/* For a plan in the making: its bands, or while it has none, these steps. */
void stk_print_draft(const stk_plan *plan, const stk_steps *steps, FILE *out);

const char *stk_rhs_form_name(stk_rhs_form form);
const char *stk_home_name(stk_home home);

#endif
