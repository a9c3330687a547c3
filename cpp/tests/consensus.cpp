#include "consensus/consensus.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <stdexcept>

#include "tests/check.hpp"

namespace consensus = pyreg::consensus;
using Elements = std::vector<consensus::PackedElement>;

namespace {

constexpr std::int64_t kAxis = 400;

// The published update on every base of one edge's axis.
double per_base_score(const std::vector<Elements>& replicates, double mean_score,
                      const consensus::Parameters& p) {
    const double count = static_cast<double>(replicates.size());
    std::vector<double> coverage(kAxis);
    std::int64_t first = kAxis, last = 0;
    for (const Elements& own : replicates) {
        std::vector<bool> covered(kAxis);
        for (const auto [start, end] : own) {
            std::fill(covered.begin() + start, covered.begin() + end + 1, true);
            first = std::min(first, start - 1), last = std::max(last, end + 1);
        }
        for (std::int64_t q = 0; q < kAxis; ++q) coverage[q] += covered[q] / count;
    }
    std::vector<double> values(kAxis), next(kAxis);
    for (double score = mean_score - p.theta;;) {
        for (std::int64_t q = first; q <= last; ++q) {
            const double around = q == first || q == last ? 0 : values[q - 1] + values[q + 1];
            next[q] = coverage[q] + p.beta * score / (2 * count * p.alpha) + p.continuity * around;
        }
        const auto [low, high] = std::minmax_element(&next[first], &next[last] + 1);
        double total = 0;
        for (std::int64_t q = first; q <= last; ++q) total += values[q] = (next[q] - *low) / *high;
        const double previous = score;
        score = mean_score + p.beta * total / (2 * count) - p.theta;
        if (std::abs(score - previous) <= p.tolerance) return score;
    }
}

}  // namespace

int main() {
    std::mt19937 random(1);
    const double score = 900;
    const std::int32_t contig = 0, listed[] = {0, 1, 2, 3};
    for (int trial = 0; trial < 200; ++trial) {
        std::vector<Elements> replicates(1 + trial % 6);
        std::vector<std::vector<std::int64_t>> offsets(replicates.size());
        std::vector<consensus::Block> blocks;
        std::vector<std::int64_t> entries;
        for (std::size_t r = 0; r < replicates.size(); ++r) {
            const std::int64_t count = 1 + random() % 4;
            for (std::int64_t i = 0; i < count; ++i) {
                const std::int64_t start = 1 + random() % 300, length = random() % 90;
                replicates[r].push_back({start, start + length});
            }
            offsets[r] = {0, count};
            blocks.push_back({static_cast<std::int32_t>(r), 1, count, count, 1, &score,
                              offsets[r].data(), listed, replicates[r].data(), &contig});
            entries.push_back(static_cast<std::int64_t>(r) << 32);
        }
        const std::int64_t first[] = {0, static_cast<std::int64_t>(entries.size())};
        const consensus::Edges edge{1, first[1], first, entries.data()};
        const std::vector<double> shares(replicates.size(), 1.0 / replicates.size());
        consensus::Parameters parameters;
        if (trial % 2) parameters.beta = 5, parameters.continuity = 0.4;  // many sweeps

        for (const auto path : pyreg::simd::available_paths()) {
            const auto result = consensus::combine(blocks, shares, edge, parameters, path);
            CHECK(result.outcomes[0] == consensus::kKept);
            CHECK_NEAR(result.scores[0], per_base_score(replicates, score, parameters), 1e-8);
        }
        entries[0] = 1;
        CHECK_THROWS(std::invalid_argument, consensus::combine(blocks, shares, edge, {}, {}));
    }
}
