// One group of 6,144 cells and 1,200 peaks, 5% open, each paired with its next 60.
#include <cstdio>
#include <random>

#include "covariance/panel.hpp"
#include "timing.hpp"

using namespace pyreg;
using namespace pyreg::covariance;

int main() {
    constexpr std::size_t cells = 6144, peaks = 1200, reach = 60, width = 8;
    std::mt19937 random(0);
    std::vector<std::int32_t> starts{0};
    std::vector<Cell> open;
    for (std::size_t peak = 0; peak < peaks; ++peak) {
        for (std::size_t cell = 0; cell < cells; ++cell) {
            if (random() % 20 == 0) open.push_back(cell);
        }
        starts.push_back(open.size());
    }
    const std::vector<double> values(cells * width, 0.001);
    const std::vector<Block> blocks{
        {starts.data(), starts.data() + 1, open.data(), peaks, open.size(), cells}};
    const Basis basis{values.data(), cells, width};
    std::vector<std::int64_t> left, right;
    for (std::size_t n = 0; n < (peaks - reach) * reach; ++n) {
        left.push_back(n / reach);
        right.push_back(n / reach + n % reach + 1);
    }
    const double clock = harness::cycles_per_second();

    std::puts("| path | packing, cycles per count | cycles per pair | cells per cycle |");
    std::puts("| --- | --- | --- | --- |");
    for (const simd::Path path : simd::available_paths()) {
        const auto pack = [&] { return Panel(blocks, peaks, peaks, basis, path); };
        const double packing = harness::best_seconds(pack);
        const Panel panel = pack();
        std::vector<double> band((peaks - reach) * reach);
        const double seconds = harness::best_seconds([&] {
            panel.covariances(panel, {left.data(), right.data(), band.size()}, band.data());
        });
        const double cycles = seconds * clock / band.size();
        std::printf("| %s | %.1f | %.0f | %.1f |\n", simd::name(path),
                    packing * clock / open.size(), cycles, cells / cycles);
    }
}
