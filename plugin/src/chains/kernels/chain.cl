// Runs up to kMostLinks small layers in one launch, on Hopper, in the order of chain_state.cl.

#define LINK_WORDS (sizeof(LinkRecord) / 4)
#define VALUE_WORDS (sizeof(LinkValues) / 4)
#define NO_LINK 255

typedef struct {
  Link link;
  int piece;
} Turn;

INLINE int lanes_where(bool condition) {
  uint lanes;
  asm volatile("{.reg .pred p; setp.ne.s32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1;}"
               : "=r"(lanes) : "r"((int)condition));
  return popcount(lanes);
}

INLINE void work(local const Turn* turns, int warpgroup, local uchar* memory, Alarm alarm) {
#ifdef PRODUCT_LINK
  Ring ring = new_ring(memory);
#endif
  uint seen = 0;
  NO_UNROLL for (int turn = 0;; turn ^= 1) {
    SYNC_ON(BETWEEN_PIECES, CHAIN_ITEMS);
    local const Link* link = &turns[turn].link;
    const int piece = turns[turn].piece;
    switch (same_in_warp(link->given.kind)) {
#ifdef PRODUCT_LINK
      case PRODUCT_LINK: run_product(link, piece, warpgroup, memory, &ring, &seen); break;
#endif
#ifdef ATTENTION_LINK
      case ATTENTION_LINK: run_attention(link, piece, memory); break;
#endif
#ifdef NORMALIZE_LINK
      case NORMALIZE_LINK: run_normalize(link, piece, memory, &seen); break;
#endif
#ifdef DEPTHWISE_LINK
      case DEPTHWISE_LINK: run_window(link, piece, WEIGH, memory, &seen); break;
#endif
#ifdef BLOCK_LINK
      case BLOCK_LINK: run_block(link, piece, memory, &seen); break;
#endif
#ifdef MAX_POOL_LINK
      case MAX_POOL_LINK: run_window(link, piece, TAKE_MAXIMUM, memory, &seen); break;
#endif
#ifdef AVERAGE_POOL_LINK
      case AVERAGE_POOL_LINK: run_window(link, piece, TAKE_AVERAGE, memory, &seen); break;
#endif
#ifdef MEAN_LINK
      case MEAN_LINK: run_mean(link, piece, memory); break;
#endif
#ifdef MAP_LINK
      case MAP_LINK: run_map(link, piece, alarm); break;
#endif
#ifdef GATHER_LINK
      case GATHER_LINK: run_gather(link, piece); break;
#endif
#ifdef PAD_LINK
      case PAD_LINK: run_pad(link, piece, &seen); break;
#endif
      default: raise_if(seen, alarm); return;
    }
  }
}

kernel __attribute__((reqd_work_group_size(CHAIN_ITEMS, 1, 1))) void chain(
    ChainTable table, global ChainState* state, global uchar* buffer0, global uchar* buffer1,
    global uchar* buffer2, global uchar* buffer3, global uchar* buffer4, global uchar* buffer5
    ALARM_PARAMETER) {
  local uchar memory[CHAIN_MEMORY + BARRIER_BYTES] __attribute__((aligned(1024)));
  local Turn turns[2];
  KEEP_RESIDENT(1);
  const int warpgroup = same_in_warp(get_local_id(0) / 128);
  if (warpgroup < WORKERS / 128) {
    work(turns, warpgroup, memory, ALARM);
    return;
  }

  // The last warp finds the next piece while the workers are on the present one.
  const int lane = get_local_id(0) % 32;
  const uint end = table.ends[lane], pieces = table.ends[kMostLinks - 1];
  bool has_worked = false;
  NO_UNROLL for (int turn = 0;; turn ^= 1) {
    const uint number = from_lane(lane == 0 ? draw(state, pieces + get_num_groups(0) - 1) : 0, 0);
    const int index = lanes_where(number >= end);
    const uint previous_end = from_lane(end, (index + 31) % 32), first = index ? previous_end : 0;
    local Link* link = &turns[turn].link;
    if (number < pieces) {
      const int start = index * LINK_WORDS;
      if (lane < kLinkTensors) {
        const uint high = table.records[start + kLinkTensors + lane / 2] >> lane % 2 * 16 & 0xffff;
        const uint slot = high >> (kBufferShift - 32), above = high - (slot << (kBufferShift - 32));
        global uchar* base = slot == 0 ? buffer0 : slot == 1 ? buffer1 : slot == 2 ? buffer2
                           : slot == 3 ? buffer3 : slot == 4 ? buffer4 : buffer5;
        link->tensors[lane] = base + upsample(above, table.records[start + lane]);
      }
      const uint form = table.records[start + LINK_WORDS - 1] >> 16;
      if (lane < VALUE_WORDS) ((local uint*)&link->given)[lane] = table.forms[form * VALUE_WORDS + lane];
      turns[turn].piece = number - first;
    } else {
      link->given.kind = NO_LINK;
    }
    sync_warp();
    SYNC_ON(BETWEEN_PIECES, CHAIN_ITEMS);
    if (lane == 0 && has_worked) report_finished(state, pieces - 1);
    if (number >= pieces) return;

    if (lane == 0 && first > 0) await_finished(state, first);
    sync_warp();
    ARRIVE_AT(INPUTS_READY, CHAIN_ITEMS);
    if (lane == 0 && number == first) state->started[index] = nanoseconds();
    has_worked = true;
  }
}
