/* The rules of the FFT, and of the ops and custom calls that work on a batch of matrices. */
#include "ir/rules/rules.h"
#include "ir/targets.h"

static stk_status fft(const stk_node *node) {
  stk_shape input = stk_rule_in(node, 0);
  stk_ints lengths = stk_node_ints(node, STK_ATTR_FFT_LENGTH);
  STK_TRY(stk_expect_number(node, STK_ATTR_FFT_TYPE, STK_FFT, STK_IRFFT));
  STK_REQUIRE(lengths.count > 0 && lengths.count <= input.rank, "%s has no %d axes to transform",
              stk_shape_format(input).text, lengths.count);
  STK_TRY(stk_expect_list(node, STK_ATTR_FFT_LENGTH, lengths.count, 0, STK_MAX_STEP));
  stk_dtype real = stk_real_dtype(input.dtype);
  STK_REQUIRE(real == STK_F32 || real == STK_F64, "it needs single or double precision");
  int64_t whole[STK_MAX_RANK], half[STK_MAX_RANK];
  for (int i = 0, first = input.rank - lengths.count; i < input.rank; i++) {
    whole[i] = i < first ? input.dims[i] : lengths.items[i - first];
    half[i] = i == input.rank - 1 && whole[i] ? whole[i] / 2 + 1 : whole[i];
  }
  int64_t type = stk_node_int(node, STK_ATTR_FFT_TYPE);
  stk_shape spectrum = {stk_complex_dtype(real), input.rank, type >= STK_RFFT ? half : whole};
  stk_shape signal = {type >= STK_RFFT ? real : spectrum.dtype, input.rank, whole};
  STK_TRY(stk_expect_operand(node, 0, type == STK_IRFFT ? spectrum : signal));
  return stk_expect_result(node, 0, type == STK_IRFFT ? signal : spectrum);
}

static stk_dtype dtype_for_letter(char letter, stk_dtype dtype) {
  switch (letter) {
    case 'R': return stk_real_dtype(dtype);
    case 'C': return stk_complex_dtype(dtype);
    case 'I': return STK_I32;
    default: return dtype;
  }
}

/* The size of each axis letter, or -1 until a tensor shows it. */
typedef struct {
  int64_t of[128];
} axis_sizes;

static stk_status expect_word(const stk_node *node, int position, const char *word,
                              axis_sizes *sizes) {
  stk_shape first = stk_rule_in(node, 0);
  int result = position - node->operand_count;
  stk_shape given = result < 0 ? stk_rule_in(node, position) : stk_rule_out(node, result);
  int64_t dims[STK_MAX_RANK];
  stk_shape expected = {dtype_for_letter(*word, first.dtype), first.rank - 2, dims};
  memcpy(dims, first.dims, (size_t)expected.rank * sizeof *dims);
  for (word++; *word && *word != ' '; word++, expected.rank++) {
    int64_t *size = &sizes->of[(int)*word];
    if (*size < 0) *size = expected.rank < given.rank ? given.dims[expected.rank] : 0;
    dims[expected.rank] = *size;
  }
  return result < 0 ? stk_expect_operand(node, position, expected)
                    : stk_expect_result(node, result, expected);
}

/* The signature has a word for each operand and then each result, leaving out the batch axes: a
 * type and a letter an axis. T is the first operand's type, R and C are its real and complex
 * forms, and I is int32. That operand is m by n, k is the lesser, p is n - 1, and x is free. */
