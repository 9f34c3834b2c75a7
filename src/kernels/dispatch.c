/* Built with baseline flags, since it runs before we know what the CPU can do. */
#include "kernels/kernels.h"

extern const stk_kernels stk_kernels_portable, stk_kernels_neon, stk_kernels_avx2,
    stk_kernels_avx512;

const stk_kernels *stk_supported_kernels(int index) {
  const stk_kernels *supported[3];
  int count = 0;
#if defined(__x86_64__)
  bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
              __builtin_cpu_supports("bmi2");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
    supported[count++] = &stk_kernels_avx512;
  if (avx2) supported[count++] = &stk_kernels_avx2;
#endif
#if defined(__aarch64__)
  supported[count++] = &stk_kernels_neon;
#else
  supported[count++] = &stk_kernels_portable;
#endif
  return index >= 0 && index < count ? supported[index] : NULL;
}
