#define REAL f32
#define MASK i32
#define KERNELS stk_matrices_f32
#include "kernels/isa/products/matrices.h"
