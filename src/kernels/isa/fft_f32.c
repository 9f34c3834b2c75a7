#define REAL f32
#include "kernels/isa/fft.h"