static stk_status expect_matrices(const stk_node *node, int operands, const char *signature) {
  int words = 1;
  for (const char *at = signature; *at; at++) words += *at == ' ';
  STK_REQUIRE(node->operand_count == operands && node->result_count == words - operands,
              "it must have %d operands and %d results", operands, words - operands);
  stk_shape first = stk_rule_in(node, 0);
  STK_TRY(stk_expect_kind(first, STK_FLOATS | STK_COMPLEXES));
  STK_REQUIRE(node->op != STK_OP_CUSTOM_CALL || stk_dtype_bits(first.dtype) >= 32,
              "Unsupported dtype %s: it needs single or double precision",
              stk_dtype_name(first.dtype));
  STK_REQUIRE(first.rank >= 2, "%s is not a matrix", stk_shape_format(first).text);
  int64_t m = first.dims[first.rank - 2], n = first.dims[first.rank - 1];
  axis_sizes sizes = {
      {['m'] = m, ['n'] = n, ['k'] = m < n ? m : n, ['p'] = n - (n > 0), ['x'] = -1}};
  for (int i = 0; i < words; i++) {
    STK_TRY(expect_word(node, i, signature, &sizes));
    signature += strcspn(signature, " ") + 1;
  }
  return STK_OK;
}

static stk_status cholesky(const stk_node *node) { return expect_matrices(node, 1, "Tnn Tnn"); }

static stk_status triangular_solve(const stk_node *node) {
  STK_TRY(stk_expect_number(node, STK_ATTR_TRANSPOSE_A, STK_NO_TRANSPOSE, STK_ADJOINT));
  return expect_matrices(node, 2,
                         stk_node_int(node, STK_ATTR_LEFT_SIDE) ? "Tnn Tnx Tnx" : "Tnn Txn Txn");
}

stk_status stk_check_qr(const stk_node *node) { return expect_matrices(node, 1, "Tmn Tmn Tk"); }

stk_status stk_check_pivoted_qr(const stk_node *node) {
  return expect_matrices(node, 2, "Tmn In Tmn In Tk");
}

stk_status stk_check_reflectors(const stk_node *node) {
  STK_TRY(expect_matrices(node, 2, "Tmn Tx Tmn"));
  const int64_t *matrix = stk_rule_in(node, 0).dims + stk_rule_in(node, 0).rank - 2;
  stk_shape scales = stk_rule_in(node, 1);
  STK_REQUIRE(matrix[0] >= matrix[1] && matrix[1] >= scales.dims[scales.rank - 1],
              "the columns must be no more than the rows, and no fewer than the reflectors");
  return STK_OK;
}

stk_status stk_check_lu(const stk_node *node) { return expect_matrices(node, 1, "Tmn Tmn Ik Im"); }

stk_status stk_check_eigh(const stk_node *node) { return expect_matrices(node, 1, "Tnn Tnn Rn"); }

stk_status stk_check_svd(const stk_node *node) {
  if (node->result_count == 1) return expect_matrices(node, 1, "Tmn Rk");
  return expect_matrices(node, 1,
                         stk_target_has_option(node, "full") ? "Tmn Rk Tmm Tnn" : "Tmn Rk Tmk Tkn");
}

stk_status stk_check_eig(const stk_node *node) {
  static const char *const signatures[] = {"Tnn Cn", "Tnn Cn Cnn", "Tnn Cn Cnn Cnn"};
  int sides = stk_target_has_option(node, "left") + stk_target_has_option(node, "right");
  return expect_matrices(node, 1, signatures[sides]);
}

stk_status stk_check_schur(const stk_node *node) {
  return expect_matrices(node, 1, node->result_count == 1 ? "Tnn Tnn" : "Tnn Tnn Tnn");
}

stk_status stk_check_hessenberg(const stk_node *node) {
  return expect_matrices(node, 1, "Tnn Tnn Tp");
}

stk_status stk_check_tridiagonal(const stk_node *node) {
  return expect_matrices(node, 1, "Tnn Tnn Rn Rp Tp");
}

/* The right-hand sides come first, and then the diagonals from the lowest. */
stk_status stk_check_tridiagonal_solve(const stk_node *node) {
  return expect_matrices(node, 4, "Tmn Tm Tm Tm Tmn");
}

const stk_type_rule stk_rule_fft = {.check = fft, .results = 1};
const stk_type_rule stk_rule_cholesky = {.check = cholesky, .results = 1};
const stk_type_rule stk_rule_triangular_solve = {.check = triangular_solve, .results = 1};
