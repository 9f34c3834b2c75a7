#define REAL f64
#include "kernels/isa/fft/fft.h"
