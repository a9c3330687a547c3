#include "motif/filter.hpp"

#if defined(__x86_64__)
#include <immintrin.h>

#include <algorithm>

#define PYREG_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))

namespace pyreg::motif {
namespace {

constexpr int kTile = 8 * kBlock, kTileSquares = kTile / kSquare * kSquaresAcross;

// A bit for each of 32 squares that has a site.
PYREG_AVX2 inline std::uint32_t surviving(const std::uint64_t* squares) {
    const auto* vectors = reinterpret_cast<const __m256i*>(squares);
    __m256i halves[4];
    for (int i = 0; i < 4; ++i) {
        // A saturating pack keeps whatever is not zero from becoming zero.
        halves[i] = _mm256_packs_epi32(vectors[2 * i], vectors[2 * i + 1]);
    }
    const __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(halves[0], halves[1]),
                                             _mm256_packs_epi32(halves[2], halves[3]));
    // Each half of a register has packed its own pairs of squares.
    const __m256i crossed = _mm256_permute4x64_epi64(bytes, 0xD8);
    const __m256i in_order = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15));
    const __m256i ordered = _mm256_shuffle_epi8(crossed, in_order);
    return ~_mm256_movemask_epi8(_mm256_cmpeq_epi8(ordered, _mm256_setzero_si256()));
}

PYREG_AVX2 Candidate* collect(const std::uint64_t* squares, std::uint32_t first, int count,
                              Candidate* out) {
    for (int block = 0; block < count; block += 64) {
        std::uint64_t left = surviving(squares + block);
        if (block + 32 < count) left |= std::uint64_t{surviving(squares + block + 32)} << 32;
        Candidate* const end = out + _mm_popcnt_u64(left);
        // Several at a time whether or not there are that many, so the branch is rarely
        // mispredicted.
        do {
            for (int i = 0; i < 6; ++i, left = _blsr_u64(left)) {
                const std::uint32_t at = block + _tzcnt_u64(left) % 64;
                *out++ = {squares[at], first + at};
            }
        } while (left != 0);
        out = end;
    }
    return out;
}

// The word at a position is the first word of one window, the second of the window four before,
// and so on. Its row is therefore read once, and added to all the windows that are under way.
template <int Count>
PYREG_AVX2 inline __m256i advance(__m256i (&totals)[Count], const Table* tables, std::size_t row) {
    const auto* losses = reinterpret_cast<const __m256i*>(tables->loss + row);
    constexpr int kStride = sizeof(Table) / sizeof(__m256i);
    for (int t = Count - 1; t > 0; --t) {
        totals[t] = _mm256_adds_epu8(totals[t - 1], losses[t * kStride]);
    }
    totals[0] = losses[0];
    return totals[Count - 1];
}

template <int Count>
PYREG_AVX2 std::size_t filter(const Table* tables, const std::uint16_t* rows, std::size_t positions,
                              Candidate* out) {
    __m256i totals[kWordLength][Count] = {};
    for (int t = 1; t < Count; ++t) {
        for (auto& phase : totals) advance(phase, tables, *rows++);
    }
    Candidate* end = out;
    alignas(32) std::uint64_t squares[kTileSquares];
    for (std::size_t first = 0; first < positions; first += kTile) {
        const int count = static_cast<int>(std::min<std::size_t>(kTile, positions - first));
        for (int p = 0; p < count / kSquare; ++p) {
            __m256i failed = _mm256_setzero_si256();
#pragma GCC unroll 8
            for (int i = 0; i < kSquare; ++i) {
                const __m256i total = advance(totals[i % kWordLength], tables, *rows++);
                // The mean with 0 or 255 shifts a bit in from the top.
                failed = _mm256_avg_epu8(failed, _mm256_cmpgt_epi8(_mm256_setzero_si256(), total));
            }
            reinterpret_cast<__m256i*>(squares)[p] = ~failed;
        }
        end = collect(squares, static_cast<std::uint32_t>(first / kSquare * kSquaresAcross),
                      count / kSquare * kSquaresAcross, end);
    }
    return end - out;
}

}  // namespace

std::size_t filter_avx2(const Table* tables, int table_count, const std::uint16_t* rows,
                        std::size_t positions, Candidate* out) {
    return with_table_count(
        table_count, [&](auto count) { return filter<count()>(tables, rows, positions, out); });
}

}  // namespace pyreg::motif
#endif
