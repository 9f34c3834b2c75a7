#define REAL f32
#include "kernels/isa/fft/fft.h"
