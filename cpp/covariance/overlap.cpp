#include "covariance/overlap.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace pyreg::covariance {
namespace {

std::uint64_t overlap_portable(const Line* a, const Line* b, std::size_t lines) {
    std::uint64_t count = 0;
    for (std::size_t line = 0; line < lines; ++line) {
        for (int word = 0; word < 8; ++word) {
            count += __builtin_popcountll(a[line].words[word] & b[line].words[word]);
        }
    }
    return count;
}

template <Overlap overlap>
void tile_by_pairs(const Line* a, const Line* b, std::size_t lines, std::uint32_t* counts) {
    for (std::size_t i = 0; i < tile_side; ++i) {
        for (std::size_t j = 0; j < tile_side; ++j) {
            *counts++ = overlap(a + i * lines, b + j * lines, lines);
        }
    }
}

#if defined(__x86_64__)

__attribute__((target("avx2"))) __m256i shared_bits_per_byte(const std::uint64_t* a,
                                                             const std::uint64_t* b) {
    const __m256i bits_in_nibble = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    const __m256i nibble = _mm256_set1_epi8(0x0f);
    const __m256i both = _mm256_load_si256(reinterpret_cast<const __m256i*>(a)) &
                         _mm256_load_si256(reinterpret_cast<const __m256i*>(b));
    const __m256i low = _mm256_shuffle_epi8(bits_in_nibble, both & nibble);
    const __m256i high = _mm256_shuffle_epi8(bits_in_nibble, _mm256_srli_epi16(both, 4) & nibble);
    return _mm256_add_epi8(low, high);
}

__attribute__((target("avx2"))) std::uint64_t overlap_avx2(const Line* a, const Line* b,
                                                           std::size_t lines) {
    __m256i sums = _mm256_setzero_si256();
    for (std::size_t line = 0; line < lines; ++line) {
        const __m256i bytes =
            _mm256_add_epi8(shared_bits_per_byte(a[line].words, b[line].words),
                            shared_bits_per_byte(a[line].words + 4, b[line].words + 4));
        sums = _mm256_add_epi64(sums, _mm256_sad_epu8(bytes, _mm256_setzero_si256()));
    }
    return sums[0] + sums[1] + sums[2] + sums[3];
}

__attribute__((target("avx512f,avx512vpopcntdq"))) std::uint64_t overlap_avx512(
    const Line* a, const Line* b, std::size_t lines) {
    __m512i sums = _mm512_setzero_si512();
    for (std::size_t line = 0; line < lines; ++line) {
        sums += _mm512_popcnt_epi64(_mm512_load_si512(a + line) & _mm512_load_si512(b + line));
    }
    const __m256i half = __m256i{sums[0], sums[1], sums[2], sums[3]} +
                         __m256i{sums[4], sums[5], sums[6], sums[7]};
    return half[0] + half[1] + half[2] + half[3];
}

#endif

}  // namespace

Overlaps overlaps_for([[maybe_unused]] simd::Path path) {
#if defined(__x86_64__)
    if (path == simd::Path::avx512 && __builtin_cpu_supports("avx512vpopcntdq")) {
        return {overlap_avx512, tile_by_pairs<overlap_avx512>};
    }
    if (path != simd::Path::portable) return {overlap_avx2, tile_by_pairs<overlap_avx2>};
#endif
    return {overlap_portable, tile_by_pairs<overlap_portable>};
}

}  // namespace pyreg::covariance
