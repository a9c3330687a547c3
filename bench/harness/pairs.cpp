// A block of 2,000 cells: 20,000 peaks, 4% open, and 3,000 genes that each reach 60 of them.
#include "pairs/pairs.hpp"

#include <cstdio>
#include <numeric>
#include <random>
#include <vector>

#include "timing.hpp"

using namespace pyreg;
using namespace pyreg::pairs;

int main() {
    constexpr std::size_t cells = 2000, peaks = 20000, genes = 3000, reach = 60;
    std::mt19937 random(0);
    std::vector<std::int32_t> starts{0}, open, standing(peaks);
    for (std::size_t peak = 0; peak < peaks; ++peak) {
        for (std::size_t cell = random() % 25; cell < cells; cell += 1 + random() % 49) {
            open.push_back(cell);
        }
        starts.push_back(open.size());
    }
    std::iota(standing.begin(), standing.end(), 0);
    std::vector<std::int64_t> first, last;
    for (std::size_t gene = 0; gene < genes; ++gene) {
        first.push_back(gene * 6);
        last.push_back(gene * 6 + reach);
    }
    const Pairs pairs{first.data(), last.data(), genes, standing.data(), 1, peaks};
    const std::vector<float> values(starts[genes], 0.5f);
    const Runs atac{starts.data(), open.data(), nullptr, peaks, open.size()};
    const Runs rna{starts.data(), open.data(), values.data(), genes, values.size()};
    std::vector<float> sums(genes * reach);
    const double clock = harness::cycles_per_second();

    // 16 genes at once read a cache line for each open cell of every peak that one of them reaches.
    const double bytes = genes / 16.0 * (15 * 6 + reach) * open.size() / peaks * 64;

    std::puts("| path | cycles per pair | bytes per cycle |\n| --- | --- | --- |");
    for (const simd::Path path : simd::available_paths()) {
        const double cycles = clock * harness::best_seconds(
            [&] { open_sums(pairs, atac, rna, cells, path, sums.data()); });
        std::printf("| %s | %.0f | %.1f |\n", simd::name(path), cycles / sums.size(), bytes / cycles);
    }
}
