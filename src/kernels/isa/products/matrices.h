/* Factorisations and solves of small matrices of REAL, a matrix in each vector lane. MASK is the
 * integer of the same size, and KERNELS the name of the table. */
#include <math.h>

#include "base/util.h"
#include "kernels/isa/isa.h"

typedef REAL reals __attribute__((vector_size(VECTOR_BYTES)));
typedef MASK masks __attribute__((vector_size(VECTOR_BYTES)));
enum { LANES = VECTOR_BYTES / sizeof(REAL), SIDE = STK_SMALL_MATRIX_SIDE };

/* The matrices that one vector holds. Spare lanes repeat the first. */
typedef struct {
  int64_t first, lanes;
} group;

INLINE reals load(group g, const void *batch, int64_t item_elements, int64_t at) {
  const REAL *from = (const REAL *)batch + g.first * item_elements + at;
  reals v = *from - (reals){0};
  if (g.lanes == LANES) {
    UNROLL for (int i = 1; i < LANES; i++) v[i] = from[i * item_elements];
  } else {
    for (int64_t i = 1; i < g.lanes; i++) v[i] = from[i * item_elements];
  }
  return v;
}

INLINE void store(group g, void *batch, int64_t item_elements, int64_t at, reals v) {
  REAL *to = (REAL *)batch + g.first * item_elements + at;
  for (int64_t i = 0; i < g.lanes; i++) to[i * item_elements] = v[i];
}

INLINE void store_numbers(group g, i32 *batch, int64_t n, int64_t at, masks v) {
  for (int64_t i = 0; i < g.lanes; i++) batch[(g.first + i) * n + at] = (i32)v[i];
}

INLINE reals pick(masks which, reals a, reals b) {
  return (reals)((which & (masks)a) | (~which & (masks)b));
}

INLINE reals size_of(reals x) { return (reals)((masks)x & ~(masks)(-(reals){0})); }

INLINE reals root_of(reals x) {
  REAL each[LANES];
  memcpy(each, &x, sizeof x);
  VECTORISE for (int i = 0; i < LANES; i++) each[i] =
      sizeof(REAL) == 4 ? sqrtf((float)each[i]) : (REAL)sqrt(each[i]);
  memcpy(&x, each, sizeof x);
  return x;
}

INLINE int64_t place(stk_strides2 strides, int64_t row, int64_t col) {
  return row * strides.row + col * strides.col;
}

static void cholesky(const stk_small_matrices *m, group g, void *const *buffers) {
  int64_t n = m->n;
  reals a[SIDE][SIDE];
  masks fit = ~(masks){0};
  for (int64_t i = 0; i < n; i++) {
    for (int64_t j = 0; j <= i; j++) {
      reals rest = load(g, buffers[0], n * n, place(m->a, i, j));
      for (int64_t k = 0; k < j; k++) rest -= a[i][k] * a[j][k];
      if (j == i) fit &= (masks)(rest > 0);
      a[i][j] = j == i ? root_of(rest) : rest / a[j][j];
    }
  }
  for (int64_t i = 0; i < n; i++)
    for (int64_t j = 0; j < n; j++)
      store(g, buffers[1], n * n, place(m->a, i, j),
            pick(fit, j <= i ? a[i][j] : (reals){0}, (reals){0} + (REAL)NAN));
}

/* Brings the row with the largest element in column k up to row k, and returns its number. */
INLINE masks raise_pivot(int64_t n, int64_t k, reals a[SIDE][SIDE], masks *origins) {
  masks pivot = (masks){0} + (MASK)k;
  reals largest = size_of(a[k][k]);
  for (int64_t i = k + 1; i < n; i++) {
    masks larger = (masks)(size_of(a[i][k]) > largest);
    largest = pick(larger, size_of(a[i][k]), largest);
    pivot = (larger & (MASK)i) | (~larger & pivot);
  }
  for (int64_t i = k + 1; i < n; i++) {
    masks chosen = (masks)(pivot == (MASK)i), change = chosen & (origins[i] ^ origins[k]);
    origins[i] ^= change;
    origins[k] ^= change;
    for (int64_t j = 0; j < n; j++) {
      reals upper = a[k][j];
      a[k][j] = pick(chosen, a[i][j], upper);
      a[i][j] = pick(chosen, upper, a[i][j]);
    }
  }
  return pivot;
}

static void lu(const stk_small_matrices *m, group g, void *const *buffers) {
  int64_t n = m->n;
  reals a[SIDE][SIDE];
  masks origins[SIDE];
  for (int64_t i = 0; i < n; i++) {
    origins[i] = (masks){0} + (MASK)i;
    for (int64_t j = 0; j < n; j++) a[i][j] = load(g, buffers[0], n * n, i * n + j);
  }
  for (int64_t k = 0; k < n; k++) {
    store_numbers(g, buffers[2], n, k, raise_pivot(n, k, a, origins));
    reals divisor = pick((masks)(a[k][k] == 0), (reals){0} + 1, a[k][k]);
    for (int64_t i = k + 1; i < n; i++) {
      reals factor = a[i][k] /= divisor;
      for (int64_t j = k + 1; j < n; j++) a[i][j] -= factor * a[k][j];
    }
  }
  for (int64_t i = 0; i < n; i++) {
    store_numbers(g, buffers[3], n, i, origins[i]);
    for (int64_t j = 0; j < n; j++) store(g, buffers[1], n * n, i * n + j, a[i][j]);
  }
}

static void solve(const stk_small_matrices *m, group g, void *const *buffers) {
  int64_t n = m->n;
  reals a[SIDE][SIDE], x[SIDE];
  for (int64_t i = 0; i < n; i++)
    for (int64_t j = 0; j < i + !m->unit_diagonal; j++)
      a[i][j] = load(g, buffers[0], n * n, m->a_start + place(m->a, i, j));
  for (int64_t col = 0; col < m->cols; col++) {
    for (int64_t i = 0; i < n; i++) {
      int64_t at = m->b_start + place(m->b, i, col);
      reals rest = load(g, buffers[1], n * m->cols, at);
      for (int64_t j = 0; j < i; j++) rest -= a[i][j] * x[j];
      x[i] = m->unit_diagonal ? rest : rest / a[i][i];
      store(g, buffers[2], n * m->cols, at, x[i]);
    }
  }
}

static void run(const stk_small_matrices *m, int64_t begin, int64_t end, void *const *buffers) {
  for (; begin < end; begin += LANES) {
    group g = {begin, stk_min(LANES, end - begin)};
    (m->job == STK_CHOLESKY ? cholesky : m->job == STK_LU ? lu : solve)(m, g, buffers);
  }
}

const stk_matrix_kernels PER_ISA(KERNELS) = {LANES, run};
