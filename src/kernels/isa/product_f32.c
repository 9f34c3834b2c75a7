#define REAL f32
#include "kernels/isa/product.h"
