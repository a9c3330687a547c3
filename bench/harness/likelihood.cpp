// 704 motifs of 6 to 16 columns, over 512 sequences of 500 bases.
#include <cstdio>
#include <random>

#include "likelihood/sites.hpp"
#include "timing.hpp"

using namespace pyreg;
using namespace pyreg::likelihood;

int main() {
    constexpr std::size_t count = 704, rows = 512, length = 500;
    std::mt19937 random(0);
    std::vector<Motif> motifs;
    while (motifs.size() < count) motifs.emplace_back(6 + random() % 11, std::array{2.f, 1.f, .5f, .5f});
    std::vector<std::string> sequences(rows, std::string(length, 'A'));
    for (std::string& sequence : sequences) {
        for (char& base : sequence) base = "ACGT"[random() % 4];
    }
    const Sites sites(motifs);
    const std::vector<float> weights(rows * length, 1);
    std::vector<float> sums(rows * count);

    double bytes_per_base = 0;  // a float for each strand and each run of four columns
    for (const Motif& motif : motifs) bytes_per_base += 2 * sizeof(float) * ((motif.size() + 3) / 4);
    const double clock = harness::cycles_per_second();

    std::puts("| path | motif-bases per ns | table bytes per cycle |\n| --- | --- | --- |");
    for (const simd::Path path : simd::available_paths()) {
        const double seconds = harness::best_seconds(
            [&] { sites.sum(sequences, weights.data(), path, sums.data(), nullptr, nullptr); });
        std::printf("| %s | %.1f | %.1f |\n", simd::name(path), count * weights.size() / seconds / 1e9,
                    bytes_per_base * weights.size() / (seconds * clock));
    }
}
