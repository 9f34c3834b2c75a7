/* Built with baseline flags, since it runs before we know what the CPU can do. */
#include <pthread.h>

#include "kernels/kernels.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

extern const stk_kernels stk_kernels_portable, stk_kernels_neon, stk_kernels_avx2,
    stk_kernels_avx2_vnni, stk_kernels_avx512, stk_kernels_avx512_vnni, stk_kernels_avx512_bf16;

static const stk_kernels *supported[6];
static int count;

#if defined(__x86_64__)
static void list_x86_kernels(void) {
  bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
              __builtin_cpu_supports("bmi2");
  bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#ifdef STK_ASSEMBLES_DOT_PRODUCTS
  /* Not every compiler has names for these two. */
  enum { AVX_VNNI = 1 << 4, AVX512_BF16 = 1 << 5 };
  unsigned features = 0, unused[3];
  __get_cpuid_count(7, 1, &features, unused, unused + 1, unused + 2);
  bool vnni = avx512 && __builtin_cpu_supports("avx512vnni");
  if (vnni && features & AVX512_BF16) supported[count++] = &stk_kernels_avx512_bf16;
  if (vnni) supported[count++] = &stk_kernels_avx512_vnni;
#endif
  if (avx512) supported[count++] = &stk_kernels_avx512;
#ifdef STK_ASSEMBLES_DOT_PRODUCTS
  if (avx2 && features & AVX_VNNI) supported[count++] = &stk_kernels_avx2_vnni;
#endif
  if (avx2) supported[count++] = &stk_kernels_avx2;
}
#endif

static void list_kernels(void) {
#if defined(__x86_64__)
  list_x86_kernels();
#endif
#if defined(__aarch64__)
  supported[count++] = &stk_kernels_neon;
#else
  supported[count++] = &stk_kernels_portable;
#endif
}

const stk_kernels *stk_supported_kernels(int index) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, list_kernels);
  return index >= 0 && index < count ? supported[index] : NULL;
}
