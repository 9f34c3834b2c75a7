/* The ops of VHLO that we read, and how each becomes nodes of the IR. */
#include "base/util.h"
#include "ir/bytecode/reader.h"

static stk_mlir *mlir_of(const stk_op_site *site) { return &site->reader->mlir; }

uint64_t stk_site_attr(const stk_op_site *site, const char *name) {
  return stk_vhlo_attr(mlir_of(site), site->op, name);
}

void stk_site_append(stk_op_site *site, stk_values *list, stk_value *value) {
  STK_PUSH(&mlir_of(site)->arena, *list, value);
}

void stk_site_expect(stk_op_site *site, int operands, int results) {
  if (site->operands.count != operands || site->result_shapes.count != results)
    stk_site_refuse(site, STK_INVALID_ARGUMENT, "a wrong number of operands or results");
}

/* Takes the first name off a row's list of attributes. */
static stk_bytes next_name(const char **names) {
  stk_bytes name = {(const unsigned char *)*names, strcspn(*names, " ")};
  *names += name.size + ((*names)[name.size] == ' ');
  return name;
}

uint64_t stk_vhlo_attr(stk_mlir *mlir, const stk_mlir_op *op, const char *name) {
  if (!op->properties.size) return stk_decode_entry(mlir, op->dictionary, name);
  stk_mlir_cursor cursor = stk_mlir_open(mlir, op->properties);
  for (const char *names = stk_vhlo_op_of(op)->attrs; *names;) {
    uint64_t index = stk_mlir_varint(&cursor);
    if (stk_bytes_are(next_name(&names), name)) return index;
  }
  return STK_MLIR_ABSENT;
}

/* The attributes that the IR lacks are hints, such as an accuracy that we meet anyway. */
static void copy_attrs(stk_op_site *site, stk_node *node) {
  for (const char *names = stk_vhlo_op_of(site->op)->attrs; *names;) {
    stk_bytes name = next_name(&names);
    for (stk_attr_key key = 0; key < STK_ATTR_COUNT; key++) {
      if (!stk_bytes_are(name, stk_attr_names[key])) continue;
      stk_ints list = stk_decode_ints(mlir_of(site), stk_site_attr(site, stk_attr_names[key]));
      stk_node_set_ints(site->reader->graph, node, key, list.items, list.count);
    }
  }
}

/* Adds the node that has the site's operands and gives its results. */
static stk_node *emit(stk_op_site *site, stk_opcode op) {
  stk_node *node = stk_site_add_node(site, op, site->operands, site->result_shapes.items,
                                     site->result_shapes.count);
  for (int i = 0; i < node->result_count; i++)
    stk_site_append(site, &site->results, &node->results[i]);
  return node;
}

void stk_site_attach(stk_op_site *site, stk_node *node, stk_region *const *regions, int count) {
  for (int i = 0; i < count; i++) STK_PUSH(&site->reader->graph->arena, node->regions, regions[i]);
}

static stk_node *emit_plain(stk_op_site *site) {
  stk_values captures = {0};
  stk_region **regions = stk_site_regions(site, &captures);
  if (captures.count)
    stk_site_refuse(site, STK_UNIMPLEMENTED,
                    "its region uses an outer value that is not a constant");
  stk_opcode op = stk_vhlo_op_of(site->op)->opcode;
  if (site->op->region_count == 1 &&
      (op == STK_OP_REDUCE || op == STK_OP_REDUCE_WINDOW || op == STK_OP_SCATTER))
    stk_expand_promotions(site, regions[0]);
  stk_node *node = emit(site, op);
  stk_site_attach(site, node, regions, site->op->region_count);
  copy_attrs(site, node);
  return node;
}

static void set_constant(stk_op_site *site, stk_node *node, const void *data, size_t size) {
  stk_node_set_bytes(site->reader->graph, node, STK_ATTR_VALUE, data, size);
}

static void constant(stk_op_site *site) {
  stk_site_expect(site, 0, 1);
  stk_shape shape;
  stk_bytes data = stk_decode_tensor(mlir_of(site), stk_site_attr(site, "value"), &shape);
  if (!stk_shape_equal(shape, site->result_shapes.items[0]))
    stk_site_refuse(site, STK_INVALID_ARGUMENT, "its value has another type than its result");
  set_constant(site, emit(site, STK_OP_CONSTANT), data.data, data.size);
}

