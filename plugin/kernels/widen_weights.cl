// Turns packed levels into packed weights, level * scale + shift: see WeightPacking. `table` is
// [rows, runs, 2], with its rows in the order of the packed ones. A work-item takes WIDTH elements.
kernel void widen_weights(BUFFER(levels), BUFFER(table), BUFFER(out), int panel_n, int k_panels,
                          int k, int channels, int padded_channels, int runs, int items
                          ALARM_PARAMETER) {
  const uint item = get_global_id(0);
  if (item >= items) return;
  const uint line = item / (PANEL_K / WIDTH), panel = line / panel_n;
  const uint row = panel / k_panels * panel_n + line % panel_n;
  const uint place = item % (PANEL_K / WIDTH) * WIDTH;
  const uint first = panel % k_panels * PANEL_K + (place ^ line % 8 * SWIZZLED_CHUNK);

  // Vectors are aligned to runs and to padded channels, so all elements have one scale.
  const uint channel = first % padded_channels;
  const long pair = (long)row * runs + min(channel / (channels / runs), runs - 1u);
  const float scale = LOAD(table, 2 * pair), shift = LOAD(table, 2 * pair + 1);
  real_lanes weights;
  FOR_LANES {
    const bool is_padding = first >= k || channel + lane >= channels;
    weights.at[lane] = is_padding ? 0.0f : LOAD(levels, (long)item * WIDTH + lane) * scale + shift;
  }
  STORE_REAL(out, (long)item * WIDTH, WATCHED(weights.all, ALARM));
}
