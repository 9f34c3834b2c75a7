#define REAL f64
#include "kernels/isa/fft.h"
