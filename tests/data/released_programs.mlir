// program: sum
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xbf16>, %arg1: tensor<2x6x5x1xi1>) -> (tensor<2x3x3x3xbf16> {jax.result_info = "result[0]"}, tensor<2x6x5x3xbf16> {jax.result_info = "result[1][0]"}) {
    %0 = stablehlo.custom_call @jaxpool(%arg0, %arg1) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "window_sum", order = "max", shapes = dense<[5, 2, 1, 6, 5, 3, 5, 2, 1, 6, 5, 1, 5, 2, 1, 3, 3, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xbf16>, tensor<2x6x5x1xi1>) -> tensor<2x3x3x3xbf16>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<bf16>
    %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<bf16>) -> tensor<2x3x3x3xbf16>
    %2 = stablehlo.custom_call @jaxpool(%1, %arg1) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "window_spread", order = "max", shapes = dense<[5, 2, 1, 3, 3, 3, 5, 2, 1, 6, 5, 1, 5, 2, 1, 6, 5, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x3x3x3xbf16>, tensor<2x6x5x1xi1>) -> tensor<2x6x5x3xbf16>
    return %0, %2 : tensor<2x3x3x3xbf16>, tensor<2x6x5x3xbf16>
  }
}
// program: average
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf32>) -> (tensor<2x3x3x3xf32> {jax.result_info = "result[0]"}, tensor<2x6x5x3xf32> {jax.result_info = "result[1][0]"}) {
    %0 = stablehlo.custom_call @jaxpool(%arg0) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "real", of_extremes = false, operation = "window_sum", order = "max", shapes = dense<[5, 2, 1, 6, 5, 3, 5, 2, 1, 3, 3, 3]> : tensor<12xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xf32>) -> tensor<2x3x3x3xf32>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x3x3x3xf32>
    %2 = stablehlo.custom_call @jaxpool(%1) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "real", of_extremes = false, operation = "window_spread", order = "max", shapes = dense<[5, 2, 1, 3, 3, 3, 5, 2, 1, 6, 5, 3]> : tensor<12xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x3x3x3xf32>) -> tensor<2x6x5x3xf32>
    return %0, %2 : tensor<2x3x3x3xf32>, tensor<2x6x5x3xf32>
  }
}
// program: average in ceil mode
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf32>) -> (tensor<2x4x3x3xf32> {jax.result_info = "result[0]"}, tensor<2x6x5x3xf32> {jax.result_info = "result[1][0]"}) {
    %0 = stablehlo.custom_call @jaxpool(%arg0) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 4, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "padded", of_extremes = false, operation = "window_sum", order = "max", shapes = dense<[5, 2, 1, 6, 5, 3, 5, 2, 1, 4, 3, 3]> : tensor<12xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xf32>) -> tensor<2x4x3x3xf32>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x4x3x3xf32>
    %2 = stablehlo.custom_call @jaxpool(%1) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 4, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "padded", of_extremes = false, operation = "window_spread", order = "max", shapes = dense<[5, 2, 1, 4, 3, 3, 5, 2, 1, 6, 5, 3]> : tensor<12xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x4x3x3xf32>) -> tensor<2x6x5x3xf32>
    return %0, %2 : tensor<2x4x3x3xf32>, tensor<2x6x5x3xf32>
  }
}
// program: masked average
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf32>, %arg1: tensor<2x6x5x1xi1>) -> (tensor<2x3x3x3xf32> {jax.result_info = "result[0]"}, tensor<2x6x5x3xf32> {jax.result_info = "result[1][0]"}) {
    %0 = stablehlo.custom_call @jaxpool(%arg0, %arg1) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "unmasked padded", of_extremes = false, operation = "window_sum", order = "max", shapes = dense<[5, 2, 1, 6, 5, 3, 5, 2, 1, 6, 5, 1, 5, 2, 1, 3, 3, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xf32>, tensor<2x6x5x1xi1>) -> tensor<2x3x3x3xf32>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x3x3x3xf32>
    %2 = stablehlo.custom_call @jaxpool(%1, %arg1) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "unmasked padded", of_extremes = false, operation = "window_spread", order = "max", shapes = dense<[5, 2, 1, 3, 3, 3, 5, 2, 1, 6, 5, 1, 5, 2, 1, 6, 5, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x3x3x3xf32>, tensor<2x6x5x1xi1>) -> tensor<2x6x5x3xf32>
    return %0, %2 : tensor<2x3x3x3xf32>, tensor<2x6x5x3xf32>
  }
}
// program: masked average of cells
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf32>, %arg1: tensor<2x6x5x1xi1>) -> (tensor<2x3x3x3xf32> {jax.result_info = "result[0]"}, tensor<2x6x5x3xf32> {jax.result_info = "result[1][0]"}) {
    %0 = stablehlo.custom_call @jaxpool(%arg0, %arg1) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "unmasked real", of_extremes = false, operation = "window_sum", order = "max", shapes = dense<[5, 2, 1, 6, 5, 3, 5, 2, 1, 6, 5, 1, 5, 2, 1, 3, 3, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xf32>, tensor<2x6x5x1xi1>) -> tensor<2x3x3x3xf32>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x3x3x3xf32>
    %2 = stablehlo.custom_call @jaxpool(%1, %arg1) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "unmasked real", of_extremes = false, operation = "window_spread", order = "max", shapes = dense<[5, 2, 1, 3, 3, 3, 5, 2, 1, 6, 5, 1, 5, 2, 1, 6, 5, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x3x3x3xf32>, tensor<2x6x5x1xi1>) -> tensor<2x6x5x3xf32>
    return %0, %2 : tensor<2x3x3x3xf32>, tensor<2x6x5x3xf32>
  }
}
// program: average of bytes
module @jit_pool attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xi8>) -> (tensor<2x3x3x3xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.custom_call @jaxpool(%arg0) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "window_sum", order = "max", shapes = dense<[5, 2, 1, 6, 5, 3, 5, 2, 1, 3, 3, 3]> : tensor<12xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xi8>) -> tensor<2x3x3x3xi32>
    %1 = stablehlo.convert %0 : (tensor<2x3x3x3xi32>) -> tensor<2x3x3x3xf32>
    %c = stablehlo.constant dense<3> : tensor<i32>
    %2 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<1x1x1x1xi32>
    %c_0 = stablehlo.constant dense<3> : tensor<i32>
    %3 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<1x1x1x1xi32>
    %4 = stablehlo.multiply %2, %3 : tensor<1x1x1x1xi32>
    %c_1 = stablehlo.constant dense<1> : tensor<i32>
    %5 = stablehlo.broadcast_in_dim %c_1, dims = [] : (tensor<i32>) -> tensor<1x1x1x1xi32>
    %6 = stablehlo.maximum %4, %5 : tensor<1x1x1x1xi32>
    %7 = stablehlo.convert %6 : (tensor<1x1x1x1xi32>) -> tensor<1x1x1x1xf32>
    %8 = stablehlo.broadcast_in_dim %7, dims = [0, 1, 2, 3] : (tensor<1x1x1x1xf32>) -> tensor<2x3x3x3xf32>
    %9 = stablehlo.optimization_barrier %8 : tensor<2x3x3x3xf32>
    %10 = stablehlo.divide %1, %9 : tensor<2x3x3x3xf32>
    return %10 : tensor<2x3x3x3xf32>
  }
}
// program: quantized average
module @jit_pool attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xui8>) -> (tensor<2x3x3x3xui8> {jax.result_info = "result"}) {
    %c = stablehlo.constant dense<3> : tensor<ui8>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %c_1 = stablehlo.constant dense<255> : tensor<i32>
    %0 = call @clip(%c, %c_0, %c_1) : (tensor<ui8>, tensor<i32>, tensor<i32>) -> tensor<ui8>
    %1 = stablehlo.convert %0 : (tensor<ui8>) -> tensor<i32>
    %2 = stablehlo.broadcast_in_dim %1, dims = [] : (tensor<i32>) -> tensor<1x1x1x1xi32>
    %c_2 = stablehlo.constant dense<3> : tensor<ui8>
    %3 = call @clip(%c_2, %c_0, %c_1) : (tensor<ui8>, tensor<i32>, tensor<i32>) -> tensor<ui8>
    %4 = stablehlo.convert %3 : (tensor<ui8>) -> tensor<i32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [] : (tensor<i32>) -> tensor<1x1x1x1xi32>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %6 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<1x1x1x1xf32>
    %cst_3 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %7 = stablehlo.broadcast_in_dim %cst_3, dims = [] : (tensor<f32>) -> tensor<1x1x1x1xf32>
    %8 = stablehlo.reshape %2 : (tensor<1x1x1x1xi32>) -> tensor<1x1xi32>
    %9 = stablehlo.custom_call @jaxpool(%arg0, %8) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "padded", of_extremes = false, operation = "quantized_mean", order = "max", shapes = dense<[5, 2, 1, 6, 5, 3, 2, 1, 1, 5, 2, 1, 3, 3, 3]> : tensor<15xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[1, 0]> : tensor<2xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xui8>, tensor<1x1xi32>) -> tensor<2x3x3x3xui8>
    return %9 : tensor<2x3x3x3xui8>
  }
  func.func private @clip(%arg0: tensor<ui8>, %arg1: tensor<i32>, %arg2: tensor<i32>) -> tensor<ui8> {
    %0 = stablehlo.convert %arg1 : (tensor<i32>) -> tensor<ui8>
    %1 = stablehlo.maximum %0, %arg0 : tensor<ui8>
    %2 = stablehlo.convert %arg2 : (tensor<i32>) -> tensor<ui8>
    %3 = stablehlo.minimum %2, %1 : tensor<ui8>
    return %3 : tensor<ui8>
  }
}
// program: bins
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf32>) -> (tensor<2x4x4x3xf32> {jax.result_info = "result[0]"}, tensor<2x6x5x3xf32> {jax.result_info = "result[1][0]"}) {
    %0 = stablehlo.custom_call @jaxpool(%arg0) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 1, 6, 4, 2, 1, 1, 0, 0, 1, 5, 4, 2, 1, 1, 0, 0]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "real", of_extremes = false, operation = "window_sum", order = "max", shapes = dense<[5, 2, 1, 6, 5, 3, 5, 2, 1, 4, 4, 3]> : tensor<12xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xf32>) -> tensor<2x4x4x3xf32>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x4x4x3xf32>
    %2 = stablehlo.custom_call @jaxpool(%1) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 1, 6, 4, 2, 1, 1, 0, 0, 1, 5, 4, 2, 1, 1, 0, 0]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "real", of_extremes = false, operation = "window_spread", order = "max", shapes = dense<[5, 2, 1, 4, 4, 3, 5, 2, 1, 6, 5, 3]> : tensor<12xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x4x4x3xf32>) -> tensor<2x6x5x3xf32>
    return %0, %2 : tensor<2x4x4x3xf32>, tensor<2x6x5x3xf32>
  }
}
// program: maximum
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf32>) -> (tensor<2x3x3x3xf32> {jax.result_info = "result[0]"}, tensor<2x6x5x3xf32> {jax.result_info = "result[1][0]"}) {
    %0:2 = stablehlo.custom_call @jaxpool(%arg0) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "window_argmax", order = "max", shapes = dense<[5, 2, 1, 6, 5, 3, 5, 2, 1, 3, 3, 3, 5, 2, 1, 3, 3, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xf32>) -> (tensor<2x3x3x3xf32>, tensor<2x3x3x3xui8>)
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x3x3x3xf32>
    %2 = stablehlo.custom_call @jaxpool(%1, %0#1) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = true, operation = "put", order = "max", shapes = dense<[5, 2, 1, 3, 3, 3, 5, 2, 1, 3, 3, 3, 5, 2, 1, 6, 5, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x3x3x3xf32>, tensor<2x3x3x3xui8>) -> tensor<2x6x5x3xf32>
    return %0#0, %2 : tensor<2x3x3x3xf32>, tensor<2x6x5x3xf32>
  }
}
// program: masked maximum
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf32>, %arg1: tensor<2x6x5x1xi1>) -> (tensor<2x3x3x3xf32> {jax.result_info = "result[0]"}, tensor<2x6x5x3xf32> {jax.result_info = "result[1][0]"}) {
    %0:2 = stablehlo.custom_call @jaxpool(%arg0, %arg1) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "window_argmax", order = "max", shapes = dense<[5, 2, 1, 6, 5, 3, 5, 2, 1, 6, 5, 1, 5, 2, 1, 3, 3, 3, 5, 2, 1, 3, 3, 3]> : tensor<24xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xf32>, tensor<2x6x5x1xi1>) -> (tensor<2x3x3x3xf32>, tensor<2x3x3x3xui8>)
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x3x3x3xf32>
    %2 = stablehlo.custom_call @jaxpool(%1, %0#1) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = true, operation = "put", order = "max", shapes = dense<[5, 2, 1, 3, 3, 3, 5, 2, 1, 3, 3, 3, 5, 2, 1, 6, 5, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x3x3x3xf32>, tensor<2x3x3x3xui8>) -> tensor<2x6x5x3xf32>
    return %0#0, %2 : tensor<2x3x3x3xf32>, tensor<2x6x5x3xf32>
  }
}
// program: masked minimum of bytes
module @jit_pool attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xi8>, %arg1: tensor<2x6x5x1xi1>) -> (tensor<2x3x3x3xi8> {jax.result_info = "result"}) {
    %0 = stablehlo.custom_call @jaxpool(%arg0, %arg1) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "window_max", order = "min", shapes = dense<[5, 2, 1, 6, 5, 3, 5, 2, 1, 6, 5, 1, 5, 2, 1, 3, 3, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xi8>, tensor<2x6x5x1xi1>) -> tensor<2x3x3x3xi8>
    return %0 : tensor<2x3x3x3xi8>
  }
}
// program: unpooling
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf32>, %arg1: tensor<2x6x5x3xi32>) -> (tensor<2x8x8x3xf32> {jax.result_info = "result[0]"}, tensor<2x6x5x3xf32> {jax.result_info = "result[1][0]"}) {
    %0 = stablehlo.custom_call @jaxpool(%arg0, %arg1) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 1, 1, 1, 1, 1, 0, 0, 0, 64, 30, 1, 1, 1, 0, 0]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "place", order = "max", shapes = dense<[5, 2, 1, 1, 30, 3, 5, 2, 1, 1, 30, 3, 5, 2, 1, 1, 64, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xf32>, tensor<2x6x5x3xi32>) -> tensor<2x8x8x3xf32>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x8x8x3xf32>
    %2 = stablehlo.custom_call @jaxpool(%1, %arg1) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 1, 1, 1, 1, 1, 0, 0, 0, 64, 30, 1, 1, 1, 0, 0]> : tensor<24xi64>, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "place_transpose", order = "max", shapes = dense<[5, 2, 1, 1, 64, 3, 5, 2, 1, 1, 30, 3, 5, 2, 1, 1, 30, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x8x8x3xf32>, tensor<2x6x5x3xi32>) -> tensor<2x6x5x3xf32>
    return %0, %2 : tensor<2x8x8x3xf32>, tensor<2x6x5x3xf32>
  }
}
// program: reflected average
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf32>) -> (tensor<2x3x3x3xf32> {jax.result_info = "result[0]"}, tensor<2x6x5x3xf32> {jax.result_info = "result[1][0]"}) {
    %0 = stablehlo.custom_call @jaxpool_filters(%arg0) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, correction = 0.000000e+00 : f64, divisor = 1 : i64, divisor_kind = "padded", of_extremes = false, operation = "window_sum", order = "max", padding_mode = "reflect", shapes = dense<[5, 2, 1, 6, 5, 3, 5, 2, 1, 3, 3, 3]> : tensor<12xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xf32>) -> tensor<2x3x3x3xf32>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x3x3x3xf32>
    %2 = stablehlo.custom_call @jaxpool_filters(%1) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, correction = 0.000000e+00 : f64, divisor = 1 : i64, divisor_kind = "padded", of_extremes = false, operation = "window_spread", order = "max", padding_mode = "reflect", shapes = dense<[5, 2, 1, 3, 3, 3, 5, 2, 1, 6, 5, 3]> : tensor<12xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x3x3x3xf32>) -> tensor<2x6x5x3xf32>
    return %0, %2 : tensor<2x3x3x3xf32>, tensor<2x6x5x3xf32>
  }
}
// program: circular maximum
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf16>) -> (tensor<2x3x3x3xf16> {jax.result_info = "result[0]"}, tensor<2x6x5x3xf16> {jax.result_info = "result[1][0]"}) {
    %0:2 = stablehlo.custom_call @jaxpool_filters(%arg0) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, correction = 0.000000e+00 : f64, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "window_argmax", order = "max", padding_mode = "circular", shapes = dense<[5, 2, 1, 6, 5, 3, 5, 2, 1, 3, 3, 3, 5, 2, 1, 3, 3, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xf16>) -> (tensor<2x3x3x3xf16>, tensor<2x3x3x3xui8>)
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f16>
    %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f16>) -> tensor<2x3x3x3xf16>
    %2 = stablehlo.convert %1 : (tensor<2x3x3x3xf16>) -> tensor<2x3x3x3xf32>
    %3 = stablehlo.custom_call @jaxpool_filters(%2, %0#1) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, correction = 0.000000e+00 : f64, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = true, operation = "put", order = "max", padding_mode = "circular", shapes = dense<[5, 2, 1, 3, 3, 3, 5, 2, 1, 3, 3, 3, 5, 2, 1, 6, 5, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x3x3x3xf32>, tensor<2x3x3x3xui8>) -> tensor<2x6x5x3xf32>
    %4 = stablehlo.convert %3 : (tensor<2x6x5x3xf32>) -> tensor<2x6x5x3xf16>
    return %0#0, %4 : tensor<2x3x3x3xf16>, tensor<2x6x5x3xf16>
  }
}
// program: maximum with zeros
module @jit_pool attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xi8>) -> (tensor<2x3x3x3xi8> {jax.result_info = "result"}) {
    %0 = stablehlo.custom_call @jaxpool_filters(%arg0) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, correction = 0.000000e+00 : f64, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "window_max", order = "max", padding_mode = "zeros", shapes = dense<[5, 2, 1, 6, 5, 3, 5, 2, 1, 3, 3, 3]> : tensor<12xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xi8>) -> tensor<2x3x3x3xi8>
    return %0 : tensor<2x3x3x3xi8>
  }
}
// program: median
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf32>) -> (tensor<2x3x3x3xf32> {jax.result_info = "result[0]"}, tensor<2x6x5x3xf32> {jax.result_info = "result[1][0]"}) {
    %0:2 = stablehlo.custom_call @jaxpool_filters(%arg0) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, correction = 0.000000e+00 : f64, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "window_median", order = "max", padding_mode = "replicate", shapes = dense<[5, 2, 1, 6, 5, 3, 5, 2, 1, 3, 3, 3, 5, 2, 1, 3, 3, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xf32>) -> (tensor<2x3x3x3xf32>, tensor<2x3x3x3xui8>)
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x3x3x3xf32>
    %2 = stablehlo.custom_call @jaxpool_filters(%1, %0#1) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, correction = 0.000000e+00 : f64, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "put", order = "max", padding_mode = "replicate", shapes = dense<[5, 2, 1, 3, 3, 3, 5, 2, 1, 3, 3, 3, 5, 2, 1, 6, 5, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x3x3x3xf32>, tensor<2x3x3x3xui8>) -> tensor<2x6x5x3xf32>
    return %0#0, %2 : tensor<2x3x3x3xf32>, tensor<2x6x5x3xf32>
  }
}
// program: masked median
module @jit_pool attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xui8>, %arg1: tensor<2x6x5x1xi1>) -> (tensor<2x3x3x3xui8> {jax.result_info = "result"}) {
    %0 = stablehlo.broadcast_in_dim %arg1, dims = [0, 1, 2, 3] : (tensor<2x6x5x1xi1>) -> tensor<2x6x5x3xi1>
    %1 = stablehlo.custom_call @jaxpool_filters(%arg0, %0) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, correction = 0.000000e+00 : f64, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "window_median", order = "max", padding_mode = "none", shapes = dense<[5, 2, 1, 6, 5, 3, 5, 2, 1, 6, 5, 3, 5, 2, 1, 3, 3, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xui8>, tensor<2x6x5x3xi1>) -> tensor<2x3x3x3xui8>
    return %1 : tensor<2x3x3x3xui8>
  }
}
// program: blur
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf32>) -> (tensor<2x3x3x3xf32> {jax.result_info = "result[0]"}, tensor<2x6x5x3xf32> {jax.result_info = "result[1][0]"}) {
    %cst = stablehlo.constant dense<[2.500000e-01, 5.000000e-01, 2.500000e-01, 2.500000e-01, 5.000000e-01, 2.500000e-01]> : tensor<6xf32>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [1] : (tensor<6xf32>) -> tensor<1x6xf32>
    %1 = stablehlo.slice %0 [0:1, 0:3] : (tensor<1x6xf32>) -> tensor<1x3xf32>
    %2 = stablehlo.slice %0 [0:1, 3:6] : (tensor<1x6xf32>) -> tensor<1x3xf32>
    %cst_0 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %3 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<1x1xf32>
    %4 = stablehlo.concatenate %3, %1, %2, dim = 1 : (tensor<1x1xf32>, tensor<1x3xf32>, tensor<1x3xf32>) -> tensor<1x7xf32>
    %5 = stablehlo.custom_call @jaxpool_filters(%arg0, %4) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, correction = 0.000000e+00 : f64, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "blur", order = "max", padding_mode = "reflect", shapes = dense<[5, 2, 1, 6, 5, 3, 2, 1, 7, 5, 2, 1, 3, 3, 3]> : tensor<15xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[1, 0]> : tensor<2xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xf32>, tensor<1x7xf32>) -> tensor<2x3x3x3xf32>
    %cst_1 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %6 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<2x3x3x3xf32>
    %7 = stablehlo.slice %0 [0:1, 0:3] : (tensor<1x6xf32>) -> tensor<1x3xf32>
    %8 = stablehlo.slice %0 [0:1, 3:6] : (tensor<1x6xf32>) -> tensor<1x3xf32>
    %cst_2 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %9 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<1x1xf32>
    %10 = stablehlo.concatenate %9, %7, %8, dim = 1 : (tensor<1x1xf32>, tensor<1x3xf32>, tensor<1x3xf32>) -> tensor<1x7xf32>
    %11 = stablehlo.custom_call @jaxpool_filters(%6, %10) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, correction = 0.000000e+00 : f64, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "blur_transpose", order = "max", padding_mode = "reflect", shapes = dense<[5, 2, 1, 3, 3, 3, 2, 1, 7, 5, 2, 1, 6, 5, 3]> : tensor<15xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[1, 0]> : tensor<2xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x3x3x3xf32>, tensor<1x7xf32>) -> tensor<2x6x5x3xf32>
    return %5, %11 : tensor<2x3x3x3xf32>, tensor<2x6x5x3xf32>
  }
}
// program: moments
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf32>) -> (tensor<2x3x3x3xf32> {jax.result_info = "result[0].mean"}, tensor<2x3x3x3xf32> {jax.result_info = "result[0].variance"}, tensor<2x6x5x3xf32> {jax.result_info = "result[1][0]"}) {
    %0:2 = stablehlo.custom_call @jaxpool_filters(%arg0) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, correction = 1.000000e+00 : f64, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "window_moments", order = "max", padding_mode = "reflect", shapes = dense<[5, 2, 1, 6, 5, 3, 5, 2, 1, 3, 3, 3, 5, 2, 1, 3, 3, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xf32>) -> (tensor<2x3x3x3xf32>, tensor<2x3x3x3xf32>)
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x3x3x3xf32>
    %cst_0 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %2 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<2x3x3x3xf32>
    %3 = stablehlo.custom_call @jaxpool_filters(%1, %2, %arg0) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, correction = 1.000000e+00 : f64, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "moment_gradient", order = "max", padding_mode = "reflect", shapes = dense<[5, 2, 1, 3, 3, 3, 5, 2, 1, 3, 3, 3, 5, 2, 1, 6, 5, 3, 5, 2, 1, 6, 5, 3]> : tensor<24xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x3x3x3xf32>, tensor<2x3x3x3xf32>, tensor<2x6x5x3xf32>) -> tensor<2x6x5x3xf32>
    return %0#0, %0#1, %3 : tensor<2x3x3x3xf32>, tensor<2x3x3x3xf32>, tensor<2x6x5x3xf32>
  }
}
// program: masked moments
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf32>, %arg1: tensor<2x6x5x1xi1>) -> (tensor<2x3x3x3xf32> {jax.result_info = "result[0].mean"}, tensor<2x3x3x3xf32> {jax.result_info = "result[0].variance"}, tensor<2x6x5x3xf32> {jax.result_info = "result[1][0]"}) {
    %0 = stablehlo.broadcast_in_dim %arg1, dims = [0, 1, 2, 3] : (tensor<2x6x5x1xi1>) -> tensor<2x6x5x3xi1>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %1 = call @_where(%0, %arg0, %cst) : (tensor<2x6x5x3xi1>, tensor<2x6x5x3xf32>, tensor<f32>) -> tensor<2x6x5x3xf32>
    %2:2 = stablehlo.custom_call @jaxpool_filters(%1, %0) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, correction = 0.000000e+00 : f64, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "window_moments", order = "max", padding_mode = "none", shapes = dense<[5, 2, 1, 6, 5, 3, 5, 2, 1, 6, 5, 3, 5, 2, 1, 3, 3, 3, 5, 2, 1, 3, 3, 3]> : tensor<24xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xf32>, tensor<2x6x5x3xi1>) -> (tensor<2x3x3x3xf32>, tensor<2x3x3x3xf32>)
    %cst_0 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %3 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<2x3x3x3xf32>
    %cst_1 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %4 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<2x3x3x3xf32>
    %5 = stablehlo.broadcast_in_dim %arg1, dims = [0, 1, 2, 3] : (tensor<2x6x5x1xi1>) -> tensor<2x6x5x3xi1>
    %cst_2 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %6 = call @_where(%5, %arg0, %cst_2) : (tensor<2x6x5x3xi1>, tensor<2x6x5x3xf32>, tensor<f32>) -> tensor<2x6x5x3xf32>
    %7 = stablehlo.custom_call @jaxpool_filters(%3, %4, %6, %5) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 3, 3, 2, 1, 1, 1, 0, 5, 3, 3, 2, 1, 1, 1]> : tensor<24xi64>, correction = 0.000000e+00 : f64, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "moment_gradient", order = "max", padding_mode = "none", shapes = dense<[5, 2, 1, 3, 3, 3, 5, 2, 1, 3, 3, 3, 5, 2, 1, 6, 5, 3, 5, 2, 1, 6, 5, 3, 5, 2, 1, 6, 5, 3]> : tensor<30xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x3x3x3xf32>, tensor<2x3x3x3xf32>, tensor<2x6x5x3xf32>, tensor<2x6x5x3xi1>) -> tensor<2x6x5x3xf32>
    %cst_3 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %8 = call @_where(%5, %7, %cst_3) : (tensor<2x6x5x3xi1>, tensor<2x6x5x3xf32>, tensor<f32>) -> tensor<2x6x5x3xf32>
    return %2#0, %2#1, %8 : tensor<2x3x3x3xf32>, tensor<2x3x3x3xf32>, tensor<2x6x5x3xf32>
  }
  func.func private @_where(%arg0: tensor<2x6x5x3xi1>, %arg1: tensor<2x6x5x3xf32>, %arg2: tensor<f32>) -> tensor<2x6x5x3xf32> {
    %0 = stablehlo.broadcast_in_dim %arg2, dims = [] : (tensor<f32>) -> tensor<2x6x5x3xf32>
    %1 = stablehlo.select %arg0, %arg1, %0 : tensor<2x6x5x3xi1>, tensor<2x6x5x3xf32>
    return %1 : tensor<2x6x5x3xf32>
  }
}
// program: global moments
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf32>) -> (tensor<2x3xf32> {jax.result_info = "result[0].mean"}, tensor<2x3xf32> {jax.result_info = "result[0].variance"}, tensor<2x6x5x3xf32> {jax.result_info = "result[1][0]"}) {
    %0:2 = stablehlo.custom_call @jaxpool_filters(%arg0) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 1, 6, 1, 1, 0, 0, 0, 5, 1, 5, 1, 1, 0, 0]> : tensor<24xi64>, correction = 0.000000e+00 : f64, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "window_moments", order = "max", padding_mode = "none", shapes = dense<[5, 2, 1, 6, 5, 3, 5, 2, 1, 1, 1, 3, 5, 2, 1, 1, 1, 3]> : tensor<18xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xf32>) -> (tensor<2x1x1x3xf32>, tensor<2x1x1x3xf32>)
    %1 = stablehlo.reshape %0#0 : (tensor<2x1x1x3xf32>) -> tensor<2x3xf32>
    %2 = stablehlo.reshape %0#1 : (tensor<2x1x1x3xf32>) -> tensor<2x3xf32>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %3 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x3xf32>
    %cst_0 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %4 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<2x3xf32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [0, 3] : (tensor<2x3xf32>) -> tensor<2x1x1x3xf32>
    %6 = stablehlo.broadcast_in_dim %3, dims = [0, 3] : (tensor<2x3xf32>) -> tensor<2x1x1x3xf32>
    %7 = stablehlo.custom_call @jaxpool_filters(%6, %5, %arg0) {backend_config = "", mhlo.backend_config = {axes = dense<[0, 1, 1, 1, 1, 1, 0, 0, 0, 6, 1, 6, 1, 1, 0, 0, 0, 5, 1, 5, 1, 1, 0, 0]> : tensor<24xi64>, correction = 0.000000e+00 : f64, divisor = 1 : i64, divisor_kind = "fixed", of_extremes = false, operation = "moment_gradient", order = "max", padding_mode = "none", shapes = dense<[5, 2, 1, 1, 1, 3, 5, 2, 1, 1, 1, 3, 5, 2, 1, 6, 5, 3, 5, 2, 1, 6, 5, 3]> : tensor<24xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x1x1x3xf32>, tensor<2x1x1x3xf32>, tensor<2x6x5x3xf32>) -> tensor<2x6x5x3xf32>
    return %1, %2, %7 : tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x6x5x3xf32>
  }
}
// program: aligned boxes
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf32>, %arg1: tensor<2x4xf32>) -> (tensor<2x2x2x3xf32> {jax.result_info = "result[0]"}, tensor<2x6x5x3xf32> {jax.result_info = "result[1][0]"}) {
    %c = stablehlo.constant dense<[0, 1]> : tensor<2xi32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<2xi32>
    %1 = stablehlo.compare  GE, %c, %0,  SIGNED : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi1>
    %c_1 = stablehlo.constant dense<2> : tensor<i32>
    %2 = stablehlo.broadcast_in_dim %c_1, dims = [] : (tensor<i32>) -> tensor<2xi32>
    %3 = stablehlo.compare  LT, %c, %2,  SIGNED : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi1>
    %4 = stablehlo.and %1, %3 : tensor<2xi1>
    %5 = stablehlo.broadcast_in_dim %4, dims = [0] : (tensor<2xi1>) -> tensor<2x1xi1>
    %c_2 = stablehlo.constant dense<0> : tensor<i32>
    %6 = call @_where(%5, %arg1, %c_2) : (tensor<2x1xi1>, tensor<2x4xf32>, tensor<i32>) -> tensor<2x4xf32>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %7 = call @_where_2(%5, %cst, %c_2) : (tensor<2x1xi1>, tensor<f32>, tensor<i32>) -> tensor<2x1xf32>
    %cst_3 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %8 = stablehlo.broadcast_in_dim %cst_3, dims = [] : (tensor<f32>) -> tensor<2x4xf32>
    %9 = stablehlo.multiply %6, %8 : tensor<2x4xf32>
    %cst_4 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %10 = stablehlo.broadcast_in_dim %cst_4, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %11 = stablehlo.multiply %7, %10 : tensor<2x1xf32>
    %12 = stablehlo.broadcast_in_dim %11, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x4xf32>
    %13 = stablehlo.add %9, %12 : tensor<2x4xf32>
    %cst_5 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %14 = stablehlo.reduce(%13 init: %cst_5) applies stablehlo.add across dimensions = [1] : (tensor<2x4xf32>, tensor<f32>) -> tensor<2xf32>
    %15 = stablehlo.broadcast_in_dim %14, dims = [0] : (tensor<2xf32>) -> tensor<2x1xf32>
    %cst_6 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %16 = stablehlo.broadcast_in_dim %cst_6, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %17 = stablehlo.compare  EQ, %15, %16,  FLOAT : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xi1>
    %18 = stablehlo.and %5, %17 : tensor<2x1xi1>
    %19 = call @_where(%18, %6, %c_2) : (tensor<2x1xi1>, tensor<2x4xf32>, tensor<i32>) -> tensor<2x4xf32>
    %20 = call @_where_8(%18, %7, %c_2) : (tensor<2x1xi1>, tensor<2x1xf32>, tensor<i32>) -> tensor<2x1xf32>
    %21 = stablehlo.broadcast_in_dim %20, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x4xf32>
    %22 = stablehlo.multiply %19, %21 : tensor<2x4xf32>
    %cst_7 = stablehlo.constant dense<-1.1529215E+18> : tensor<f32>
    %cst_8 = stablehlo.constant dense<1.1529215E+18> : tensor<f32>
    %23 = call @clip(%22, %cst_7, %cst_8) : (tensor<2x4xf32>, tensor<f32>, tensor<f32>) -> tensor<2x4xf32>
    %24 = stablehlo.slice %18 [0:2, 0:1] : (tensor<2x1xi1>) -> tensor<2x1xi1>
    %25 = stablehlo.reshape %24 : (tensor<2x1xi1>) -> tensor<2xi1>
    %c_9 = stablehlo.constant dense<-1> : tensor<i32>
    %26 = call @_where_11(%25, %c, %c_9) : (tensor<2xi1>, tensor<2xi32>, tensor<i32>) -> tensor<2xi32>
    %cst_10 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %27 = stablehlo.broadcast_in_dim %cst_10, dims = [] : (tensor<f32>) -> tensor<2x4xf32>
    %28 = stablehlo.subtract %23, %27 : tensor<2x4xf32>
    %29 = stablehlo.slice %28 [0:2, 0:1] : (tensor<2x4xf32>) -> tensor<2x1xf32>
    %30 = stablehlo.slice %28 [0:2, 1:2] : (tensor<2x4xf32>) -> tensor<2x1xf32>
    %31 = stablehlo.slice %28 [0:2, 2:3] : (tensor<2x4xf32>) -> tensor<2x1xf32>
    %32 = stablehlo.slice %28 [0:2, 3:4] : (tensor<2x4xf32>) -> tensor<2x1xf32>
    %33 = stablehlo.subtract %32, %30 : tensor<2x1xf32>
    %cst_11 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %34 = stablehlo.broadcast_in_dim %cst_11, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %35 = stablehlo.compare  LT, %33, %34,  FLOAT : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xi1>
    %c_12 = stablehlo.constant dense<1> : tensor<i32>
    %36 = call @_where_17(%35, %c_12, %33) : (tensor<2x1xi1>, tensor<i32>, tensor<2x1xf32>) -> tensor<2x1xf32>
    %cst_13 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %37 = stablehlo.broadcast_in_dim %cst_13, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %38 = stablehlo.optimization_barrier %37 : tensor<2x1xf32>
    %39 = stablehlo.divide %36, %38 : tensor<2x1xf32>
    %40 = stablehlo.iota dim = 1 : tensor<2x2xf32>
    %cst_14 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %41 = stablehlo.broadcast_in_dim %cst_14, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %42 = stablehlo.add %40, %41 : tensor<2x2xf32>
    %43 = stablehlo.broadcast_in_dim %39, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %44 = stablehlo.multiply %42, %43 : tensor<2x2xf32>
    %cst_15 = stablehlo.constant dense<-4.61168602E+18> : tensor<f32>
    %cst_16 = stablehlo.constant dense<4.61168602E+18> : tensor<f32>
    %45 = call @clip_20(%44, %cst_15, %cst_16) : (tensor<2x2xf32>, tensor<f32>, tensor<f32>) -> tensor<2x2xf32>
    %46 = stablehlo.broadcast_in_dim %30, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %47 = stablehlo.add %46, %45 : tensor<2x2xf32>
    %48 = stablehlo.ceil %39 : tensor<2x1xf32>
    %cst_17 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %49 = stablehlo.broadcast_in_dim %cst_17, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %50 = stablehlo.maximum %48, %49 : tensor<2x1xf32>
    %cst_18 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %51 = stablehlo.broadcast_in_dim %cst_18, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %52 = stablehlo.compare  GT, %50, %51,  FLOAT : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xi1>
    %cst_19 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %53 = stablehlo.broadcast_in_dim %cst_19, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %54 = stablehlo.maximum %50, %53 : tensor<2x1xf32>
    %55 = stablehlo.divide %39, %54 : tensor<2x1xf32>
    %56 = call @_where_8(%52, %55, %c_12) : (tensor<2x1xi1>, tensor<2x1xf32>, tensor<i32>) -> tensor<2x1xf32>
    %cst_20 = stablehlo.constant dense<0xC9800000> : tensor<f32>
    %57 = stablehlo.broadcast_in_dim %cst_20, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %58 = stablehlo.compare  LT, %47, %57,  FLOAT : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xi1>
    %59 = stablehlo.broadcast_in_dim %39, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %60 = stablehlo.add %47, %59 : tensor<2x2xf32>
    %cst_21 = stablehlo.constant dense<4.000000e+00> : tensor<f32>
    %61 = stablehlo.broadcast_in_dim %cst_21, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %62 = stablehlo.add %60, %61 : tensor<2x2xf32>
    %63 = stablehlo.ceil %62 : tensor<2x2xf32>
    %cst_22 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %64 = stablehlo.broadcast_in_dim %cst_22, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %65 = stablehlo.maximum %63, %64 : tensor<2x2xf32>
    %66 = call @_where_31(%58, %65, %50) : (tensor<2x2xi1>, tensor<2x2xf32>, tensor<2x1xf32>) -> tensor<2x2xf32>
    %c_23 = stablehlo.constant dense<-4> : tensor<i32>
    %67 = call @_where_34(%58, %c_23, %47) : (tensor<2x2xi1>, tensor<i32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %68 = call @_where_34(%58, %c_23, %47) : (tensor<2x2xi1>, tensor<i32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %cst_24 = stablehlo.constant dense<-1.000000e+00> : tensor<f32>
    %69 = stablehlo.broadcast_in_dim %cst_24, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %70 = stablehlo.subtract %69, %68 : tensor<2x2xf32>
    %71 = stablehlo.broadcast_in_dim %56, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %72 = stablehlo.divide %70, %71 : tensor<2x2xf32>
    %73 = stablehlo.floor %72 : tensor<2x2xf32>
    %cst_25 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %74 = stablehlo.broadcast_in_dim %cst_25, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %75 = stablehlo.subtract %73, %74 : tensor<2x2xf32>
    %76 = call @clip_39(%75, %c_2, %66) : (tensor<2x2xf32>, tensor<i32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %cst_26 = stablehlo.constant dense<6.000000e+00> : tensor<f32>
    %77 = stablehlo.broadcast_in_dim %cst_26, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %78 = stablehlo.subtract %77, %68 : tensor<2x2xf32>
    %79 = stablehlo.broadcast_in_dim %56, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %80 = stablehlo.divide %78, %79 : tensor<2x2xf32>
    %81 = stablehlo.ceil %80 : tensor<2x2xf32>
    %cst_27 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %82 = stablehlo.broadcast_in_dim %cst_27, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %83 = stablehlo.add %81, %82 : tensor<2x2xf32>
    %84 = call @clip_39(%83, %c_2, %66) : (tensor<2x2xf32>, tensor<i32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %cst_28 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %85 = stablehlo.broadcast_in_dim %cst_28, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %86 = stablehlo.maximum %50, %85 : tensor<2x1xf32>
    %87 = stablehlo.compare  GT, %84, %76,  FLOAT : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xi1>
    %88 = stablehlo.subtract %84, %76 : tensor<2x2xf32>
    %89 = call @_where_43(%87, %88, %c_2) : (tensor<2x2xi1>, tensor<2x2xf32>, tensor<i32>) -> tensor<2x2xf32>
    %90 = stablehlo.broadcast_in_dim %39, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %91 = stablehlo.broadcast_in_dim %86, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %92 = stablehlo.broadcast_in_dim %67, dims = [0, 1] : (tensor<2x2xf32>) -> tensor<2x2x1xf32>
    %93 = stablehlo.broadcast_in_dim %90, dims = [0, 1] : (tensor<2x2xf32>) -> tensor<2x2x1xf32>
    %94 = stablehlo.broadcast_in_dim %91, dims = [0, 1] : (tensor<2x2xf32>) -> tensor<2x2x1xf32>
    %95 = stablehlo.broadcast_in_dim %76, dims = [0, 1] : (tensor<2x2xf32>) -> tensor<2x2x1xf32>
    %96 = stablehlo.broadcast_in_dim %89, dims = [0, 1] : (tensor<2x2xf32>) -> tensor<2x2x1xf32>
    %97 = stablehlo.concatenate %92, %93, %94, %95, %96, dim = 2 : (tensor<2x2x1xf32>, tensor<2x2x1xf32>, tensor<2x2x1xf32>, tensor<2x2x1xf32>, tensor<2x2x1xf32>) -> tensor<2x2x5xf32>
    %98 = stablehlo.subtract %31, %29 : tensor<2x1xf32>
    %cst_29 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %99 = stablehlo.broadcast_in_dim %cst_29, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %100 = stablehlo.compare  LT, %98, %99,  FLOAT : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xi1>
    %101 = call @_where_17(%100, %c_12, %98) : (tensor<2x1xi1>, tensor<i32>, tensor<2x1xf32>) -> tensor<2x1xf32>
    %cst_30 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %102 = stablehlo.broadcast_in_dim %cst_30, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %103 = stablehlo.optimization_barrier %102 : tensor<2x1xf32>
    %104 = stablehlo.divide %101, %103 : tensor<2x1xf32>
    %105 = stablehlo.iota dim = 1 : tensor<2x2xf32>
    %cst_31 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %106 = stablehlo.broadcast_in_dim %cst_31, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %107 = stablehlo.add %105, %106 : tensor<2x2xf32>
    %108 = stablehlo.broadcast_in_dim %104, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %109 = stablehlo.multiply %107, %108 : tensor<2x2xf32>
    %110 = call @clip_20(%109, %cst_15, %cst_16) : (tensor<2x2xf32>, tensor<f32>, tensor<f32>) -> tensor<2x2xf32>
    %111 = stablehlo.broadcast_in_dim %29, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %112 = stablehlo.add %111, %110 : tensor<2x2xf32>
    %113 = stablehlo.ceil %104 : tensor<2x1xf32>
    %cst_32 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %114 = stablehlo.broadcast_in_dim %cst_32, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %115 = stablehlo.maximum %113, %114 : tensor<2x1xf32>
    %cst_33 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %116 = stablehlo.broadcast_in_dim %cst_33, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %117 = stablehlo.compare  GT, %115, %116,  FLOAT : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xi1>
    %cst_34 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %118 = stablehlo.broadcast_in_dim %cst_34, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %119 = stablehlo.maximum %115, %118 : tensor<2x1xf32>
    %120 = stablehlo.divide %104, %119 : tensor<2x1xf32>
    %121 = call @_where_8(%117, %120, %c_12) : (tensor<2x1xi1>, tensor<2x1xf32>, tensor<i32>) -> tensor<2x1xf32>
    %cst_35 = stablehlo.constant dense<0xC9800000> : tensor<f32>
    %122 = stablehlo.broadcast_in_dim %cst_35, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %123 = stablehlo.compare  LT, %112, %122,  FLOAT : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xi1>
    %124 = stablehlo.broadcast_in_dim %104, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %125 = stablehlo.add %112, %124 : tensor<2x2xf32>
    %cst_36 = stablehlo.constant dense<4.000000e+00> : tensor<f32>
    %126 = stablehlo.broadcast_in_dim %cst_36, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %127 = stablehlo.add %125, %126 : tensor<2x2xf32>
    %128 = stablehlo.ceil %127 : tensor<2x2xf32>
    %cst_37 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %129 = stablehlo.broadcast_in_dim %cst_37, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %130 = stablehlo.maximum %128, %129 : tensor<2x2xf32>
    %131 = call @_where_31(%123, %130, %115) : (tensor<2x2xi1>, tensor<2x2xf32>, tensor<2x1xf32>) -> tensor<2x2xf32>
    %132 = call @_where_34(%123, %c_23, %112) : (tensor<2x2xi1>, tensor<i32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %133 = call @_where_34(%123, %c_23, %112) : (tensor<2x2xi1>, tensor<i32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %cst_38 = stablehlo.constant dense<-1.000000e+00> : tensor<f32>
    %134 = stablehlo.broadcast_in_dim %cst_38, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %135 = stablehlo.subtract %134, %133 : tensor<2x2xf32>
    %136 = stablehlo.broadcast_in_dim %121, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %137 = stablehlo.divide %135, %136 : tensor<2x2xf32>
    %138 = stablehlo.floor %137 : tensor<2x2xf32>
    %cst_39 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %139 = stablehlo.broadcast_in_dim %cst_39, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %140 = stablehlo.subtract %138, %139 : tensor<2x2xf32>
    %141 = call @clip_39(%140, %c_2, %131) : (tensor<2x2xf32>, tensor<i32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %cst_40 = stablehlo.constant dense<5.000000e+00> : tensor<f32>
    %142 = stablehlo.broadcast_in_dim %cst_40, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %143 = stablehlo.subtract %142, %133 : tensor<2x2xf32>
    %144 = stablehlo.broadcast_in_dim %121, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %145 = stablehlo.divide %143, %144 : tensor<2x2xf32>
    %146 = stablehlo.ceil %145 : tensor<2x2xf32>
    %cst_41 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %147 = stablehlo.broadcast_in_dim %cst_41, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %148 = stablehlo.add %146, %147 : tensor<2x2xf32>
    %149 = call @clip_39(%148, %c_2, %131) : (tensor<2x2xf32>, tensor<i32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %cst_42 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %150 = stablehlo.broadcast_in_dim %cst_42, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %151 = stablehlo.maximum %115, %150 : tensor<2x1xf32>
    %152 = stablehlo.compare  GT, %149, %141,  FLOAT : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xi1>
    %153 = stablehlo.subtract %149, %141 : tensor<2x2xf32>
    %154 = call @_where_43(%152, %153, %c_2) : (tensor<2x2xi1>, tensor<2x2xf32>, tensor<i32>) -> tensor<2x2xf32>
    %155 = stablehlo.broadcast_in_dim %104, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %156 = stablehlo.broadcast_in_dim %151, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %157 = stablehlo.broadcast_in_dim %132, dims = [0, 1] : (tensor<2x2xf32>) -> tensor<2x2x1xf32>
    %158 = stablehlo.broadcast_in_dim %155, dims = [0, 1] : (tensor<2x2xf32>) -> tensor<2x2x1xf32>
    %159 = stablehlo.broadcast_in_dim %156, dims = [0, 1] : (tensor<2x2xf32>) -> tensor<2x2x1xf32>
    %160 = stablehlo.broadcast_in_dim %141, dims = [0, 1] : (tensor<2x2xf32>) -> tensor<2x2x1xf32>
    %161 = stablehlo.broadcast_in_dim %154, dims = [0, 1] : (tensor<2x2xf32>) -> tensor<2x2x1xf32>
    %162 = stablehlo.concatenate %157, %158, %159, %160, %161, dim = 2 : (tensor<2x2x1xf32>, tensor<2x2x1xf32>, tensor<2x2x1xf32>, tensor<2x2x1xf32>, tensor<2x2x1xf32>) -> tensor<2x2x5xf32>
    %163 = stablehlo.concatenate %97, %162, dim = 1 : (tensor<2x2x5xf32>, tensor<2x2x5xf32>) -> tensor<2x4x5xf32>
    %164 = stablehlo.custom_call @jaxpool_regions(%arg0, %163, %26) {backend_config = "", mhlo.backend_config = {channels_last = true, operation = "box_sum", shapes = dense<[5, 1, 2, 6, 5, 3, 4, 1, 2, 4, 5, 2, 1, 2, 5, 1, 2, 2, 2, 3]> : tensor<20xi64>, slopes = dense<-1> : tensor<2xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[2, 1, 0]> : tensor<3xindex>, dense<0> : tensor<1xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xf32>, tensor<2x4x5xf32>, tensor<2xi32>) -> tensor<2x2x2x3xf32>
    %165 = stablehlo.reshape %15 : (tensor<2x1xf32>) -> tensor<2x1x1xf32>
    %166 = stablehlo.broadcast_in_dim %165, dims = [0, 1, 2] : (tensor<2x1x1xf32>) -> tensor<2x1x1x1xf32>
    %167 = stablehlo.broadcast_in_dim %166, dims = [0, 1, 2, 3] : (tensor<2x1x1x1xf32>) -> tensor<2x2x2x3xf32>
    %168 = stablehlo.add %164, %167 : tensor<2x2x2x3xf32>
    %cst_43 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %169 = stablehlo.broadcast_in_dim %cst_43, dims = [] : (tensor<f32>) -> tensor<2x2x2x3xf32>
    %170 = stablehlo.custom_call @jaxpool_regions(%169, %163, %26) {backend_config = "", mhlo.backend_config = {channels_last = true, operation = "box_spread", shapes = dense<[5, 1, 2, 2, 2, 3, 4, 1, 2, 4, 5, 2, 1, 2, 5, 1, 2, 6, 5, 3]> : tensor<20xi64>, slopes = dense<-1> : tensor<2xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[2, 1, 0]> : tensor<3xindex>, dense<0> : tensor<1xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x2x2x3xf32>, tensor<2x4x5xf32>, tensor<2xi32>) -> tensor<2x6x5x3xf32>
    return %168, %170 : tensor<2x2x2x3xf32>, tensor<2x6x5x3xf32>
  }
  func.func private @_where(%arg0: tensor<2x1xi1>, %arg1: tensor<2x4xf32>, %arg2: tensor<i32>) -> tensor<2x4xf32> {
    %0 = stablehlo.convert %arg2 : (tensor<i32>) -> tensor<f32>
    %1 = stablehlo.broadcast_in_dim %arg0, dims = [0, 1] : (tensor<2x1xi1>) -> tensor<2x4xi1>
    %2 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<2x4xf32>
    %3 = stablehlo.select %1, %arg1, %2 : tensor<2x4xi1>, tensor<2x4xf32>
    return %3 : tensor<2x4xf32>
  }
  func.func private @_where_2(%arg0: tensor<2x1xi1>, %arg1: tensor<f32>, %arg2: tensor<i32>) -> tensor<2x1xf32> {
    %0 = stablehlo.convert %arg2 : (tensor<i32>) -> tensor<f32>
    %1 = stablehlo.broadcast_in_dim %arg1, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %2 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %3 = stablehlo.select %arg0, %1, %2 : tensor<2x1xi1>, tensor<2x1xf32>
    return %3 : tensor<2x1xf32>
  }
  func.func private @_where_8(%arg0: tensor<2x1xi1>, %arg1: tensor<2x1xf32>, %arg2: tensor<i32>) -> tensor<2x1xf32> {
    %0 = stablehlo.convert %arg2 : (tensor<i32>) -> tensor<f32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %2 = stablehlo.select %arg0, %arg1, %1 : tensor<2x1xi1>, tensor<2x1xf32>
    return %2 : tensor<2x1xf32>
  }
  func.func private @clip(%arg0: tensor<2x4xf32>, %arg1: tensor<f32>, %arg2: tensor<f32>) -> tensor<2x4xf32> {
    %0 = stablehlo.convert %arg1 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<2x4xf32>
    %2 = stablehlo.maximum %1, %arg0 : tensor<2x4xf32>
    %3 = stablehlo.convert %arg2 : tensor<f32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [] : (tensor<f32>) -> tensor<2x4xf32>
    %5 = stablehlo.minimum %4, %2 : tensor<2x4xf32>
    return %5 : tensor<2x4xf32>
  }
  func.func private @_where_11(%arg0: tensor<2xi1>, %arg1: tensor<2xi32>, %arg2: tensor<i32>) -> tensor<2xi32> {
    %0 = stablehlo.convert %arg2 : tensor<i32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<i32>) -> tensor<2xi32>
    %2 = stablehlo.select %arg0, %arg1, %1 : tensor<2xi1>, tensor<2xi32>
    return %2 : tensor<2xi32>
  }
  func.func private @_where_17(%arg0: tensor<2x1xi1>, %arg1: tensor<i32>, %arg2: tensor<2x1xf32>) -> tensor<2x1xf32> {
    %0 = stablehlo.convert %arg1 : (tensor<i32>) -> tensor<f32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %2 = stablehlo.select %arg0, %1, %arg2 : tensor<2x1xi1>, tensor<2x1xf32>
    return %2 : tensor<2x1xf32>
  }
  func.func private @clip_20(%arg0: tensor<2x2xf32>, %arg1: tensor<f32>, %arg2: tensor<f32>) -> tensor<2x2xf32> {
    %0 = stablehlo.convert %arg1 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %2 = stablehlo.maximum %1, %arg0 : tensor<2x2xf32>
    %3 = stablehlo.convert %arg2 : tensor<f32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %5 = stablehlo.minimum %4, %2 : tensor<2x2xf32>
    return %5 : tensor<2x2xf32>
  }
  func.func private @_where_31(%arg0: tensor<2x2xi1>, %arg1: tensor<2x2xf32>, %arg2: tensor<2x1xf32>) -> tensor<2x2xf32> {
    %0 = stablehlo.broadcast_in_dim %arg2, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %1 = stablehlo.select %arg0, %arg1, %0 : tensor<2x2xi1>, tensor<2x2xf32>
    return %1 : tensor<2x2xf32>
  }
  func.func private @_where_34(%arg0: tensor<2x2xi1>, %arg1: tensor<i32>, %arg2: tensor<2x2xf32>) -> tensor<2x2xf32> {
    %0 = stablehlo.convert %arg1 : (tensor<i32>) -> tensor<f32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %2 = stablehlo.select %arg0, %1, %arg2 : tensor<2x2xi1>, tensor<2x2xf32>
    return %2 : tensor<2x2xf32>
  }
  func.func private @clip_39(%arg0: tensor<2x2xf32>, %arg1: tensor<i32>, %arg2: tensor<2x2xf32>) -> tensor<2x2xf32> {
    %0 = stablehlo.convert %arg1 : (tensor<i32>) -> tensor<f32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %2 = stablehlo.maximum %1, %arg0 : tensor<2x2xf32>
    %3 = stablehlo.minimum %arg2, %2 : tensor<2x2xf32>
    return %3 : tensor<2x2xf32>
  }
  func.func private @_where_43(%arg0: tensor<2x2xi1>, %arg1: tensor<2x2xf32>, %arg2: tensor<i32>) -> tensor<2x2xf32> {
    %0 = stablehlo.convert %arg2 : (tensor<i32>) -> tensor<f32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %2 = stablehlo.select %arg0, %arg1, %1 : tensor<2x2xi1>, tensor<2x2xf32>
    return %2 : tensor<2x2xf32>
  }
}
// program: maximum of boxes
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf32>, %arg1: tensor<2x4xf32>) -> (tensor<2x2x2x3xf32> {jax.result_info = "result[0]"}, tensor<2x6x5x3xf32> {jax.result_info = "result[1][0]"}) {
    %c = stablehlo.constant dense<[0, 1]> : tensor<2xi32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<2xi32>
    %1 = stablehlo.compare  GE, %c, %0,  SIGNED : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi1>
    %c_1 = stablehlo.constant dense<2> : tensor<i32>
    %2 = stablehlo.broadcast_in_dim %c_1, dims = [] : (tensor<i32>) -> tensor<2xi32>
    %3 = stablehlo.compare  LT, %c, %2,  SIGNED : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi1>
    %4 = stablehlo.and %1, %3 : tensor<2xi1>
    %5 = stablehlo.broadcast_in_dim %4, dims = [0] : (tensor<2xi1>) -> tensor<2x1xi1>
    %c_2 = stablehlo.constant dense<0> : tensor<i32>
    %6 = call @_where(%5, %arg1, %c_2) : (tensor<2x1xi1>, tensor<2x4xf32>, tensor<i32>) -> tensor<2x4xf32>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %7 = call @_where_2(%5, %cst, %c_2) : (tensor<2x1xi1>, tensor<f32>, tensor<i32>) -> tensor<2x1xf32>
    %cst_3 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %8 = stablehlo.broadcast_in_dim %cst_3, dims = [] : (tensor<f32>) -> tensor<2x4xf32>
    %9 = stablehlo.multiply %6, %8 : tensor<2x4xf32>
    %cst_4 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %10 = stablehlo.broadcast_in_dim %cst_4, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %11 = stablehlo.multiply %7, %10 : tensor<2x1xf32>
    %12 = stablehlo.broadcast_in_dim %11, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x4xf32>
    %13 = stablehlo.add %9, %12 : tensor<2x4xf32>
    %cst_5 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %14 = stablehlo.reduce(%13 init: %cst_5) applies stablehlo.add across dimensions = [1] : (tensor<2x4xf32>, tensor<f32>) -> tensor<2xf32>
    %15 = stablehlo.broadcast_in_dim %14, dims = [0] : (tensor<2xf32>) -> tensor<2x1xf32>
    %cst_6 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %16 = stablehlo.broadcast_in_dim %cst_6, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %17 = stablehlo.compare  EQ, %15, %16,  FLOAT : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xi1>
    %18 = stablehlo.and %5, %17 : tensor<2x1xi1>
    %19 = call @_where(%18, %6, %c_2) : (tensor<2x1xi1>, tensor<2x4xf32>, tensor<i32>) -> tensor<2x4xf32>
    %20 = call @_where_8(%18, %7, %c_2) : (tensor<2x1xi1>, tensor<2x1xf32>, tensor<i32>) -> tensor<2x1xf32>
    %21 = stablehlo.broadcast_in_dim %20, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x4xf32>
    %22 = stablehlo.multiply %19, %21 : tensor<2x4xf32>
    %cst_7 = stablehlo.constant dense<-1.1529215E+18> : tensor<f32>
    %cst_8 = stablehlo.constant dense<1.1529215E+18> : tensor<f32>
    %23 = call @clip(%22, %cst_7, %cst_8) : (tensor<2x4xf32>, tensor<f32>, tensor<f32>) -> tensor<2x4xf32>
    %24 = stablehlo.slice %18 [0:2, 0:1] : (tensor<2x1xi1>) -> tensor<2x1xi1>
    %25 = stablehlo.reshape %24 : (tensor<2x1xi1>) -> tensor<2xi1>
    %c_9 = stablehlo.constant dense<-1> : tensor<i32>
    %26 = call @_where_11(%25, %c, %c_9) : (tensor<2xi1>, tensor<2xi32>, tensor<i32>) -> tensor<2xi32>
    %27 = stablehlo.round_nearest_afz %23 : tensor<2x4xf32>
    %28 = stablehlo.slice %27 [0:2, 0:1] : (tensor<2x4xf32>) -> tensor<2x1xf32>
    %29 = stablehlo.slice %27 [0:2, 1:2] : (tensor<2x4xf32>) -> tensor<2x1xf32>
    %30 = stablehlo.slice %27 [0:2, 2:3] : (tensor<2x4xf32>) -> tensor<2x1xf32>
    %31 = stablehlo.slice %27 [0:2, 3:4] : (tensor<2x4xf32>) -> tensor<2x1xf32>
    %32 = stablehlo.subtract %31, %29 : tensor<2x1xf32>
    %cst_10 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %33 = stablehlo.broadcast_in_dim %cst_10, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %34 = stablehlo.add %32, %33 : tensor<2x1xf32>
    %cst_11 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %35 = stablehlo.broadcast_in_dim %cst_11, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %36 = stablehlo.compare  LT, %34, %35,  FLOAT : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xi1>
    %c_12 = stablehlo.constant dense<1> : tensor<i32>
    %37 = call @_where_17(%36, %c_12, %34) : (tensor<2x1xi1>, tensor<i32>, tensor<2x1xf32>) -> tensor<2x1xf32>
    %cst_13 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %38 = stablehlo.broadcast_in_dim %cst_13, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %39 = stablehlo.optimization_barrier %38 : tensor<2x1xf32>
    %40 = stablehlo.divide %37, %39 : tensor<2x1xf32>
    %41 = stablehlo.iota dim = 1 : tensor<2x2xf32>
    %cst_14 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %42 = stablehlo.broadcast_in_dim %cst_14, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %43 = stablehlo.add %41, %42 : tensor<2x2xf32>
    %44 = stablehlo.broadcast_in_dim %40, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %45 = stablehlo.multiply %43, %44 : tensor<2x2xf32>
    %cst_15 = stablehlo.constant dense<-4.61168602E+18> : tensor<f32>
    %cst_16 = stablehlo.constant dense<4.61168602E+18> : tensor<f32>
    %46 = call @clip_20(%45, %cst_15, %cst_16) : (tensor<2x2xf32>, tensor<f32>, tensor<f32>) -> tensor<2x2xf32>
    %47 = stablehlo.floor %46 : tensor<2x2xf32>
    %48 = stablehlo.iota dim = 1 : tensor<2x2xf32>
    %cst_17 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %49 = stablehlo.broadcast_in_dim %cst_17, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %50 = stablehlo.add %48, %49 : tensor<2x2xf32>
    %51 = stablehlo.broadcast_in_dim %40, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %52 = stablehlo.multiply %50, %51 : tensor<2x2xf32>
    %53 = call @clip_20(%52, %cst_15, %cst_16) : (tensor<2x2xf32>, tensor<f32>, tensor<f32>) -> tensor<2x2xf32>
    %54 = stablehlo.ceil %53 : tensor<2x2xf32>
    %55 = stablehlo.broadcast_in_dim %29, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %56 = stablehlo.add %55, %47 : tensor<2x2xf32>
    %57 = stablehlo.broadcast_in_dim %29, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %58 = stablehlo.add %57, %54 : tensor<2x2xf32>
    %59 = stablehlo.broadcast_in_dim %56, dims = [0, 1] : (tensor<2x2xf32>) -> tensor<2x2x1xf32>
    %60 = stablehlo.broadcast_in_dim %58, dims = [0, 1] : (tensor<2x2xf32>) -> tensor<2x2x1xf32>
    %61 = stablehlo.concatenate %59, %60, dim = 2 : (tensor<2x2x1xf32>, tensor<2x2x1xf32>) -> tensor<2x2x2xf32>
    %62 = stablehlo.convert %61 : (tensor<2x2x2xf32>) -> tensor<2x2x2xi32>
    %c_18 = stablehlo.constant dense<6> : tensor<i32>
    %63 = call @clip_26(%62, %c_2, %c_18) : (tensor<2x2x2xi32>, tensor<i32>, tensor<i32>) -> tensor<2x2x2xi32>
    %64 = stablehlo.subtract %30, %28 : tensor<2x1xf32>
    %cst_19 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %65 = stablehlo.broadcast_in_dim %cst_19, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %66 = stablehlo.add %64, %65 : tensor<2x1xf32>
    %cst_20 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %67 = stablehlo.broadcast_in_dim %cst_20, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %68 = stablehlo.compare  LT, %66, %67,  FLOAT : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xi1>
    %69 = call @_where_17(%68, %c_12, %66) : (tensor<2x1xi1>, tensor<i32>, tensor<2x1xf32>) -> tensor<2x1xf32>
    %cst_21 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %70 = stablehlo.broadcast_in_dim %cst_21, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %71 = stablehlo.optimization_barrier %70 : tensor<2x1xf32>
    %72 = stablehlo.divide %69, %71 : tensor<2x1xf32>
    %73 = stablehlo.iota dim = 1 : tensor<2x2xf32>
    %cst_22 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %74 = stablehlo.broadcast_in_dim %cst_22, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %75 = stablehlo.add %73, %74 : tensor<2x2xf32>
    %76 = stablehlo.broadcast_in_dim %72, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %77 = stablehlo.multiply %75, %76 : tensor<2x2xf32>
    %78 = call @clip_20(%77, %cst_15, %cst_16) : (tensor<2x2xf32>, tensor<f32>, tensor<f32>) -> tensor<2x2xf32>
    %79 = stablehlo.floor %78 : tensor<2x2xf32>
    %80 = stablehlo.iota dim = 1 : tensor<2x2xf32>
    %cst_23 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %81 = stablehlo.broadcast_in_dim %cst_23, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %82 = stablehlo.add %80, %81 : tensor<2x2xf32>
    %83 = stablehlo.broadcast_in_dim %72, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %84 = stablehlo.multiply %82, %83 : tensor<2x2xf32>
    %85 = call @clip_20(%84, %cst_15, %cst_16) : (tensor<2x2xf32>, tensor<f32>, tensor<f32>) -> tensor<2x2xf32>
    %86 = stablehlo.ceil %85 : tensor<2x2xf32>
    %87 = stablehlo.broadcast_in_dim %28, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %88 = stablehlo.add %87, %79 : tensor<2x2xf32>
    %89 = stablehlo.broadcast_in_dim %28, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x2xf32>
    %90 = stablehlo.add %89, %86 : tensor<2x2xf32>
    %91 = stablehlo.broadcast_in_dim %88, dims = [0, 1] : (tensor<2x2xf32>) -> tensor<2x2x1xf32>
    %92 = stablehlo.broadcast_in_dim %90, dims = [0, 1] : (tensor<2x2xf32>) -> tensor<2x2x1xf32>
    %93 = stablehlo.concatenate %91, %92, dim = 2 : (tensor<2x2x1xf32>, tensor<2x2x1xf32>) -> tensor<2x2x2xf32>
    %94 = stablehlo.convert %93 : (tensor<2x2x2xf32>) -> tensor<2x2x2xi32>
    %c_24 = stablehlo.constant dense<5> : tensor<i32>
    %95 = call @clip_26(%94, %c_2, %c_24) : (tensor<2x2x2xi32>, tensor<i32>, tensor<i32>) -> tensor<2x2x2xi32>
    %96 = stablehlo.concatenate %63, %95, dim = 1 : (tensor<2x2x2xi32>, tensor<2x2x2xi32>) -> tensor<2x4x2xi32>
    %97:2 = stablehlo.custom_call @jaxpool_regions(%arg0, %96, %26) {backend_config = "", mhlo.backend_config = {channels_last = true, operation = "box_max", shapes = dense<[5, 1, 2, 6, 5, 3, 4, 1, 2, 4, 2, 2, 1, 2, 5, 1, 2, 2, 2, 3, 5, 1, 2, 2, 2, 3]> : tensor<26xi64>, slopes = dense<-1> : tensor<1xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[2, 1, 0]> : tensor<3xindex>, dense<0> : tensor<1xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x6x5x3xf32>, tensor<2x4x2xi32>, tensor<2xi32>) -> (tensor<2x2x2x3xf32>, tensor<2x2x2x3xi32>)
    %98 = stablehlo.reshape %15 : (tensor<2x1xf32>) -> tensor<2x1x1xf32>
    %99 = stablehlo.broadcast_in_dim %98, dims = [0, 1, 2] : (tensor<2x1x1xf32>) -> tensor<2x1x1x1xf32>
    %100 = stablehlo.broadcast_in_dim %99, dims = [0, 1, 2, 3] : (tensor<2x1x1x1xf32>) -> tensor<2x2x2x3xf32>
    %101 = stablehlo.add %97#0, %100 : tensor<2x2x2x3xf32>
    %cst_25 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %102 = stablehlo.broadcast_in_dim %cst_25, dims = [] : (tensor<f32>) -> tensor<2x2x2x3xf32>
    %103 = stablehlo.custom_call @jaxpool_regions(%102, %97#1) {backend_config = "", mhlo.backend_config = {channels_last = true, operation = "put", shapes = dense<[5, 1, 2, 2, 2, 3, 5, 1, 2, 2, 2, 3, 5, 1, 2, 6, 5, 3]> : tensor<18xi64>, slopes = dense<-1> : tensor<1xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x2x2x3xf32>, tensor<2x2x2x3xi32>) -> tensor<2x6x5x3xf32>
    return %101, %103 : tensor<2x2x2x3xf32>, tensor<2x6x5x3xf32>
  }
  func.func private @_where(%arg0: tensor<2x1xi1>, %arg1: tensor<2x4xf32>, %arg2: tensor<i32>) -> tensor<2x4xf32> {
    %0 = stablehlo.convert %arg2 : (tensor<i32>) -> tensor<f32>
    %1 = stablehlo.broadcast_in_dim %arg0, dims = [0, 1] : (tensor<2x1xi1>) -> tensor<2x4xi1>
    %2 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<2x4xf32>
    %3 = stablehlo.select %1, %arg1, %2 : tensor<2x4xi1>, tensor<2x4xf32>
    return %3 : tensor<2x4xf32>
  }
  func.func private @_where_2(%arg0: tensor<2x1xi1>, %arg1: tensor<f32>, %arg2: tensor<i32>) -> tensor<2x1xf32> {
    %0 = stablehlo.convert %arg2 : (tensor<i32>) -> tensor<f32>
    %1 = stablehlo.broadcast_in_dim %arg1, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %2 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %3 = stablehlo.select %arg0, %1, %2 : tensor<2x1xi1>, tensor<2x1xf32>
    return %3 : tensor<2x1xf32>
  }
  func.func private @_where_8(%arg0: tensor<2x1xi1>, %arg1: tensor<2x1xf32>, %arg2: tensor<i32>) -> tensor<2x1xf32> {
    %0 = stablehlo.convert %arg2 : (tensor<i32>) -> tensor<f32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %2 = stablehlo.select %arg0, %arg1, %1 : tensor<2x1xi1>, tensor<2x1xf32>
    return %2 : tensor<2x1xf32>
  }
  func.func private @clip(%arg0: tensor<2x4xf32>, %arg1: tensor<f32>, %arg2: tensor<f32>) -> tensor<2x4xf32> {
    %0 = stablehlo.convert %arg1 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<2x4xf32>
    %2 = stablehlo.maximum %1, %arg0 : tensor<2x4xf32>
    %3 = stablehlo.convert %arg2 : tensor<f32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [] : (tensor<f32>) -> tensor<2x4xf32>
    %5 = stablehlo.minimum %4, %2 : tensor<2x4xf32>
    return %5 : tensor<2x4xf32>
  }
  func.func private @_where_11(%arg0: tensor<2xi1>, %arg1: tensor<2xi32>, %arg2: tensor<i32>) -> tensor<2xi32> {
    %0 = stablehlo.convert %arg2 : tensor<i32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<i32>) -> tensor<2xi32>
    %2 = stablehlo.select %arg0, %arg1, %1 : tensor<2xi1>, tensor<2xi32>
    return %2 : tensor<2xi32>
  }
  func.func private @_where_17(%arg0: tensor<2x1xi1>, %arg1: tensor<i32>, %arg2: tensor<2x1xf32>) -> tensor<2x1xf32> {
    %0 = stablehlo.convert %arg1 : (tensor<i32>) -> tensor<f32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
    %2 = stablehlo.select %arg0, %1, %arg2 : tensor<2x1xi1>, tensor<2x1xf32>
    return %2 : tensor<2x1xf32>
  }
  func.func private @clip_20(%arg0: tensor<2x2xf32>, %arg1: tensor<f32>, %arg2: tensor<f32>) -> tensor<2x2xf32> {
    %0 = stablehlo.convert %arg1 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %2 = stablehlo.maximum %1, %arg0 : tensor<2x2xf32>
    %3 = stablehlo.convert %arg2 : tensor<f32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %5 = stablehlo.minimum %4, %2 : tensor<2x2xf32>
    return %5 : tensor<2x2xf32>
  }
  func.func private @clip_26(%arg0: tensor<2x2x2xi32>, %arg1: tensor<i32>, %arg2: tensor<i32>) -> tensor<2x2x2xi32> {
    %0 = stablehlo.convert %arg1 : tensor<i32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<i32>) -> tensor<2x2x2xi32>
    %2 = stablehlo.maximum %1, %arg0 : tensor<2x2x2xi32>
    %3 = stablehlo.broadcast_in_dim %arg2, dims = [] : (tensor<i32>) -> tensor<2x2x2xi32>
    %4 = stablehlo.minimum %3, %2 : tensor<2x2x2xi32>
    return %4 : tensor<2x2x2xi32>
  }
}
// program: sum of segments
module @jit_segment_sum_pool2d attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf32>, %arg1: tensor<2x6x5xi32>) -> (tensor<2x4x3xf32> {jax.result_info = "result"}) {
    %0 = stablehlo.reshape %arg0 : (tensor<2x6x5x3xf32>) -> tensor<2x30x3xf32>
    %1 = stablehlo.reshape %arg1 : (tensor<2x6x5xi32>) -> tensor<2x30xi32>
    %2 = stablehlo.custom_call @jaxpool_regions(%0, %1) {backend_config = "", mhlo.backend_config = {channels_last = true, operation = "segment_sum", shapes = dense<[3, 2, 30, 3, 2, 2, 30, 3, 2, 4, 3]> : tensor<11xi64>, slopes = dense<-1> : tensor<1xi64>}, operand_layouts = [dense<[2, 1, 0]> : tensor<3xindex>, dense<[1, 0]> : tensor<2xindex>], result_layouts = [dense<[2, 1, 0]> : tensor<3xindex>]} : (tensor<2x30x3xf32>, tensor<2x30xi32>) -> tensor<2x4x3xf32>
    %3 = stablehlo.broadcast_in_dim %2, dims = [0, 1, 3] : (tensor<2x4x3xf32>) -> tensor<2x4x1x3xf32>
    %4 = stablehlo.reshape %3 : (tensor<2x4x1x3xf32>) -> tensor<2x4x3xf32>
    return %4 : tensor<2x4x3xf32>
  }
}
// program: maximum of segments
module @jit_both attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x6x5x3xf32>, %arg1: tensor<2x6x5xi32>) -> (tensor<2x4x3xf32> {jax.result_info = "result[0]"}, tensor<2x6x5x3xf32> {jax.result_info = "result[1][0]"}) {
    %0 = stablehlo.reshape %arg0 : (tensor<2x6x5x3xf32>) -> tensor<2x30x3xf32>
    %1 = stablehlo.reshape %arg1 : (tensor<2x6x5xi32>) -> tensor<2x30xi32>
    %2:2 = stablehlo.custom_call @jaxpool_regions(%0, %1) {backend_config = "", mhlo.backend_config = {channels_last = true, operation = "segment_max", shapes = dense<[3, 2, 30, 3, 2, 2, 30, 3, 2, 4, 3, 3, 2, 4, 3]> : tensor<15xi64>, slopes = dense<-1> : tensor<1xi64>}, operand_layouts = [dense<[2, 1, 0]> : tensor<3xindex>, dense<[1, 0]> : tensor<2xindex>], result_layouts = [dense<[2, 1, 0]> : tensor<3xindex>, dense<[2, 1, 0]> : tensor<3xindex>]} : (tensor<2x30x3xf32>, tensor<2x30xi32>) -> (tensor<2x4x3xf32>, tensor<2x4x3xi32>)
    %3 = stablehlo.broadcast_in_dim %2#1, dims = [0, 2, 3] : (tensor<2x4x3xi32>) -> tensor<2x1x4x3xi32>
    %4 = stablehlo.broadcast_in_dim %2#0, dims = [0, 1, 3] : (tensor<2x4x3xf32>) -> tensor<2x4x1x3xf32>
    %5 = stablehlo.reshape %4 : (tensor<2x4x1x3xf32>) -> tensor<2x4x3xf32>
    %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %6 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x4x3xf32>
    %7 = stablehlo.broadcast_in_dim %6, dims = [0, 1, 3] : (tensor<2x4x3xf32>) -> tensor<2x4x1x3xf32>
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %8 = stablehlo.reduce(%7 init: %cst_0) applies stablehlo.add across dimensions = [2] : (tensor<2x4x1x3xf32>, tensor<f32>) -> tensor<2x4x3xf32>
    %9 = stablehlo.broadcast_in_dim %8, dims = [0, 2, 3] : (tensor<2x4x3xf32>) -> tensor<2x1x4x3xf32>
    %10 = stablehlo.custom_call @jaxpool_regions(%9, %3) {backend_config = "", mhlo.backend_config = {channels_last = true, operation = "put", shapes = dense<[4, 2, 1, 4, 3, 4, 2, 1, 4, 3, 4, 2, 1, 30, 3]> : tensor<15xi64>, slopes = dense<-1> : tensor<1xi64>}, operand_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>, dense<[3, 2, 1, 0]> : tensor<4xindex>], result_layouts = [dense<[3, 2, 1, 0]> : tensor<4xindex>]} : (tensor<2x1x4x3xf32>, tensor<2x1x4x3xi32>) -> tensor<2x1x30x3xf32>
    %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %11 = stablehlo.reduce(%10 init: %cst_1) applies stablehlo.add across dimensions = [1] : (tensor<2x1x30x3xf32>, tensor<f32>) -> tensor<2x30x3xf32>
    %12 = stablehlo.reshape %11 : (tensor<2x30x3xf32>) -> tensor<2x6x5x3xf32>
    return %5, %12 : tensor<2x4x3xf32>, tensor<2x6x5x3xf32>
  }
}
