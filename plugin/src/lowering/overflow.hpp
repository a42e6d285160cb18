#pragma once

#include "stage/stage.hpp"

/// The host's side of kernels/overflow.cl.
namespace tonnage::plugin {

/// What a kernel writes to the alarm. The word is never cleared beforehand, so this is a value
/// that other data are unlikely to hold: a signalling NaN.
inline constexpr std::uint32_t kAlarmRaised = 0x7fa5c31e;

/// For a program that checks what it stores.
std::string CheckingDefines();

std::vector<std::size_t> CheckedSteps(const Stage& stage);

/// The stage again, in the same memory, step by step, and with f16 extended to hold what would
/// overflow. Before `end_step`, such a result is instead cut down to the magnitude `stand_in`.
Stage ForReplay(Stage stage, float stand_in, std::size_t end_step);

}  // namespace tonnage::plugin
