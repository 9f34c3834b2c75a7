#define REAL f64
#include "kernels/isa/product.h"