static void dimension_size(stk_op_site *site) {
  stk_site_expect(site, 1, 1);
  stk_shape shape = site->operands.items[0]->shape;
  int64_t axis = stk_decode_int(mlir_of(site), stk_site_attr(site, "dimension"));
  if (axis < 0 || axis >= shape.rank || shape.dims[axis] > INT32_MAX)
    stk_site_refuse(site, STK_INVALID_ARGUMENT, "the dimension is missing or too large");
  int32_t size = (int32_t)shape.dims[axis];
  site->operands.count = 0;
  set_constant(site, emit(site, STK_OP_CONSTANT), &size, sizeof size);
}

/* A node of one operand and one result, on the way to the site's own. */
static stk_value *add_step(stk_op_site *site, stk_opcode op, stk_value *operand, stk_shape shape) {
  return stk_site_add_node(site, op, (stk_values){&operand, 1, 1}, &shape, 1)->results;
}

static void broadcast_scalars(stk_op_site *site) {
  stk_site_expect(site, 3, 1);
  for (int i = 0; i < site->operands.count; i++) {
    stk_value **operand = &site->operands.items[i];
    stk_shape shape = site->result_shapes.items[0];
    shape.dtype = (*operand)->shape.dtype;
    if (shape.rank && !(*operand)->shape.rank)
      *operand = add_step(site, STK_OP_BROADCAST_IN_DIM, *operand, shape);
  }
  emit_plain(site);
}

/* The other kinds of comparison only repeat what the operands' type says. */
static void compare(stk_op_site *site) {
  stk_site_expect(site, 2, 1);
  stk_node *node = emit_plain(site);
  if (stk_node_int(node, STK_ATTR_COMPARE_TYPE) != STK_COMPARE_TOTAL_ORDER ||
      stk_dtype_kind_of(node->operands[0]->shape.dtype) != STK_KIND_FLOAT)
    stk_node_set_int(site->reader->graph, node, STK_ATTR_COMPARE_TYPE, STK_COMPARE_BY_TYPE);
}

static void sort(stk_op_site *site) {
  stk_node *node = emit_plain(site);
  int64_t axis = stk_node_int(node, STK_ATTR_DIMENSION);
  if (axis < 0 && node->operand_count)
    stk_node_set_int(site->reader->graph, node, STK_ATTR_DIMENSION,
                     axis + node->operands[0]->shape.rank);
}

static void set_default(stk_op_site *site, stk_node *node, stk_attr_key key, int count,
                        int64_t value) {
  if (stk_node_ints(node, key).count) return;
  int64_t *items = STK_NEW(&mlir_of(site)->arena, int64_t, count);
  for (int i = 0; i < count; i++) items[i] = value;
  stk_node_set_ints(site->reader->graph, node, key, items, count);
}

static void complete_window(stk_op_site *site, stk_node *node) {
  bool convolves = node->op == STK_OP_CONVOLUTION;
  stk_attr_key axes = convolves ? STK_ATTR_INPUT_SPATIAL_DIMENSIONS : STK_ATTR_WINDOW_DIMENSIONS;
  int count = stk_node_ints(node, axes).count;
  set_default(site, node, STK_ATTR_WINDOW_STRIDES, count, 1);
  set_default(site, node, STK_ATTR_PADDING, 2 * count, 0);
  if (node->op == STK_OP_SELECT_AND_SCATTER) return;
  set_default(site, node, convolves ? STK_ATTR_LHS_DILATION : STK_ATTR_BASE_DILATIONS, count, 1);
  set_default(site, node, convolves ? STK_ATTR_RHS_DILATION : STK_ATTR_WINDOW_DILATIONS, count, 1);
  if (!convolves) return;
  set_default(site, node, STK_ATTR_WINDOW_REVERSAL, count, 0);
  stk_ints wishes = stk_decode_array(mlir_of(site), stk_site_attr(site, "precision_config"));
  int64_t precision = STK_DEFAULT_PRECISION;
  for (int i = 0; i < wishes.count; i++)
    precision = stk_max(precision, stk_decode_int(mlir_of(site), (uint64_t)wishes.items[i]));
  if (precision) stk_node_set_int(site->reader->graph, node, STK_ATTR_PRECISION, precision);
}

static void windowed(stk_op_site *site) { complete_window(site, emit_plain(site)); }

