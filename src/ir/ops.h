/* The op table. Ops and attributes have the names and meanings of the StableHLO specification,
 * except as ir/graph.h says; `erf` and `top_k` are CHLO's. */
#ifndef STK_IR_OPS_H
#define STK_IR_OPS_H

enum { STK_VARIADIC = -1 };

enum {
  STK_ELEMENTWISE = 1, /* a result element depends only on the operands' elements at its index */
  STK_EFFECTFUL = 2,   /* never removed, merged or reordered against another such op */
};

/* id, spelling, operands, traits, type rule (see ir/rules/rules.h) */
#define STK_OPS(X)                                                                       \
  X(ABS, "abs", 1, STK_ELEMENTWISE, real_part)                                           \
  X(CBRT, "cbrt", 1, STK_ELEMENTWISE, inexact)                                           \
  X(CEIL, "ceil", 1, STK_ELEMENTWISE, floats)                                            \
  X(CONVERT, "convert", 1, STK_ELEMENTWISE, convert)                                     \
  X(COSINE, "cosine", 1, STK_ELEMENTWISE, inexact)                                       \
  X(COUNT_LEADING_ZEROS, "count_leading_zeros", 1, STK_ELEMENTWISE, integers)            \
  X(ERF, "erf", 1, STK_ELEMENTWISE, floats)                                              \
  X(EXP2, "exp2", 1, STK_ELEMENTWISE, inexact)                                           \
  X(EXPONENTIAL, "exponential", 1, STK_ELEMENTWISE, inexact)                             \
  X(EXPONENTIAL_MINUS_ONE, "exponential_minus_one", 1, STK_ELEMENTWISE, inexact)         \
  X(FLOOR, "floor", 1, STK_ELEMENTWISE, floats)                                          \
  X(IMAG, "imag", 1, STK_ELEMENTWISE, real_part)                                         \
  X(IS_FINITE, "is_finite", 1, STK_ELEMENTWISE, is_finite)                               \
  X(LOG, "log", 1, STK_ELEMENTWISE, inexact)                                             \
  X(LOG2, "log2", 1, STK_ELEMENTWISE, inexact)                                           \
  X(LOG_PLUS_ONE, "log_plus_one", 1, STK_ELEMENTWISE, inexact)                           \
  X(LOGISTIC, "logistic", 1, STK_ELEMENTWISE, inexact)                                   \
  X(NEGATE, "negate", 1, STK_ELEMENTWISE, numbers)                                       \
  X(NOT, "not", 1, STK_ELEMENTWISE, bits)                                                \
  X(POPCNT, "popcnt", 1, STK_ELEMENTWISE, integers)                                      \
  X(REAL, "real", 1, STK_ELEMENTWISE, real_part)                                         \
  X(REDUCE_PRECISION, "reduce_precision", 1, STK_ELEMENTWISE, reduce_precision)          \
  X(ROUND_NEAREST_AFZ, "round_nearest_afz", 1, STK_ELEMENTWISE, floats)                  \
  X(ROUND_NEAREST_EVEN, "round_nearest_even", 1, STK_ELEMENTWISE, floats)                \
  X(RSQRT, "rsqrt", 1, STK_ELEMENTWISE, inexact)                                         \
  X(SIGN, "sign", 1, STK_ELEMENTWISE, numbers)                                           \
  X(SINE, "sine", 1, STK_ELEMENTWISE, inexact)                                           \
  X(SQRT, "sqrt", 1, STK_ELEMENTWISE, inexact)                                           \
  X(TAN, "tan", 1, STK_ELEMENTWISE, inexact)                                             \
  X(TANH, "tanh", 1, STK_ELEMENTWISE, inexact)                                           \
  X(ADD, "add", 2, STK_ELEMENTWISE, alike)                                               \
  X(AND, "and", 2, STK_ELEMENTWISE, bits)                                                \
  X(ATAN2, "atan2", 2, STK_ELEMENTWISE, inexact)                                         \
  X(COMPARE, "compare", 2, STK_ELEMENTWISE, compare)                                     \
  X(COMPLEX, "complex", 2, STK_ELEMENTWISE, make_complex)                                \
  X(DIVIDE, "divide", 2, STK_ELEMENTWISE, numbers)                                       \
  X(MAXIMUM, "maximum", 2, STK_ELEMENTWISE, alike)                                       \
  X(MINIMUM, "minimum", 2, STK_ELEMENTWISE, alike)                                       \
  X(MULTIPLY, "multiply", 2, STK_ELEMENTWISE, alike)                                     \
  X(OR, "or", 2, STK_ELEMENTWISE, bits)                                                  \
  X(POWER, "power", 2, STK_ELEMENTWISE, numbers)                                         \
  X(REMAINDER, "remainder", 2, STK_ELEMENTWISE, reals)                                   \
  X(SHIFT_LEFT, "shift_left", 2, STK_ELEMENTWISE, integers)                              \
  X(SHIFT_RIGHT_ARITHMETIC, "shift_right_arithmetic", 2, STK_ELEMENTWISE, integers)      \
  X(SHIFT_RIGHT_LOGICAL, "shift_right_logical", 2, STK_ELEMENTWISE, integers)            \
  X(SUBTRACT, "subtract", 2, STK_ELEMENTWISE, numbers)                                   \
  X(XOR, "xor", 2, STK_ELEMENTWISE, bits)                                                \
  X(CLAMP, "clamp", 3, STK_ELEMENTWISE, alike)                                           \
  X(FMA, "fma", 3, STK_ELEMENTWISE, floats)                                              \
  X(SELECT, "select", 3, STK_ELEMENTWISE, choice)                                        \
  X(CONSTANT, "constant", 0, 0, constant)                                                \
  X(IOTA, "iota", 0, 0, iota)                                                            \
  X(BITCAST_CONVERT, "bitcast_convert", 1, 0, bitcast_convert)                           \
  X(BROADCAST_IN_DIM, "broadcast_in_dim", 1, 0, broadcast_in_dim)                        \
  X(RESHAPE, "reshape", 1, 0, reshape)                                                   \
  X(TRANSPOSE, "transpose", 1, 0, transpose)                                             \
  X(REVERSE, "reverse", 1, 0, reverse)                                                   \
  X(SLICE, "slice", 1, 0, slice)                                                         \
  X(PAD, "pad", 2, 0, pad)                                                               \
  X(CONCATENATE, "concatenate", STK_VARIADIC, 0, concatenate)                            \
  X(DYNAMIC_SLICE, "dynamic_slice", STK_VARIADIC, 0, dynamic_slice)                      \
  X(DYNAMIC_UPDATE_SLICE, "dynamic_update_slice", STK_VARIADIC, 0, dynamic_update_slice) \
  X(GATHER, "gather", 2, 0, gather)                                                      \
  X(SCATTER, "scatter", STK_VARIADIC, 0, scatter)                                        \
  X(DOT_GENERAL, "dot_general", 2, 0, dot_general)                                       \
  X(CONVOLUTION, "convolution", 2, 0, convolution)                                       \
  X(REDUCE, "reduce", STK_VARIADIC, 0, reduce)                                           \
  X(REDUCE_WINDOW, "reduce_window", STK_VARIADIC, 0, reduce_window)                      \
  X(SELECT_AND_SCATTER, "select_and_scatter", 3, 0, select_and_scatter)                  \
  X(SORT, "sort", STK_VARIADIC, 0, sort)                                                 \
  X(TOP_K, "top_k", 1, 0, top_k)                                                         \
  X(MAP, "map", STK_VARIADIC, 0, map)                                                    \
  X(FFT, "fft", 1, 0, fft)                                                               \
  X(CHOLESKY, "cholesky", 1, 0, cholesky)                                                \
  X(TRIANGULAR_SOLVE, "triangular_solve", 2, 0, triangular_solve)                        \
  X(RNG, "rng", 2, STK_EFFECTFUL, rng)                                                   \
  X(RNG_BIT_GENERATOR, "rng_bit_generator", 1, 0, rng_bit_generator)                     \
  X(CALL, "call", STK_VARIADIC, 0, call)                                                 \
  X(WHILE, "while", STK_VARIADIC, 0, while_loop)                                         \
  X(CASE, "case", STK_VARIADIC, 0, branches)                                             \
  X(OPTIMIZATION_BARRIER, "optimization_barrier", STK_VARIADIC, 0, barrier)              \
  X(AFTER_ALL, "after_all", STK_VARIADIC, 0, after_all)                                  \
  X(CUSTOM_CALL, "custom_call", STK_VARIADIC, 0, custom_call)

