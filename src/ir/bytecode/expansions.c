/* Ops that the IR lacks, written with ops that it has. The verifier checks the outcome. */
#include "ir/bytecode/reader.h"

static stk_node *add_unary(stk_op_site *site, stk_opcode op, stk_value *x, stk_shape shape) {
  return stk_site_add_node(site, op, (stk_values){&x, 1, 1}, &shape, 1);
}

static stk_value *apply(stk_op_site *site, stk_opcode op, stk_value *x, stk_value *y) {
  stk_values operands = {(stk_value *[]){x, y}, 2, 2};
  return stk_site_add_node(site, op, operands, &x->shape, 1)->results;
}

static stk_value *converted(stk_op_site *site, stk_value *x, stk_dtype dtype) {
  stk_shape shape = {dtype, x->shape.rank, x->shape.dims};
  return x->shape.dtype == dtype ? x : add_unary(site, STK_OP_CONVERT, x, shape)->results;
}

static stk_value *filled(stk_op_site *site, stk_shape shape, double number) {
  stk_shape wide = {STK_F64, 0, shape.dims};
  stk_node *constant = stk_site_add_node(site, STK_OP_CONSTANT, (stk_values){0}, &wide, 1);
  stk_node_set_bytes(site->reader->graph, constant, STK_ATTR_VALUE, &number, sizeof number);
  stk_value *scalar = converted(site, constant->results, shape.dtype);
  return shape.rank ? add_unary(site, STK_OP_BROADCAST_IN_DIM, scalar, shape)->results : scalar;
}

void stk_expand_promotions(stk_op_site *site, const stk_region *body) {
  int count = body->results.count;
  bool scatters = stk_vhlo_op_of(site->op)->opcode == STK_OP_SCATTER;
  if (!count || site->operands.count != 2 * count + scatters) return;
  for (int i = 0; i < count; i++) {
    stk_value **pair[] = {&site->operands.items[i], &site->operands.items[count + scatters + i]};
    for (int j = 0; j < 2; j++)
      *pair[j] = converted(site, *pair[j], body->results.items[i]->shape.dtype);
  }
}

static stk_value *real_product(stk_op_site *site, const stk_node *model, stk_value *x,
                               stk_value *y) {
  stk_shape shape = model->results[0].shape;
  shape.dtype = x->shape.dtype;
  stk_node *node =
      stk_site_add_node(site, model->op, (stk_values){(stk_value *[]){x, y}, 2, 2}, &shape, 1);
  for (int i = 0; i < model->attrs.count; i++)
    STK_PUSH(&site->reader->graph->arena, node->attrs, model->attrs.items[i]);
  return node->results;
}

void stk_expand_complex_product(stk_op_site *site, const stk_node *node) {
  if (node->operand_count != 2 || node->result_count != 1 || node->regions.count) return;
  stk_shape result = node->results[0].shape;
  if (stk_dtype_kind_of(result.dtype) != STK_KIND_COMPLEX) return;
  site->region->nodes.count--;
  stk_value *real[2], *imag[2];
  for (int i = 0; i < 2; i++) {
    stk_value *z = converted(site, node->operands[i], result.dtype);
    stk_shape part = {stk_real_dtype(result.dtype), z->shape.rank, z->shape.dims};
    real[i] = add_unary(site, STK_OP_REAL, z, part)->results;
    imag[i] = add_unary(site, STK_OP_IMAG, z, part)->results;
  }
  stk_value *terms[] = {
      real_product(site, node, real[0], real[1]), real_product(site, node, imag[0], imag[1]),
      real_product(site, node, real[0], imag[1]), real_product(site, node, imag[0], real[1])};
  stk_value *parts[2];
  parts[0] = apply(site, STK_OP_SUBTRACT, terms[0], terms[1]);
  parts[1] = apply(site, STK_OP_ADD, terms[2], terms[3]);
  site->results.items[0] =
      stk_site_add_node(site, STK_OP_COMPLEX, (stk_values){parts, 2, 2}, &result, 1)->results;
}

