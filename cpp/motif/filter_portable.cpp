#include "motif/filter.hpp"

namespace pyreg::motif {
namespace {

using Bytes = std::uint8_t __attribute__((vector_size(16)));
using Words = std::uint64_t __attribute__((vector_size(16)));
constexpr std::uint64_t kTopBits = 0x8080808080808080;

// Without a saturating add a total may wrap, but only after its top bit has been seen.
template <int Count>
Bytes failures(const Table* tables, const std::uint16_t* rows, int first_lane) {
    Bytes total{}, failed{};
    for (int t = 0; t < Count; ++t) {
        Bytes loss;
        std::memcpy(&loss, tables[t].loss + rows[kWordLength * t] + first_lane, sizeof loss);
        total += loss;
        failed |= total;
    }
    return failed;
}

template <int Count>
std::size_t filter(const Table* tables, const std::uint16_t* rows, std::size_t positions,
                   Candidate* out) {
    Candidate* end = out;
    for (std::size_t first = 0; first < positions; first += kSquare) {
        Words sites[2] = {};
        for (std::size_t p = first; p < first + kSquare; ++p) {
            for (int half = 0; half < 2; ++half) {
                const auto failed = (Words)failures<Count>(tables, rows + p, 16 * half);
                sites[half] = sites[half] >> 1 | (~failed & kTopBits);
            }
        }
        end = append_candidates(sites, first, end);
    }
    return end - out;
}

}  // namespace

std::size_t filter_portable(const Table* tables, int table_count, const std::uint16_t* rows,
                            std::size_t positions, Candidate* out) {
    return with_table_count(
        table_count, [&](auto count) { return filter<count()>(tables, rows, positions, out); });
}

}  // namespace pyreg::motif