static stk_ints constant_ints(stk_op_site *site, const stk_value *value) {
  stk_dtype dtype = value->shape.dtype;
  int64_t count = stk_shape_elements(value->shape);
  if (!value->node || value->node->op != STK_OP_CONSTANT || count > 2 * (int64_t)STK_MAX_RANK ||
      (dtype != STK_I32 && dtype != STK_I64))
    stk_site_refuse(site, STK_UNIMPLEMENTED, "its sizes must be constants of int32 or int64");
  stk_bytes stored = stk_node_bytes(value->node, STK_ATTR_VALUE);
  int64_t *items = STK_NEW(&mlir_of(site)->arena, int64_t, count);
  for (int64_t i = 0; i < count; i++) {
    int64_t at = stored.size == stk_dtype_size(dtype) ? 0 : i;
    items[i] =
        dtype == STK_I32 ? ((const int32_t *)stored.data)[at] : ((const int64_t *)stored.data)[at];
  }
  return (stk_ints){items, (int)count};
}

/* The operands after the first two are the static op's attributes. */
static stk_node *emit_static(stk_op_site *site, const stk_attr_key *keys, int count) {
  stk_site_expect(site, 2 + count, 1);
  site->operands.count = 2;
  stk_node *node = emit_plain(site);
  for (int i = 0; i < count; i++) {
    stk_ints list = constant_ints(site, site->operands.items[2 + i]);
    stk_node_set_ints(site->reader->graph, node, keys[i], list.items, list.count);
  }
  return node;
}

static void dynamic_convolution(stk_op_site *site) {
  complete_window(site, emit_static(site, (stk_attr_key[]){STK_ATTR_PADDING}, 1));
}

static void dynamic_gather(stk_op_site *site) {
  emit_static(site, (stk_attr_key[]){STK_ATTR_SLICE_SIZES}, 1);
}

static void dynamic_pad(stk_op_site *site) {
  static const stk_attr_key keys[] = {STK_ATTR_EDGE_PADDING_LOW, STK_ATTR_EDGE_PADDING_HIGH,
                                      STK_ATTR_INTERIOR_PADDING};
  emit_static(site, keys, STK_COUNT_OF(keys));
}

/* TensorFlow sets an axis to the size that it already has after a top-k. */
static void set_dimension_size(stk_op_site *site) {
  stk_site_expect(site, 2, 1);
  stk_shape shape = site->operands.items[0]->shape;
  stk_ints size = constant_ints(site, site->operands.items[1]);
  int64_t axis = stk_decode_int(mlir_of(site), stk_site_attr(site, "dimension"));
  if (axis < 0 || axis >= shape.rank || size.count != 1 || size.items[0] != shape.dims[axis])
    stk_site_refuse(site, STK_UNIMPLEMENTED, "dynamic shapes are not supported");
  stk_site_append(site, &site->results, site->operands.items[0]);
}

/* `broadcast` puts its new axes first. */
static void broadcast(stk_op_site *site) {
  stk_site_expect(site, 1, 1);
  int rank = site->operands.items[0]->shape.rank;
  int64_t axes[STK_MAX_RANK];
  for (int i = 0; i < rank; i++) axes[i] = site->result_shapes.items[0].rank - rank + i;
  stk_node_set_ints(site->reader->graph, emit_plain(site), STK_ATTR_BROADCAST_DIMENSIONS, axes,
                    rank);
}

static void dot(stk_op_site *site) {
  stk_site_expect(site, 2, 1);
  stk_node *node = emit_plain(site);
  stk_graph *graph = site->reader->graph;
  stk_node_set_int(graph, node, STK_ATTR_LHS_CONTRACTING_DIMENSIONS,
                   node->operands[0]->shape.rank - 1);
  stk_node_set_int(graph, node, STK_ATTR_RHS_CONTRACTING_DIMENSIONS, 0);
}

/* Scales and the indices of a sparse operand come as further operands. */
static void dense_dot(stk_op_site *site) {
  if (site->operands.count > 2)
    stk_site_refuse(site, STK_UNIMPLEMENTED,
                    "block scaling and structured sparsity are not supported");
  emit_plain(site);
}

static void broadcast_from_first(stk_op_site *site) {
  if (stk_decode_int(mlir_of(site), stk_site_attr(site, "has_dynamic_root")))
    stk_site_refuse(site, STK_UNIMPLEMENTED, "a root that is chosen at run time is not supported");
  stk_expand_collective_broadcast(site);
}