/* Batch normalisation, computed in single precision at least. */
typedef struct {
  stk_op_site *site;
  stk_shape whole, features;
  int64_t axis;
  stk_value *in[5];
} batch_norm;

static batch_norm open_batch_norm(stk_op_site *site, int operands, int results) {
  stk_site_expect(site, operands, results);
  batch_norm norm = {.site = site, .whole = site->operands.items[0]->shape};
  norm.axis = stk_decode_int(&site->reader->mlir, stk_site_attr(site, "feature_index"));
  if (norm.axis < 0 || norm.axis >= norm.whole.rank)
    stk_site_refuse(site, STK_INVALID_ARGUMENT, "the feature axis is missing");
  if (norm.whole.dtype != STK_F64) norm.whole.dtype = STK_F32;
  norm.features = (stk_shape){norm.whole.dtype, 1, norm.whole.dims + norm.axis};
  for (int i = 0; i < operands; i++)
    norm.in[i] = converted(site, site->operands.items[i], norm.whole.dtype);
  return norm;
}

static void give(const batch_norm *norm, stk_value *result) {
  stk_op_site *site = norm->site;
  stk_dtype dtype = site->result_shapes.items[site->results.count].dtype;
  stk_site_append(site, &site->results, converted(site, result, dtype));
}

static stk_value *by_feature(const batch_norm *norm, stk_opcode op, stk_value *x,
                             stk_value *features) {
  stk_node *spread = add_unary(norm->site, STK_OP_BROADCAST_IN_DIM, features, norm->whole);
  stk_node_set_int(norm->site->reader->graph, spread, STK_ATTR_BROADCAST_DIMENSIONS, norm->axis);
  return apply(norm->site, op, x, spread->results);
}

static stk_value *feature_sums(const batch_norm *norm, stk_value *x) {
  stk_graph *graph = norm->site->reader->graph;
  stk_shape scalar = {norm->whole.dtype, 0, norm->whole.dims};
  stk_region *adder = stk_region_new(graph);
  for (int i = 0; i < 2; i++) stk_region_add_param(graph, adder, scalar);
  stk_node *add = stk_region_add_node(graph, adder, STK_OP_ADD, adder->params.items, 2, &scalar, 1);
  stk_region_add_result(graph, adder, add->results);
  stk_values operands = {(stk_value *[]){x, filled(norm->site, scalar, 0)}, 2, 2};
  stk_node *sums = stk_site_add_node(norm->site, STK_OP_REDUCE, operands, &norm->features, 1);
  int64_t axes[STK_MAX_RANK];
  for (int i = 0; i < norm->whole.rank; i++) axes[i] = i + (i >= norm->axis);
  stk_node_set_ints(graph, sums, STK_ATTR_DIMENSIONS, axes, norm->whole.rank - 1);
  stk_site_attach(norm->site, sums, &adder, 1);
  return sums->results;
}

static stk_value *per_element(const batch_norm *norm, stk_value *sums) {
  double count = (double)stk_shape_elements(norm->whole) / (double)norm->features.dims[0];
  return apply(norm->site, STK_OP_DIVIDE, sums, filled(norm->site, norm->features, count));
}

static stk_value *inverse_deviation(const batch_norm *norm, stk_value *variance) {
  stk_op_site *site = norm->site;
  double epsilon = stk_decode_float(&site->reader->mlir, stk_site_attr(site, "epsilon"));
  stk_value *padded = apply(site, STK_OP_ADD, variance, filled(site, norm->features, epsilon));
  return add_unary(site, STK_OP_RSQRT, padded, norm->features)->results;
}

/* Operands 1 and 2 are the scale and the offset. */
static void give_normalised(const batch_norm *norm, stk_value *centred, stk_value *variance) {
  stk_value *gain =
      apply(norm->site, STK_OP_MULTIPLY, norm->in[1], inverse_deviation(norm, variance));
  give(norm,
       by_feature(norm, STK_OP_ADD, by_feature(norm, STK_OP_MULTIPLY, centred, gain), norm->in[2]));
}

