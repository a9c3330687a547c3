// The filter that discards nearly every site before exact scoring.
//
// A panel holds 32 motifs, one per byte lane. For each run of four columns it has a table with a
// row per 4-letter word: the motifs' losses against their best score, rounded down and scaled so
// that a total of `kFailed` rules a hit out. One load and one add thus cover 4 columns of 32
// motifs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "simd/path.hpp"

namespace pyreg::motif {

constexpr int kLanes = 32;
constexpr int kWordLength = 4;
constexpr int kWords = 256;
constexpr int kMaxTables = 8;
constexpr int kBlock = 64;    // positions come in whole blocks
constexpr int kFailed = 128;  // the top bit of a byte; no entry is larger

struct alignas(64) Table {
    std::uint8_t loss[kWords * kLanes];
};

// Eight positions by eight lanes, with at least one site that may match.
constexpr int kSquare = 8, kSquaresAcross = kLanes / kSquare;
struct Candidate {
    std::uint64_t sites;   // a byte for each lane, with a bit for each position
    std::uint32_t square;  // counted across the lanes, then along the positions
};

constexpr std::size_t room_for_candidates(std::size_t positions) {
    return positions / kSquare * kSquaresAcross + kBlock;
}

// Appends those of the squares at `position` that have a site. `sites` has a byte for each lane.
inline Candidate* append_candidates(const void* sites, std::size_t position, Candidate* out) {
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    for (int i = 0; i < kSquaresAcross; ++i) {
        std::memcpy(&out->sites, static_cast<const char*>(sites) + i * kSquare, kSquare);
        out->square = static_cast<std::uint32_t>(position / kSquare * kSquaresAcross + i);
        out += out->sites != 0;
    }
    return out;
}

// `rows[p]` is the byte offset in a table of the word at position p, and is readable up to
// `positions + kWordLength * table_count`. Returns how many candidates it found, in order. Every
// path gives the same list.
using Filter = std::size_t(const Table* tables, int table_count, const std::uint16_t* rows,
                           std::size_t positions, Candidate* out);

Filter filter_portable;
Filter filter_avx2;
Filter filter_neon;

inline Filter* filter_for([[maybe_unused]] simd::Path path) {
#if defined(__x86_64__)
    if (path == simd::Path::avx2 || path == simd::Path::avx512) return filter_avx2;
#elif defined(__aarch64__)
    if (path == simd::Path::neon) return filter_neon;
#endif
    return filter_portable;
}

// Calls `run` with the table count as a compile-time constant, so that its inner loop unrolls.
template <int Count = 1, typename Run>
std::size_t with_table_count(int table_count, Run run) {
    if constexpr (Count < kMaxTables) {
        if (table_count > Count) return with_table_count<Count + 1>(table_count, run);
    }
    return run(std::integral_constant<int, Count>{});
}

}  // namespace pyreg::motif
