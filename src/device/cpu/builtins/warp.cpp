// Shuffles, votes, matches, reductions and barriers.
#include "primitives.hpp"

namespace {

Word lane() { return __nvvm_read_ptx_sreg_laneid(); }
Word present(Word members) { return cuvee_ballot(members, 1); }

/// The intrinsics that also return a predicate have it in the upper half.
Wide with_predicate(Word value, bool predicate) { return value | Wide{predicate} << 32; }

/// `control` has the mask of a segment's lanes in its second byte, and a bound in its first.
Word segment_start(Word control) { return lane() & (control >> 8 & 31); }
Word within_segment(Word offset, Word control) {
  return segment_start(control) | (offset & ~(control >> 8) & 31);
}
int bound(Word control) { return int(within_segment(control, control)); }

Wide shuffle_if(bool valid, Word members, Word value, Word source) {
  return with_predicate(cuvee_shuffle(members, value, valid ? source : lane()), valid);
}

Wide shuffle_wide(Word members, Wide value, Word source) {
  return cuvee_shuffle(members, Word(value), source) |
         Wide{cuvee_shuffle(members, Word(value >> 32), source)} << 32;
}

template <class Combine>
Word reduce(Word members, Word value, Word neutral, Combine combine) {
  const Word lanes = present(members);
  // Not under a test, since shuffles in both arms of a branch would rule out lockstep.
  Word total = value;
#pragma unroll
  for (Word distance = 16; distance > 0; distance /= 2)
    total = combine(total, cuvee_shuffle(members, total, lane() ^ distance));
  if (lanes == ~0U) return total;
  total = neutral;
  for (Word source = 0; source < 32; ++source) {
    const Word other = cuvee_shuffle(members, value, source);
    if (lanes >> source & 1) total = combine(total, other);
  }
  return total;
}

template <class T>
Word least(Word a, Word b) {
  return T(a) < T(b) ? a : b;
}
template <class T>
Word greatest(Word a, Word b) {
  return T(a) > T(b) ? a : b;
}

[[clang::loader_uninitialized]] __attribute__((address_space(3))) Word barrier_votes;

}  // namespace

extern "C" {

Wide nvvm_shfl_sync_idx(Word members, Word value, Word index, Word control) {
  // The usual case is told apart so that it is plain that all lanes read the same one.
  if (control == 31) return shuffle_if(true, members, value, index & 31);
  const Word source = within_segment(index, control);
  return shuffle_if(int(source) <= bound(control), members, value, source);
}

Wide nvvm_shfl_sync_up(Word members, Word value, Word distance, Word control) {
  const Word source = lane() - (distance & 31);
  return shuffle_if(int(source) >= bound(control), members, value, source);
}

Wide nvvm_shfl_sync_down(Word members, Word value, Word distance, Word control) {
  const Word source = lane() + (distance & 31);
  return shuffle_if(int(source) <= bound(control), members, value, source);
}

Wide nvvm_shfl_sync_bfly(Word members, Word value, Word flip, Word control) {
  const Word source = lane() ^ (flip & 31);
  return shuffle_if(int(source) <= bound(control), members, value, source);
}

Word nvvm_activemask() { return cuvee_active_mask(); }
void nvvm_bar_warp_sync(Word members) { cuvee_sync_warp(members); }
Word nvvm_vote_ballot_sync(Word members, bool vote) { return cuvee_ballot(members, vote); }
bool nvvm_vote_any_sync(Word members, bool vote) { return cuvee_ballot(members, vote) != 0; }
bool nvvm_vote_all_sync(Word members, bool vote) { return cuvee_ballot(members, !vote) == 0; }

bool nvvm_vote_uni_sync(Word members, bool vote) {
  const Word ayes = cuvee_ballot(members, vote);
  const Word all = present(members);
  return ayes == 0 || ayes == all;
}

Word nvvm_match_any_sync(Word members, Wide value) {
  Word matches = 0;
  for (Word source = 0; source < 32; ++source) {
    matches |= Word{shuffle_wide(members, value, source) == value} << source;
  }
  return matches & present(members);
}

Wide nvvm_match_all_sync(Word members, Wide value) {
  const Word lanes = present(members);
  const bool same =
      nvvm_vote_all_sync(members, shuffle_wide(members, value, __builtin_ctz(lanes)) == value);
  return with_predicate(same ? lanes : 0, same);
}

Word nvvm_redux_sync_add(Word value, Word members) {
  return reduce(members, value, 0, [](Word a, Word b) { return a + b; });
}
Word nvvm_redux_sync_and(Word value, Word members) {
  return reduce(members, value, ~0U, [](Word a, Word b) { return a & b; });
}
Word nvvm_redux_sync_or(Word value, Word members) {
  return reduce(members, value, 0, [](Word a, Word b) { return a | b; });
}
Word nvvm_redux_sync_xor(Word value, Word members) {
  return reduce(members, value, 0, [](Word a, Word b) { return a ^ b; });
}
Word nvvm_redux_sync_min(Word value, Word members) {
  return reduce(members, value, value, least<int>);
}
Word nvvm_redux_sync_umin(Word value, Word members) {
  return reduce(members, value, value, least<Word>);
}
Word nvvm_redux_sync_max(Word value, Word members) {
  return reduce(members, value, value, greatest<int>);
}
Word nvvm_redux_sync_umax(Word value, Word members) {
  return reduce(members, value, value, greatest<Word>);
}

Word nvvm_read_ptx_sreg_warpsize() { return 32; }
Word nvvm_read_ptx_sreg_lanemask_eq() { return 1U << lane(); }
Word nvvm_read_ptx_sreg_lanemask_lt() { return (1U << lane()) - 1; }
Word nvvm_read_ptx_sreg_lanemask_le() { return (2U << lane()) - 1; }
Word nvvm_read_ptx_sreg_lanemask_gt() { return ~1U << lane(); }
Word nvvm_read_ptx_sreg_lanemask_ge() { return ~0U << lane(); }

void nvvm_barrier_cta_sync_all(Word) { cuvee_barrier(); }
void nvvm_barrier_cta_sync_count(Word id, Word threads) { cuvee_counted_barrier(id, threads, 1); }
void nvvm_barrier_cta_arrive_count(Word id, Word threads) { cuvee_counted_barrier(id, threads, 0); }

Word nvvm_barrier_cta_red_popc_all(Word, bool vote) {
  cuvee_barrier();  // The previous count may still be being read.
  barrier_votes = 0;
  cuvee_barrier();
  __atomic_fetch_add(&barrier_votes, Word{vote}, __ATOMIC_RELAXED);
  cuvee_barrier();
  return barrier_votes;
}
bool nvvm_barrier_cta_red_or_all(Word id, bool vote) {
  return nvvm_barrier_cta_red_popc_all(id, vote) != 0;
}
bool nvvm_barrier_cta_red_and_all(Word id, bool vote) {
  return nvvm_barrier_cta_red_popc_all(id, !vote) == 0;
}
}
