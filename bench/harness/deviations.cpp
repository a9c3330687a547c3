// 256 cells, each with 5% of 100,000 peaks open, and 500 motifs that each match 6% of the peaks.
#include <cstdio>
#include <random>

#include "deviations/sets.hpp"
#include "timing.hpp"

using namespace pyreg;
using namespace pyreg::deviations;

struct Pattern {
    std::vector<std::int64_t> starts{0};
    std::vector<std::int32_t> columns;

    Pattern(std::size_t rows, std::size_t width, unsigned percent) {
        std::mt19937 random(percent);
        while (starts.size() <= rows) {
            for (std::size_t column = 0; column < width; ++column) {
                if (random() % 100 < percent) columns.push_back(column);
            }
            starts.push_back(columns.size());
        }
    }

    template <class Value>
    Sparse<Value> with(const Value* values) const {
        return {starts.data(), columns.data(), values, starts.size() - 1, columns.size()};
    }
};

int main() {
    constexpr std::size_t cells = 256, peaks = 100'000, motifs = 500, bins = 500;
    const Pattern open(cells, peaks, 5), sites(peaks, motifs, 6);
    const std::vector<double> counts(open.columns.size(), 1), shares(peaks, 1.0 * bins / peaks);
    std::vector<std::int32_t> bin(peaks);
    for (std::size_t peak = 0; peak < peaks; ++peak) bin[peak] = peak % bins;
    std::vector<double> sums(cells * motifs), totals(cells * bins), squares(cells * bins);
    const double clock = harness::cycles_per_second();

    std::puts("| path | cycles per count |\n| --- | --- |");
    for (const simd::Path path : simd::available_paths()) {
        const Sets sets(sites.with<float>(nullptr), motifs, bin.data(), shares.data(), bins, path);
        const double seconds = harness::best_seconds([&] {
            sets.measure(open.with(counts.data()), sums.data(), totals.data(), squares.data());
        });
        std::printf("| %s | %.1f |\n", simd::name(path), seconds * clock / counts.size());
    }
}
