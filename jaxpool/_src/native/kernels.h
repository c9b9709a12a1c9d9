// Each operation, as a reduction between a source and a sink. Compiled once per instruction set.
#pragma once

#include "passes.h"
#include "put.h"

namespace jaxpool::JAXPOOL_ISA {

template <class Op, class T>
Operand<Op, T> operand_of(const Tile& tile) {
  const T* data = static_cast<const T*>(tile.plan.call.operands[0].data);
  return {data, data + tile.operand_elements, tile.source_layout};
}

template <class T>
Result<T> result_of(const Tile& tile) {
  return {static_cast<T*>(tile.plan.call.results[0].data), tile.target_layout};
}

template <class T>
Mean<T> mean_of(const Tile& tile, Result<T> result, Divisor divisor) {
  const Counts counts = tile.counts(divisor.kind, Workspace::kDivisorCounts);
  if (divisor.kind != Divisor::kFixed) return {result, counts, 1, 0};
  const float fixed = float(divisor.value);
  const bool is_power_of_two = divisor.value > 0 && (divisor.value & (divisor.value - 1)) == 0;
  return {result, counts, fixed, is_power_of_two ? 1 / fixed : 0};
}

// Serves both directions: the transpose of a window sum is a sum over the windows on each cell.
template <class T>
void sum(const Tile& tile) {
  using Op = Sum<float>;
  const Divisor divisor = tile.plan.divisor;
  if (!tile.plan.call.backward() || divisor.kind == Divisor::kFixed) {
    return pool<Op>(tile, operand_of<Op, T>(tile), mean_of(tile, result_of<T>(tile), divisor));
  }
  // Each cotangent has a divisor of its own, so they are divided before they are added.
  Pass copy;
  copy.source = copy.target = tile.passes[0].source;
  const auto divided = Scratch<Op>::hold(tile.workspace, Workspace::kDivided, copy.target);
  pool_directly<Op>(copy, operand_of<Op, T>(tile),
                    mean_of<float>(tile, {divided.data, divided.layout}, divisor), tile.workspace);
  pool<Op>(tile, divided, mean_of(tile, result_of<T>(tile), Divisor{}));
}

template <class T>
void max(const Tile& tile) {
  using Op = Max<std::conditional_t<std::is_integral_v<T>, T, float>>;
  pool<Op>(tile, operand_of<Op, T>(tile), result_of<T>(tile));
}

template <class T>
void argmax(const Tile& tile) {
  const Array& winners = tile.plan.call.results[1];
  pool<Argmax>(tile, operand_of<Argmax, T>(tile),
               ValuesAndWinners<T>{result_of<T>(tile), winners.data, winners.type});
}

template <class T>
void quantized_mean(const Tile& tile) {
  using Op = Sum<std::uint32_t>;
  const Divisor divisor = tile.plan.divisor;
  const double fixed = divisor.kind == Divisor::kFixed ? double(divisor.value) : 1;
  const double largest = std::max(std::abs(fixed), double(tile.plan.call.cells()));
  pool<Op>(tile, operand_of<Op, T>(tile),
           QuantizedMean<T>{result_of<T>(tile), tile.counts(Divisor::kReal, Workspace::kRealCounts),
                            tile.counts(divisor.kind, Workspace::kDivisorCounts),
                            tile.zero_points(), fixed, largest >= QuantizedMean<T>::kFloatLimit});
}

template <class T>
void put(const Plan& plan, Index tile, Workspace& workspace) {
  const Type winner_type = plan.call.operands[1].type;
  if (winner_type == Type::kUint8) return Put<T, std::uint8_t>(plan, tile, workspace).run();
  if (winner_type == Type::kUint16) return Put<T, std::uint16_t>(plan, tile, workspace).run();
  Put<T, std::int32_t>(plan, tile, workspace).run();
}

template <class T>
void run_as(const Plan& plan, Index index, Workspace& workspace) {
  const Operation operation = plan.call.operation;
  if constexpr (!std::is_integral_v<T>) {
    if (operation == Operation::kPut) return put<T>(plan, index, workspace);
  }
  const Tile tile(plan, index, workspace);
  if (operation == Operation::kMax) return max<T>(tile);
  if (operation == Operation::kArgmax) return argmax<T>(tile);
  if constexpr (std::is_integral_v<T>) {
    quantized_mean<T>(tile);
  } else {
    sum<T>(tile);
  }
}

void run_tile(const Plan& plan, Index tile, Workspace& workspace) {
  const Type type = plan.call.operands[0].type;
  if (type == Type::kFloat32) return run_as<float>(plan, tile, workspace);
  if (type == Type::kUint8) return run_as<std::uint8_t>(plan, tile, workspace);
#ifndef TUNING
  if (type == Type::kBfloat16) return run_as<Bfloat16>(plan, tile, workspace);
  if (type == Type::kFloat16) return run_as<Float16>(plan, tile, workspace);
  if (type == Type::kInt8) return run_as<std::int8_t>(plan, tile, workspace);
#endif
}

}  // namespace jaxpool::JAXPOOL_ISA
