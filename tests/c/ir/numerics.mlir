// The ops that sample.mlir lacks. tests/python/device/test_bytecode.py checks numerics.mlirbc.
!m = tensor<2x3x3xf32>
!v = tensor<2x3xf32>
!i = tensor<2x3xi32>
!z = tensor<2x3x3xcomplex<f32>>
!f = tensor<3xf32>
module @numerics {
  func.func @main(%zeros: !m) -> (!m, !m, !z, !z, !v, !i, !m, !m, !v, tensor<2x3x2xi32>, tensor<2x1xf32>, tensor<3x2xf8E4M3FN>) {
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %one = stablehlo.constant dense<1.0> : tensor<f32>
    %shape = stablehlo.constant dense<[2, 3, 3]> : tensor<3xi64>
    %noise = stablehlo.rng %zero, %one, %shape, distribution = UNIFORM : (tensor<f32>, tensor<f32>, tensor<3xi64>) -> !m
    %x = "stablehlo.map"(%noise, %zeros) ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %t = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %t : tensor<f32>
    }) {dimensions = array<i64: 0, 1, 2>} : (!m, !m) -> !m
    %half = stablehlo.fft %x, type = RFFT, length = [3, 3] : (!m) -> tensor<2x3x2xcomplex<f32>>
    %back = stablehlo.fft %half, type = IRFFT, length = [3, 3] : (tensor<2x3x2xcomplex<f32>>) -> !m
    %z = stablehlo.complex %x, %back : !z
    %spectrum = stablehlo.fft %z, type = FFT, length = [3] : (!z) -> !z
    %zz = stablehlo.dot_general %z, %spectrum, batching_dims = [0] x [0], contracting_dims = [2] x [1] : (!z, !z) -> !z
    %gain = stablehlo.constant dense<[1.0, 2.0, 3.0]> : !f
    %norm:3 = "stablehlo.batch_norm_training"(%x, %gain, %gain) {epsilon = 0.5 : f32, feature_index = 1 : i64} : (!m, !f, !f) -> (!m, !f, !f)
    %grad:3 = "stablehlo.batch_norm_grad"(%x, %gain, %norm#1, %norm#2, %norm#0) {epsilon = 0.5 : f32, feature_index = 1 : i64} : (!m, !f, !f, !f, !m) -> (!m, !f, !f)
    %root = stablehlo.cholesky %x, lower = true : !m
    %solved = "stablehlo.triangular_solve"(%root, %grad#0) {left_side = true, lower = true, transpose_a = #stablehlo<transpose ADJOINT>, unit_diagonal = false} : (!m, !m) -> !m
    %qr:2 = stablehlo.custom_call @Qr(%x) : (!m) -> (!m, !v)
    %q = stablehlo.custom_call @ProductOfElementaryHouseholderReflectors(%qr#0, %qr#1) : (!m, !v) -> !m
    %lu:3 = stablehlo.custom_call @LuDecomposition(%q) : (!m) -> (!m, !i, !i)
    %eigh:2 = stablehlo.custom_call @Eigh(%zz) {backend_config = "1"} : (!z) -> (!z, !v)
    %svd:3 = stablehlo.custom_call @stoker.svd(%lu#0) {backend_config = "full"} : (!m) -> (!v, !m, !m)
    %eig:2 = stablehlo.custom_call @stoker.eig(%x) {backend_config = "right"} : (!m) -> (tensor<2x3xcomplex<f32>>, !z)
    %schur = stablehlo.custom_call @stoker.schur(%x) : (!m) -> !m
    %banded = stablehlo.custom_call @stoker.tridiagonal_solve(%schur, %svd#0, %eigh#1, %qr#1) {backend_config = "perturb"} : (!m, !v, !v, !v) -> !m
    %top:2 = stablehlo.custom_call @mhlo.topk(%x) : (!m) -> (tensor<2x3x2xf32>, tensor<2x3x2xi32>)
    %near = stablehlo.custom_call @ApproxTopK(%eigh#1, %zero) {called_computations = [@greater], mhlo.backend_config = {reduction_dim = 1 : i64}} : (!v, tensor<f32>) -> tensor<2x1xf32>
    %running = "stablehlo.reduce_window"(%svd#0, %zero) ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %t = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %t : tensor<f32>
    }) {window_dimensions = array<i64: 1, 3>, padding = dense<[[0, 0], [2, 0]]> : tensor<2x2xi64>} : (!v, tensor<f32>) -> !v
    %tiny = stablehlo.iota dim = 0 : tensor<3x2xf8E4M3FN>
    return %solved, %banded, %eigh#0, %eig#1, %svd#0, %lu#2, %svd#1, %svd#2, %running, %top#1, %near, %tiny : !m, !m, !z, !z, !v, !i, !m, !m, !v, tensor<2x3x2xi32>, tensor<2x1xf32>, tensor<3x2xf8E4M3FN>
  }
  func.func private @greater(%a: tensor<f32>, %b: tensor<f32>) -> tensor<i1> {
    %t = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    return %t : tensor<i1>
  }
}