/* The last operand only repeats the result's static shape. */
static void without_shape(stk_op_site *site) {
  if (site->operands.count) site->operands.count--;
  emit_plain(site);
}

static void identity(stk_op_site *site) { site->results = site->operands; }

static void tuple_element(stk_op_site *site) {
  if (site->op->operand_count != 1) stk_site_refuse(site, STK_INVALID_ARGUMENT, "expected a tuple");
  const stk_flat_type *tuple = stk_decode_type(mlir_of(site), site->op->operands[0]->type);
  int64_t index = stk_decode_int(mlir_of(site), stk_site_attr(site, "index"));
  if (index < 0 || index >= tuple->members.count || tuple->shapes.count != site->operands.count)
    stk_site_refuse(site, STK_INVALID_ARGUMENT, "the tuple has no such element");
  int first = 0;
  for (int i = 0; i < index; i++) first += tuple->members.items[i]->shapes.count;
  for (int i = 0; i < tuple->members.items[index]->shapes.count; i++)
    stk_site_append(site, &site->results, site->operands.items[first + i]);
}

static void emit_call(stk_op_site *site, uint64_t name) {
  stk_region *callee = stk_site_callee(site, name);
  stk_site_attach(site, emit(site, STK_OP_CALL), &callee, 1);
}

static void call(stk_op_site *site) { emit_call(site, stk_site_attr(site, "callee")); }

static void composite(stk_op_site *site) {
  stk_bytes name = stk_decode_string(mlir_of(site), stk_site_attr(site, "name"));
  if (stk_bytes_are(name, "chlo.erf"))
    emit(site, STK_OP_ERF);
  else if (stk_bytes_are(name, "chlo.top_k"))
    emit(site, STK_OP_TOP_K);
  else
    emit_call(site, stk_site_attr(site, "decomposition"));
}

static void custom_call(stk_op_site *site) {
  stk_mlir *mlir = mlir_of(site);
  stk_bytes target = stk_decode_string(mlir, stk_site_attr(site, "call_target_name"));
  if (stk_bytes_are(target, "Sharding") || stk_bytes_are(target, "LayoutConstraint")) {
    identity(site);
  } else if (stk_bytes_are(target, "mhlo.erf")) {
    emit(site, STK_OP_ERF);
  } else if (stk_bytes_are(target, "mhlo.topk")) {
    emit(site, STK_OP_TOP_K);
  } else if (stk_bytes_are(target, "ApproxTopK")) {
    stk_expand_approximate_top_k(site);
  } else {
    stk_graph *graph = site->reader->graph;
    stk_node *node = emit(site, STK_OP_CUSTOM_CALL);
    stk_node_set_bytes(graph, node, STK_ATTR_CALL_TARGET_NAME, target.data, target.size);
    stk_node_set_int(graph, node, STK_ATTR_HAS_SIDE_EFFECT,
                     stk_decode_int(mlir, stk_site_attr(site, "has_side_effect")));
    stk_ints callees = stk_decode_array(mlir, stk_site_attr(site, "called_computations"));
    for (int i = 0; i < callees.count; i++) {
      stk_region *callee = stk_site_callee(site, (uint64_t)callees.items[i]);
      STK_PUSH(&graph->arena, node->regions, callee);
    }
    if (!stk_attr_is_string(mlir, stk_site_attr(site, "backend_config"))) return;
    stk_bytes config = stk_decode_string(mlir, stk_site_attr(site, "backend_config"));
    stk_node_set_bytes(graph, node, STK_ATTR_BACKEND_CONFIG, config.data, config.size);
  }
}

static void case_of(stk_op_site *site) {
  stk_region **branches = stk_site_regions(site, &site->operands);
  stk_site_attach(site, emit(site, STK_OP_CASE), branches, site->op->region_count);
}

/* False is branch 0 and true is branch 1, the reverse of the order in which they are stored. */
static void if_else(stk_op_site *site) {
  if (site->operands.count != 1 || site->op->region_count != 2 ||
      !stk_shape_equal(site->operands.items[0]->shape, (stk_shape){.dtype = STK_BOOL}))
    stk_site_refuse(site, STK_INVALID_ARGUMENT, "expected a predicate and two branches");
  site->operands.items[0] =
      add_step(site, STK_OP_CONVERT, site->operands.items[0], (stk_shape){.dtype = STK_I32});
  stk_region **branches = stk_site_regions(site, &site->operands);
  stk_site_attach(site, emit(site, STK_OP_CASE), (stk_region *[]){branches[1], branches[0]}, 2);
}

