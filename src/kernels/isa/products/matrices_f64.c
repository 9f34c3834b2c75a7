#define REAL f64
#define MASK i64
#define KERNELS stk_matrices_f64
#include "kernels/isa/products/matrices.h"
