#include "motif/filter.hpp"

#if defined(__aarch64__)
#include <arm_neon.h>

namespace pyreg::motif {
namespace {

template <int Count>
std::size_t filter(const Table* tables, const std::uint16_t* rows, std::size_t positions,
                   Candidate* out) {
    Candidate* end = out;
    for (std::size_t first = 0; first < positions; first += kSquare) {
        uint8x16_t failed[2] = {};
        for (std::size_t p = first; p < first + kSquare; ++p) {
            for (int half = 0; half < 2; ++half) {
                uint8x16_t total = vld1q_u8(tables[0].loss + rows[p] + 16 * half);
                for (int t = 1; t < Count; ++t) {
                    const std::uint8_t* row = tables[t].loss + rows[p + kWordLength * t];
                    total = vqaddq_u8(total, vld1q_u8(row + 16 * half));
                }
                failed[half] = vsriq_n_u8(total, failed[half], 1);
            }
        }
        const uint8x16_t sites[2] = {vmvnq_u8(failed[0]), vmvnq_u8(failed[1])};
        end = append_candidates(sites, first, end);
    }
    return end - out;
}

}  // namespace

std::size_t filter_neon(const Table* tables, int table_count, const std::uint16_t* rows,
                        std::size_t positions, Candidate* out) {
    return with_table_count(
        table_count, [&](auto count) { return filter<count()>(tables, rows, positions, out); });
}

}  // namespace pyreg::motif
#endif