#define STK_ATTRS(X)                                                    \
  X(VALUE, "value")                                                     \
  X(DIMENSION, "dimension")                                             \
  X(DIMENSIONS, "dimensions")                                           \
  X(PERMUTATION, "permutation")                                         \
  X(BROADCAST_DIMENSIONS, "broadcast_dimensions")                       \
  X(IOTA_DIMENSION, "iota_dimension")                                   \
  X(START_INDICES, "start_indices")                                     \
  X(LIMIT_INDICES, "limit_indices")                                     \
  X(STRIDES, "strides")                                                 \
  X(SLICE_SIZES, "slice_sizes")                                         \
  X(EDGE_PADDING_LOW, "edge_padding_low")                               \
  X(EDGE_PADDING_HIGH, "edge_padding_high")                             \
  X(INTERIOR_PADDING, "interior_padding")                               \
  X(COMPARISON_DIRECTION, "comparison_direction")                       \
  X(COMPARE_TYPE, "compare_type")                                       \
  X(EXPONENT_BITS, "exponent_bits")                                     \
  X(MANTISSA_BITS, "mantissa_bits")                                     \
  X(LHS_BATCHING_DIMENSIONS, "lhs_batching_dimensions")                 \
  X(RHS_BATCHING_DIMENSIONS, "rhs_batching_dimensions")                 \
  X(LHS_CONTRACTING_DIMENSIONS, "lhs_contracting_dimensions")           \
  X(RHS_CONTRACTING_DIMENSIONS, "rhs_contracting_dimensions")           \
  X(PRECISION, "precision")                                             \
  X(WINDOW_DIMENSIONS, "window_dimensions")                             \
  X(WINDOW_STRIDES, "window_strides")                                   \
  X(WINDOW_DILATIONS, "window_dilations")                               \
  X(BASE_DILATIONS, "base_dilations")                                   \
  X(WINDOW_REVERSAL, "window_reversal")                                 \
  X(PADDING, "padding")                                                 \
  X(LHS_DILATION, "lhs_dilation")                                       \
  X(RHS_DILATION, "rhs_dilation")                                       \
  X(INPUT_BATCH_DIMENSION, "input_batch_dimension")                     \
  X(INPUT_FEATURE_DIMENSION, "input_feature_dimension")                 \
  X(INPUT_SPATIAL_DIMENSIONS, "input_spatial_dimensions")               \
  X(KERNEL_INPUT_FEATURE_DIMENSION, "kernel_input_feature_dimension")   \
  X(KERNEL_OUTPUT_FEATURE_DIMENSION, "kernel_output_feature_dimension") \
  X(KERNEL_SPATIAL_DIMENSIONS, "kernel_spatial_dimensions")             \
  X(OUTPUT_BATCH_DIMENSION, "output_batch_dimension")                   \
  X(OUTPUT_FEATURE_DIMENSION, "output_feature_dimension")               \
  X(OUTPUT_SPATIAL_DIMENSIONS, "output_spatial_dimensions")             \
  X(FEATURE_GROUP_COUNT, "feature_group_count")                         \
  X(BATCH_GROUP_COUNT, "batch_group_count")                             \
  X(OFFSET_DIMS, "offset_dims")                                         \
  X(COLLAPSED_SLICE_DIMS, "collapsed_slice_dims")                       \
  X(OPERAND_BATCHING_DIMS, "operand_batching_dims")                     \
  X(START_INDICES_BATCHING_DIMS, "start_indices_batching_dims")         \
  X(START_INDEX_MAP, "start_index_map")                                 \
  X(INDEX_VECTOR_DIM, "index_vector_dim")                               \
  X(UPDATE_WINDOW_DIMS, "update_window_dims")                           \
  X(INSERTED_WINDOW_DIMS, "inserted_window_dims")                       \
  X(INPUT_BATCHING_DIMS, "input_batching_dims")                         \
  X(SCATTER_INDICES_BATCHING_DIMS, "scatter_indices_batching_dims")     \
  X(SCATTER_DIMS_TO_OPERAND_DIMS, "scatter_dims_to_operand_dims")       \
  X(IS_STABLE, "is_stable")                                             \
  X(RNG_ALGORITHM, "rng_algorithm")                                     \
  X(RNG_DISTRIBUTION, "rng_distribution")                               \
  X(FFT_TYPE, "fft_type")                                               \
  X(FFT_LENGTH, "fft_length")                                           \
  X(LOWER, "lower")                                                     \
  X(LEFT_SIDE, "left_side")                                             \
  X(UNIT_DIAGONAL, "unit_diagonal")                                     \
  X(TRANSPOSE_A, "transpose_a")                                         \
  X(REPLICA_GROUPS, "replica_groups")                                   \
  X(SHARDING, "sharding")                                               \
  X(CALL_TARGET_NAME, "call_target_name")                               \
  X(BACKEND_CONFIG, "backend_config")                                   \
  X(HAS_SIDE_EFFECT, "has_side_effect")