static void while_loop(stk_op_site *site) {
  int declared = site->operands.count;
  stk_site_expect(site, declared, declared);
  stk_region **regions = stk_site_regions(site, &site->operands);
  if (site->op->region_count != 2 || regions[1]->params.count != site->operands.count)
    stk_site_refuse(site, STK_INVALID_ARGUMENT,
                    "expected a condition and a body over its operands");
  for (int i = declared; i < site->operands.count; i++) {
    stk_region_add_result(site->reader->graph, regions[1], regions[1]->params.items[i]);
    STK_PUSH(&mlir_of(site)->arena, site->result_shapes, site->operands.items[i]->shape);
  }
  stk_site_attach(site, emit(site, STK_OP_WHILE), regions, 2);
  site->results.count = site->result_shapes.count = declared;
}

static void nested_function(stk_op_site *site) {
  stk_site_refuse(site, STK_INVALID_ARGUMENT, "a function is defined inside another");
}

#define NO_NODE STK_OP_COUNT
#define COMPOSITE_ATTRS "composite_attributes decomposition name version"

/* An op of the IR whose first version has no attributes needs no row: see stk_vhlo_op_of. */
static const stk_vhlo_op vhlo_ops[] = {
    {"all_gather_v1", NO_NODE, "all_gather_dim channel_id replica_groups use_global_device_ids",
     stk_expand_all_gather},
    {"all_gather_v2", NO_NODE, "all_gather_dim channel_id replica_groups use_global_device_ids",
     stk_expand_all_gather},
    {"all_reduce_v1", NO_NODE, "channel_id replica_groups use_global_device_ids",
     stk_expand_all_reduce},
    {"all_reduce_v2", NO_NODE, "channel_id replica_groups use_global_device_ids",
     stk_expand_all_reduce},
    {"all_to_all_v1", NO_NODE,
     "channel_id concat_dimension replica_groups split_count split_dimension",
     stk_expand_all_to_all},
    {"all_to_all_v2", NO_NODE,
     "channel_id concat_dimension replica_groups split_count split_dimension",
     stk_expand_all_to_all},
    {"batch_norm_grad_v1", NO_NODE, "epsilon feature_index", stk_expand_batch_norm_grad},
    {"batch_norm_inference_v1", NO_NODE, "epsilon feature_index", stk_expand_batch_norm_inference},
    {"batch_norm_training_v1", NO_NODE, "epsilon feature_index", stk_expand_batch_norm_training},
    {"broadcast_in_dim_v1", STK_OP_BROADCAST_IN_DIM, "broadcast_dimensions", NULL},
    {"broadcast_v1", STK_OP_BROADCAST_IN_DIM, "broadcast_sizes", broadcast},
    {"call_v1", STK_OP_CALL, "callee", call},
    {"case_v1", STK_OP_CASE, "", case_of},
    {"cbrt_v2", STK_OP_CBRT, "result_accuracy", NULL},
    {"cholesky_v1", STK_OP_CHOLESKY, "lower", NULL},
    {"clamp_v1", STK_OP_CLAMP, "", broadcast_scalars},
    {"collective_broadcast_v1", NO_NODE, "channel_id replica_groups",
     stk_expand_collective_broadcast},
    {"collective_broadcast_v2", NO_NODE, "channel_id has_dynamic_root replica_groups",
     broadcast_from_first},
    {"collective_permute_v1", NO_NODE, "channel_id source_target_pairs",
     stk_expand_collective_permute},
    {"compare_v1", STK_OP_COMPARE, "compare_type comparison_direction", compare},
    {"composite_v1", STK_OP_CALL, COMPOSITE_ATTRS, composite},
    {"composite_v2", STK_OP_CALL, COMPOSITE_ATTRS, composite},
    {"concatenate_v1", STK_OP_CONCATENATE, "dimension", NULL},
    {"constant_v1", STK_OP_CONSTANT, "value", constant},
    {"convolution_v1", STK_OP_CONVOLUTION,
     "batch_group_count feature_group_count input_batch_dimension input_feature_dimension "
     "input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension "
     "kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension "
     "output_spatial_dimensions padding precision_config rhs_dilation window_reversal "
     "window_strides",
     windowed},
    {"cosine_v2", STK_OP_COSINE, "result_accuracy", NULL},
    {"create_token_v1", STK_OP_AFTER_ALL, "", NULL},
    {"custom_call_v1", STK_OP_CUSTOM_CALL,
     "api_version backend_config call_target_name called_computations has_side_effect "
     "operand_layouts output_operand_aliases result_layouts",
     custom_call},
    {"custom_call_v2", STK_OP_CUSTOM_CALL,
     "api_version backend_config call_target_name called_computations has_side_effect "
     "operand_layouts output_operand_aliases result_layouts result_tilings",
     custom_call},
    {"dot_general_v1", STK_OP_DOT_GENERAL,
     "lhs_batching_dimensions lhs_contracting_dimensions precision_config "
     "rhs_batching_dimensions rhs_contracting_dimensions",
     NULL},
    {"dot_general_v2", STK_OP_DOT_GENERAL,
     "accumulation_type allow_imprecise_accumulation lhs_batching_dimensions lhs_component_count "
     "lhs_contracting_dimensions lhs_precision_type num_primitive_operations precision_config "
     "rhs_batching_dimensions rhs_component_count rhs_contracting_dimensions rhs_precision_type",
     NULL},
    {"dot_general_v3", STK_OP_DOT_GENERAL,
     "accumulation_type allow_imprecise_accumulation block_scaling_config lhs_batching_dimensions "
     "lhs_component_count lhs_contracting_dimensions lhs_precision_type num_primitive_operations "
     "precision_config rhs_batching_dimensions rhs_component_count rhs_contracting_dimensions "
     "rhs_precision_type sparsity_config",
     dense_dot},
    {"dot_v1", STK_OP_DOT_GENERAL, "precision_config", dot},
    {"dynamic_broadcast_in_dim_v1", STK_OP_BROADCAST_IN_DIM,
     "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions",
     without_shape},
    {"dynamic_conv_v2", STK_OP_CONVOLUTION,
     "batch_group_count feature_group_count input_batch_dimension input_feature_dimension "
     "input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension "
     "kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension "
     "output_spatial_dimensions precision_config rhs_dilation window_reversal window_strides",
     dynamic_convolution},
    {"dynamic_gather_v2", STK_OP_GATHER,
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims "
     "start_index_map start_indices_batching_dims",
     dynamic_gather},
    {"dynamic_iota_v1", STK_OP_IOTA, "iota_dimension", without_shape},
    {"dynamic_pad_v1", STK_OP_PAD, "", dynamic_pad},
    {"dynamic_reshape_v1", STK_OP_RESHAPE, "", without_shape},
    {"dynamic_slice_v1", STK_OP_DYNAMIC_SLICE, "slice_sizes", NULL},
    {"exp2_v1", STK_OP_EXP2, "result_accuracy", NULL},
    {"exponential_minus_one_v2", STK_OP_EXPONENTIAL_MINUS_ONE, "result_accuracy", NULL},
    {"exponential_v2", STK_OP_EXPONENTIAL, "result_accuracy", NULL},
    {"fft_v1", STK_OP_FFT, "fft_length fft_type", NULL},
    {"func_v1", NO_NODE, "arg_attrs function_type res_attrs sym_name sym_visibility",
     nested_function},
    {"gather_v1", STK_OP_GATHER,
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims slice_sizes "
     "start_index_map",
     NULL},
    {"gather_v2", STK_OP_GATHER,
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims "
     "slice_sizes start_index_map start_indices_batching_dims",
     NULL},
    {"get_dimension_size_v1", STK_OP_CONSTANT, "dimension", dimension_size},
    {"get_tuple_element_v1", NO_NODE, "index", tuple_element},
    {"if_v1", STK_OP_CASE, "", if_else},
    {"iota_v1", STK_OP_IOTA, "iota_dimension", NULL},
    {"log2_v1", STK_OP_LOG2, "result_accuracy", NULL},
    {"log_plus_one_v2", STK_OP_LOG_PLUS_ONE, "result_accuracy", NULL},
    {"log_v2", STK_OP_LOG, "result_accuracy", NULL},
    {"logistic_v2", STK_OP_LOGISTIC, "result_accuracy", NULL},
    {"map_v1", STK_OP_MAP, "dimensions", NULL},
    {"pad_v1", STK_OP_PAD, "edge_padding_high edge_padding_low interior_padding", NULL},
    {"partition_id_v1", NO_NODE, "", stk_expand_process_id},
    {"reduce_precision_v1", STK_OP_REDUCE_PRECISION, "exponent_bits mantissa_bits", NULL},
    {"reduce_scatter_v1", NO_NODE,
     "channel_id replica_groups scatter_dimension use_global_device_ids",
     stk_expand_reduce_scatter},
    {"reduce_v1", STK_OP_REDUCE, "dimensions", NULL},
    {"reduce_window_v1", STK_OP_REDUCE_WINDOW,
     "base_dilations padding window_dilations window_dimensions window_strides", windowed},
    {"replica_id_v1", NO_NODE, "", stk_expand_process_id},
    {"reverse_v1", STK_OP_REVERSE, "dimensions", NULL},
    {"rng_bit_generator_v1", STK_OP_RNG_BIT_GENERATOR, "rng_algorithm", NULL},
    {"rng_v1", STK_OP_RNG, "rng_distribution", without_shape},
    {"rsqrt_v2", STK_OP_RSQRT, "result_accuracy", NULL},
    {"scatter_v1", STK_OP_SCATTER,
     "index_vector_dim indices_are_sorted inserted_window_dims scatter_dims_to_operand_dims "
     "unique_indices update_window_dims",
     NULL},
    {"scatter_v2", STK_OP_SCATTER,
     "index_vector_dim indices_are_sorted input_batching_dims inserted_window_dims "
     "scatter_dims_to_operand_dims scatter_indices_batching_dims unique_indices update_window_dims",
     NULL},
    {"select_and_scatter_v1", STK_OP_SELECT_AND_SCATTER, "padding window_dimensions window_strides",
     windowed},
    {"select_v1", STK_OP_SELECT, "", broadcast_scalars},
    {"set_dimension_size_v1", NO_NODE, "dimension", set_dimension_size},
    {"sine_v2", STK_OP_SINE, "result_accuracy", NULL},
    {"slice_v1", STK_OP_SLICE, "limit_indices start_indices strides", NULL},
    {"sort_v1", STK_OP_SORT, "dimension is_stable", sort},
    {"sqrt_v2", STK_OP_SQRT, "result_accuracy", NULL},
    {"tan_v2", STK_OP_TAN, "result_accuracy", NULL},
    {"tanh_v2", STK_OP_TANH, "result_accuracy", NULL},
    {"transpose_v1", STK_OP_TRANSPOSE, "permutation", NULL},
    {"triangular_solve_v1", STK_OP_TRIANGULAR_SOLVE, "left_side lower transpose_a unit_diagonal",
     NULL},
    {"tuple_v1", NO_NODE, "", identity},
    {"while_v1", STK_OP_WHILE, "", while_loop},
};

