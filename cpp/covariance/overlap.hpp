// Counts the cells in which two peaks are both open. Few are open, so one peak's cells are listed,
// and each looks up a word that has a bit for each of 64 other peaks.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace pyreg::covariance {

constexpr std::size_t peaks_per_word = 64;
// As many as four bits can count. Lists are filled up with a cell whose words are zero.
constexpr std::size_t cells_per_step = 15;

// Placed so that the counters of `count_overlaps` come out in the order of the peaks.
constexpr std::uint64_t bit_of(std::size_t peak) {
    return std::uint64_t{1} << (peak % 8 * 8 + peak / 32 % 2 * 4 + peak / 8 % 4);
}

// For each of a word's peaks, in how many of the listed cells it is open.
inline void count_overlaps(const std::uint32_t* cell, const std::uint32_t* end,
                           const std::uint64_t* words, std::uint32_t* counts) {
    typedef std::uint64_t Four __attribute__((vector_size(32)));
    constexpr std::uint64_t nibble_ones = 0x1111111111111111, low_nibbles = 0x0f0f0f0f0f0f0f0f;
    constexpr std::ptrdiff_t most_in_a_byte = 255;
    std::fill_n(counts, peaks_per_word, 0);
    while (cell != end) {
        Four low = {}, high = {};
        const std::uint32_t* stop = cell + std::min(end - cell, most_in_a_byte);
        for (; cell != stop; cell += cells_per_step) {
            Four nibbles = {};
#pragma GCC unroll 5
            for (std::size_t n = 0; n < cells_per_step; ++n) {
                const std::uint64_t word = words[cell[n]];
                nibbles += (Four{word, word, word, word} >> Four{0, 1, 2, 3}) & nibble_ones;
            }
            low += nibbles & low_nibbles;
            high += (nibbles >> 4) & low_nibbles;
        }
        const Four both[] = {low, high};
        std::uint8_t bytes[peaks_per_word];
        std::memcpy(bytes, both, sizeof bytes);
        for (std::size_t peak = 0; peak < peaks_per_word; ++peak) counts[peak] += bytes[peak];
    }
}

}  // namespace pyreg::covariance