#define STK_AS_OPCODE(id, ...) STK_OP_##id,
typedef enum { STK_OPS(STK_AS_OPCODE) STK_OP_COUNT } stk_opcode;

#define STK_AS_ATTR_KEY(id, ...) STK_ATTR_##id,
typedef enum { STK_ATTRS(STK_AS_ATTR_KEY) STK_ATTR_COUNT } stk_attr_key;

/* Values of comparison_direction and compare_type. */
typedef enum { STK_EQ, STK_NE, STK_GE, STK_GT, STK_LE, STK_LT } stk_comparison;
enum { STK_COMPARE_BY_TYPE = 0, STK_COMPARE_TOTAL_ORDER = 2 };

/* Values of precision: the highest that a convolution's operands ask for. */
enum { STK_DEFAULT_PRECISION, STK_HIGH_PRECISION, STK_HIGHEST_PRECISION };

/* Values of fft_type, transpose_a and rng_distribution. */
enum { STK_FFT, STK_IFFT, STK_RFFT, STK_IRFFT };
enum { STK_NO_TRANSPOSE = 1, STK_TRANSPOSE, STK_ADJOINT };
enum { STK_UNIFORM = 1, STK_NORMAL };

typedef struct {
  const char *name;
  int arity;
  unsigned traits;
} stk_op_info;

extern const stk_op_info stk_ops[STK_OP_COUNT];
extern const char *const stk_attr_names[STK_ATTR_COUNT];

#endif