void stk_expand_batch_norm_inference(stk_op_site *site) {
  batch_norm norm = open_batch_norm(site, 5, 1);
  give_normalised(&norm, by_feature(&norm, STK_OP_SUBTRACT, norm.in[0], norm.in[3]), norm.in[4]);
}

void stk_expand_batch_norm_training(stk_op_site *site) {
  batch_norm norm = open_batch_norm(site, 3, 3);
  stk_value *mean = per_element(&norm, feature_sums(&norm, norm.in[0]));
  stk_value *centred = by_feature(&norm, STK_OP_SUBTRACT, norm.in[0], mean);
  stk_value *variance =
      per_element(&norm, feature_sums(&norm, apply(site, STK_OP_MULTIPLY, centred, centred)));
  give_normalised(&norm, centred, variance);
  give(&norm, mean);
  give(&norm, variance);
}

/* The operands are the input, the scale, the mean, the variance and the output's gradient. */
void stk_expand_batch_norm_grad(stk_op_site *site) {
  batch_norm norm = open_batch_norm(site, 5, 3);
  stk_value *inverse = inverse_deviation(&norm, norm.in[3]);
  stk_value *centred = by_feature(&norm, STK_OP_SUBTRACT, norm.in[0], norm.in[2]);
  stk_value *standard = by_feature(&norm, STK_OP_MULTIPLY, centred, inverse);
  stk_value *of_offset = feature_sums(&norm, norm.in[4]);
  stk_value *of_scale = feature_sums(&norm, apply(site, STK_OP_MULTIPLY, norm.in[4], standard));
  stk_value *shifted =
      by_feature(&norm, STK_OP_SUBTRACT, norm.in[4], per_element(&norm, of_offset));
  stk_value *along = by_feature(&norm, STK_OP_MULTIPLY, standard, per_element(&norm, of_scale));
  give(&norm, by_feature(&norm, STK_OP_MULTIPLY, apply(site, STK_OP_SUBTRACT, shifted, along),
                         apply(site, STK_OP_MULTIPLY, norm.in[1], inverse)));
  give(&norm, of_scale);
  give(&norm, of_offset);
}

/* The operands are the inputs and then their initial values, which an exact answer never needs. */
void stk_expand_approximate_top_k(stk_op_site *site) {
  stk_mlir *mlir = &site->reader->mlir;
  stk_graph *graph = site->reader->graph;
  int count = site->result_shapes.count;
  stk_site_expect(site, 2 * count, count);
  stk_ints callees = stk_decode_array(mlir, stk_site_attr(site, "called_computations"));
  if (callees.count != 1) stk_site_refuse(site, STK_INVALID_ARGUMENT, "expected a comparator");
  stk_region *comparator = stk_site_callee(site, (uint64_t)callees.items[0]);
  uint64_t config = stk_decode_entry(mlir, site->op->dictionary, "mhlo.backend_config");
  stk_shape *shapes = STK_NEW(&mlir->arena, stk_shape, count);
  for (int i = 0; i < count; i++) shapes[i] = site->operands.items[i]->shape;
  site->operands.count = count;
  stk_node *sort = stk_site_add_node(site, STK_OP_SORT, site->operands, shapes, count);
  stk_site_attach(site, sort, &comparator, 1);
  stk_node_set_int(graph, sort, STK_ATTR_DIMENSION,
                   stk_decode_int(mlir, stk_decode_entry(mlir, config, "reduction_dim")));
  int64_t zeros[STK_MAX_RANK] = {0}, ones[STK_MAX_RANK];
  for (int i = 0; i < STK_MAX_RANK; i++) ones[i] = 1;
  for (int i = 0; i < count; i++) {
    stk_shape shape = site->result_shapes.items[i];
    stk_node *slice = add_unary(site, STK_OP_SLICE, &sort->results[i], shape);
    stk_node_set_ints(graph, slice, STK_ATTR_START_INDICES, zeros, shape.rank);
    stk_node_set_ints(graph, slice, STK_ATTR_LIMIT_INDICES, shape.dims, shape.rank);
    stk_node_set_ints(graph, slice, STK_ATTR_STRIDES, ones, shape.rank);
    stk_site_append(site, &site->results, slice->results);
  }
}