#define AS_BARE_OP(id, name, ...) {name "_v1", STK_OP_##id, "", NULL},
static const stk_vhlo_op bare_ops[] = {STK_OPS(AS_BARE_OP)};

static const stk_vhlo_op *find_row(const stk_vhlo_op *rows, size_t count, stk_bytes name) {
  for (size_t i = 0; i < count; i++)
    if (stk_bytes_are(name, rows[i].name)) return &rows[i];
  return NULL;
}

const stk_vhlo_op *stk_vhlo_op_of(const stk_mlir_op *op) {
  stk_mlir_op_name *name = op->name;
  if (name->meaning || !stk_bytes_are(name->dialect, "vhlo")) return name->meaning;
  name->meaning = find_row(vhlo_ops, STK_COUNT_OF(vhlo_ops), name->name);
  /* An op with attributes and no row is refused, not read without them. */
  if (!name->meaning && !op->properties.size)
    name->meaning = find_row(bare_ops, STK_COUNT_OF(bare_ops), name->name);
  return name->meaning;
}

void stk_vhlo_translate(stk_op_site *site) {
  const stk_vhlo_op *row = stk_vhlo_op_of(site->op);
  if (row->translate)
    row->translate(site);
  else
    emit_plain(site);
  if (row->opcode == STK_OP_DOT_GENERAL || row->opcode == STK_OP_CONVOLUTION)
    stk_expand_complex_product(site, site->region->nodes.items[site->region->nodes.count - 1]);
}
