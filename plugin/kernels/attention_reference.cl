// The reference for attention: one work-item a query, with a running softmax.
kernel void attention_reference(ATTENTION_PARAMETERS) {
  const int query = get_global_id(0);
  if (query >= queries) return;
  float sums[VALUE_SIZE] = {0};
  float highest = -FLT_MAX, total = 0;
  for (int key = 0; key < keys; ++key) {
    float score = 0;
    for (int i = 0; i < KEY_SIZE; ++i) {
      score += LOAD(q, HEAD_START(q) + query * q_strides.s2 + i) *
               LOAD(k, HEAD_START(k) + key * k_strides.s2 + i);
    }
    score *= scale;
    if (HAS_MASK) {
      score += LOAD(mask, HEAD_START(mask) + query * mask_strides.s2 + key * mask_strides.s3);
    }
    const float higher = fmax(highest, score);
    const float decay = exp(highest - higher), weight = exp(score - higher);
    highest = higher;
    total = total * decay + weight;
    for (int i = 0; i < VALUE_SIZE; ++i) {
      sums[i] = sums[i] * decay + weight * LOAD(v, HEAD_START(v) + key * v_strides.s2 + i);
    }
  }
  for (int i = 0; i < VALUE_SIZE; ++i) {
    STORE(out, HEAD_START(out) + query * out_strides.s2 + i, total == 0 ? 0 : sums[i] / total);
  }
}
