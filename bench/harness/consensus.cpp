// The consensus kernel alone: six replicates, about four elements an edge, rows in random order.
#include "consensus/consensus.hpp"

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <random>

#include "timing.hpp"

namespace consensus = pyreg::consensus;
namespace harness = pyreg::harness;

struct Rows {
    std::vector<double> scores;
    std::vector<std::int64_t> offsets{0};
    std::vector<std::int32_t> listed;
    std::vector<consensus::PackedElement> elements;
};

void measure(std::int64_t edges) {
    constexpr std::int64_t kReplicates = 6;
    const std::int32_t contig = 0;
    std::mt19937 random(0);
    std::vector<Rows> replicates(kReplicates);
    std::vector<consensus::Block> blocks;
    std::vector<std::int64_t> entries(edges * kReplicates), first(edges + 1), order(edges);
    std::iota(order.begin(), order.end(), 0);
    for (std::int32_t r = 0; r < kReplicates; ++r) {
        Rows& rows = replicates[r];
        std::shuffle(order.begin(), order.end(), random);
        for (std::int64_t row = 0; row < edges; ++row) {
            entries[order[row] * kReplicates + r] = std::int64_t{r} << 32 | row;
            rows.scores.push_back(300.0 + random() % 1000);
            for (std::int64_t slot = 0; slot < 5; ++slot) {
                const std::int64_t start = 1000 + slot * 42000 + random() % 160;
                const std::int64_t length = 600 + random() % 160;
                if (random() % 100 < 85) rows.elements.push_back({start, start + length});
            }
            rows.offsets.push_back(static_cast<std::int64_t>(rows.elements.size()));
        }
        const std::int64_t count = rows.offsets.back();
        rows.listed.resize(count);
        std::iota(rows.listed.begin(), rows.listed.end(), 0);
        blocks.push_back({r, edges, count, count, 1, rows.scores.data(), rows.offsets.data(),
                          rows.listed.data(), rows.elements.data(), &contig});
    }
    for (std::int64_t edge = 0; edge <= edges; ++edge) first[edge] = edge * kReplicates;
    const std::vector<double> shares(kReplicates, 1.0 / kReplicates);

    for (const auto path : pyreg::simd::available_paths()) {
        const double seconds = harness::best_seconds([&] {
            for (std::int64_t done = 0; done < edges; done += 4096) {
                const consensus::Edges batch{4096, first.back(), &first[done], entries.data()};
                consensus::combine(blocks, shares, batch, {}, path);
            }
        });
        std::printf("%8lld edges  %-8s  %.2f us an edge  %.0f cycles\n",
                    static_cast<long long>(edges), pyreg::simd::name(path), seconds / edges * 1e6,
                    seconds / edges * harness::cycles_per_second());
    }
}

int main() {
    measure(1 << 13);  // in cache
    measure(1 << 19);
}
