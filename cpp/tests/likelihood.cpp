#include <random>
#include <stdexcept>

#include "check.hpp"
#include "likelihood/sites.hpp"

using namespace pyreg;
using namespace pyreg::likelihood;

namespace {

void known_sites() {
    const Sites sites({{{4, 0, 0, 0}, {4, 0, 0, 0}, {0, 2, 0, 0}}});  // AAC, whose reverse is GTT
    const std::vector<float> weights{1, 0.5, 1, 1, 1, 2, 1, 1, 1, 1};
    for (const simd::Path path : simd::available_paths()) {
        float sums[3], best[3];
        std::int32_t place[3];
        sites.sum({"AACNgtt", "", "ANC"}, weights.data(), path, sums, best, place);
        CHECK(sums[0] == 16 + 64 && best[0] == 64 && place[0] == 2 * 5 + 1);
        CHECK(sums[1] == 0 && place[1] == -1 && sums[2] == 0 && place[2] == -1);
    }
}

void every_path_gives_the_same_bits() {
    std::mt19937 random(0);
    std::vector<Motif> motifs;
    for (std::size_t i = 0; i < 150; ++i) {
        motifs.emplace_back(1 + i % kMaxColumns);
        for (auto& column : motifs.back()) {
            for (float& ratio : column) ratio = (1 + random() % 200) / 100.f;
        }
    }
    std::string sequence;
    while (sequence.size() < 300) sequence += random() % 100 ? "ACGT"[random() % 4] : '\xff';
    const std::vector<float> weights(sequence.size(), 0.3f);
    const Sites sites(motifs);
    std::vector<float> expected(motifs.size()), sums(expected), best(expected);
    std::vector<std::int32_t> place(motifs.size());
    sites.sum({sequence}, weights.data(), simd::Path::portable, expected.data(), nullptr, nullptr);
    for (const simd::Path path : simd::available_paths()) {
        sites.sum({sequence}, weights.data(), path, sums.data(), best.data(), place.data());
        CHECK(sums == expected);
    }
}

}  // namespace

int main() {
    known_sites();
    every_path_gives_the_same_bits();
    CHECK_THROWS(std::invalid_argument, Sites({Motif(kMaxColumns + 1)}));
    CHECK_THROWS(std::invalid_argument, Sites({Motif()}));
}
