// Each kind of attribute and region that the reader handles, on tensors small enough to run.
// sample.mlirbc is this at StableHLO 1.13.7; tests/python/device/test_bytecode.py rewrites it when
// run as a script.
module @sample {
  func.func public @main(%x: tensor<2x4xf32> {tf.aliasing_output = 0 : i32}, %n: tensor<i32>) -> (tensor<2x4xf32>, tensor<2x4xf32>, tensor<2x2xf32>, tensor<3xi1>) {
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %one = stablehlo.constant dense<1> : tensor<i32>
    %flags = stablehlo.constant dense<[true, false, true]> : tensor<3xi1>
    %rows = stablehlo.constant dense<[[1], [0]]> : tensor<2x1xi32>
    %big = stablehlo.compare GT, %n, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %chosen = "stablehlo.if"(%big) ({
      %t = func.call @squash(%x) : (tensor<2x4xf32>) -> tensor<2x4xf32>
      stablehlo.return %t : tensor<2x4xf32>
    }, {
      %t = stablehlo.reverse %x, dims = [1] : tensor<2x4xf32>
      stablehlo.return %t : tensor<2x4xf32>
    }) : (tensor<i1>) -> tensor<2x4xf32>
    %loop:2 = stablehlo.while(%i = %one, %sum = %chosen) : tensor<i32>, tensor<2x4xf32> cond {
      %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %next = stablehlo.add %i, %one : tensor<i32>
      %added = "stablehlo.case"(%i) ({
        stablehlo.return %sum : tensor<2x4xf32>
      }, {
        %t = stablehlo.add %sum, %x : tensor<2x4xf32>
        stablehlo.return %t : tensor<2x4xf32>
      }) : (tensor<i32>) -> tensor<2x4xf32>
      stablehlo.return %next, %added : tensor<i32>, tensor<2x4xf32>
    }
    %pair = stablehlo.tuple %flags, %loop#1 : tuple<tensor<3xi1>, tensor<2x4xf32>>
    %state = stablehlo.get_tuple_element %pair[1] : (tuple<tensor<3xi1>, tensor<2x4xf32>>) -> tensor<2x4xf32>
    %picked = "stablehlo.gather"(%x, %rows) {dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 4>} : (tensor<2x4xf32>, tensor<2x1xi32>) -> tensor<2x4xf32>
    %placed = "stablehlo.scatter"(%picked, %rows, %state) ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %t = stablehlo.multiply %a, %b : tensor<f32>
      stablehlo.return %t : tensor<f32>
    }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>} : (tensor<2x4xf32>, tensor<2x1xi32>, tensor<2x4xf32>) -> tensor<2x4xf32>
    %sorted = "stablehlo.sort"(%placed) ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %t = stablehlo.compare GT, %a, %b, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %t : tensor<i1>
    }) {dimension = -1 : i64} : (tensor<2x4xf32>) -> tensor<2x4xf32>
    %pooled = "stablehlo.reduce_window"(%sorted, %zero) ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %t = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %t : tensor<f32>
    }) {window_dimensions = array<i64: 1, 3>} : (tensor<2x4xf32>, tensor<f32>) -> tensor<2x2xf32>
    %spread = "stablehlo.select_and_scatter"(%x, %pooled, %zero) ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %t = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %t : tensor<i1>
    }, {
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %t = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %t : tensor<f32>
    }) {window_dimensions = array<i64: 1, 2>, window_strides = array<i64: 1, 2>} : (tensor<2x4xf32>, tensor<2x2xf32>, tensor<f32>) -> tensor<2x4xf32>
    %image = stablehlo.reshape %spread : (tensor<2x4xf32>) -> tensor<1x4x2xf32>
    %kernel = stablehlo.broadcast %pooled, sizes = [2] : (tensor<2x2xf32>) -> tensor<2x2x2xf32>
    %convolved = stablehlo.convolution(%image, %kernel) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {pad = [[1, 0]]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x4x2xf32>, tensor<2x2x2xf32>) -> tensor<1x4x2xf32>
    %flat = stablehlo.reduce(%convolved init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<1x4x2xf32>, tensor<f32>) -> tensor<4x2xf32>
    %turned = stablehlo.transpose %flat, dims = [1, 0] : (tensor<4x2xf32>) -> tensor<2x4xf32>
    %square = stablehlo.dot %x, %flat : (tensor<2x4xf32>, tensor<4x2xf32>) -> tensor<2x2xf32>
    %product = stablehlo.dot_general %square, %pooled, contracting_dims = [0] x [1] : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %padded = stablehlo.pad %product, %zero, low = [0, -1], high = [0, 2], interior = [0, 1] : (tensor<2x2xf32>, tensor<f32>) -> tensor<2x4xf32>
    %left = stablehlo.slice %padded [0:2, 1:4:2] : (tensor<2x4xf32>) -> tensor<2x2xf32>
    %right = stablehlo.dynamic_slice %turned, %one, %n, sizes = [2, 2] : (tensor<2x4xf32>, tensor<i32>, tensor<i32>) -> tensor<2x2xf32>
    %joined = stablehlo.concatenate %left, %right, dim = 1 : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x4xf32>
    %ramp = stablehlo.iota dim = 1 : tensor<2x2xf32>
    %width = stablehlo.get_dimension_size %ramp, dim = 0 : (tensor<2x2xf32>) -> tensor<i32>
    %updated = stablehlo.dynamic_update_slice %joined, %ramp, %one, %width : (tensor<2x4xf32>, tensor<2x2xf32>, tensor<i32>, tensor<i32>) -> tensor<2x4xf32>
    %clamped = stablehlo.clamp %zero, %updated, %turned : (tensor<f32>, tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
    %result = stablehlo.select %big, %joined, %clamped : tensor<i1>, tensor<2x4xf32>
    return %state, %result, %product, %flags : tensor<2x4xf32>, tensor<2x4xf32>, tensor<2x2xf32>, tensor<3xi1>
  }
  func.func private @squash(%x: tensor<2x4xf32>) -> tensor<2x4xf32> {
    %y = stablehlo.tanh %x : tensor<2x4xf32> loc("layer"(callsite("inner"("model.py":12:4 to :9) at "train.py":3:1)))
    return %y : tensor<2x4xf32>
  }
}
