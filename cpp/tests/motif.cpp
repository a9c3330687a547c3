// The scanner against a loop over every site, on every path.
#include <algorithm>
#include <cctype>
#include <random>
#include <stdexcept>
#include <tuple>

#include "motif/scanner.hpp"
#include "tests/check.hpp"

using namespace pyreg;
using motif::Hit;
using motif::Motif;

namespace {

std::mt19937 generator(0);

Motif random_motif(int length) {
    std::uniform_real_distribution<double> uniform(0, 1);
    Motif motif{std::vector<std::array<double, 4>>(length), 0};
    const double sharpness = 6 * uniform(generator);
    for (auto& column : motif.columns) {
        for (double& score : column) score = 1 - sharpness * uniform(generator);
        motif.threshold += *std::max_element(column.begin(), column.end());
    }
    motif.threshold -= sharpness * length * (0.25 * uniform(generator) - 0.01);
    return motif;
}

std::string random_bases(int length) {
    const std::string letters = "ACGTACGTACGTACGTACGTACGTACGTACGTACGTACGTacgtacgtacgtacgtN\xff";
    std::string bases;
    while (length-- > 0) bases += letters[generator() % letters.size()];
    return bases;
}

double site_score(const Motif& motif, const std::string& bases, std::size_t start, bool minus) {
    const std::size_t length = motif.columns.size();
    double score = 0;
    for (std::size_t i = 0; i < length; ++i) {
        const unsigned char base = bases[minus ? start + length - 1 - i : start + i];
        const std::size_t code = std::string_view(minus ? "TGCA" : "ACGT").find(std::toupper(base));
        if (code == std::string::npos) return -HUGE_VAL;
        score += motif.columns[i][code];
    }
    return score;
}

std::vector<Hit> every_hit(const std::vector<Motif>& motifs, const std::vector<std::string>& text,
                           std::size_t start_limit) {
    std::vector<Hit> hits;
    for (int row = 0; row < int(text.size()); ++row) {
        for (int start = 0; start < int(std::min(text[row].size(), start_limit)); ++start) {
            for (int m = 0; m < int(motifs.size()); ++m) {
                if (start + motifs[m].columns.size() > text[row].size()) continue;
                for (const bool minus : {false, true}) {
                    const double score = site_score(motifs[m], text[row], start, minus);
                    if (score >= motifs[m].threshold) hits.push_back({row, m, start, minus, score});
                }
            }
        }
    }
    return hits;
}

std::size_t check_against_loop(const std::vector<Motif>& motifs,
                               const std::vector<std::string>& text, std::size_t start_limit) {
    const std::vector<Hit> expected = every_hit(motifs, text, start_limit);
    std::vector<double> expected_sums(text.size() * motifs.size());
    for (const Hit& hit : expected) {
        expected_sums[hit.sequence * motifs.size() + hit.motif] += hit.score;
    }
    const motif::Scanner scanner(motifs);
    for (const simd::Path path : simd::available_paths()) {
        const std::vector<Hit> hits = scanner.hits(text, start_limit, path);
        CHECK(std::equal(hits.begin(), hits.end(), expected.begin(), expected.end(),
                         [](const Hit& a, const Hit& b) {
                             return std::tie(a.sequence, a.motif, a.start, a.minus, a.score) ==
                                    std::tie(b.sequence, b.motif, b.start, b.minus, b.score);
                         }));
        std::vector<double> sums(expected_sums.size());
        scanner.add_scores(text, start_limit, path, sums.data());
        for (std::size_t i = 0; i < sums.size(); ++i) CHECK_NEAR(sums[i], expected_sums[i], 1e-8);
    }
    return expected.size();
}

// Enough strict motifs to be seeded, with their best sites at both ends of the text.
void seeded_motifs_lose_no_site() {
    std::vector<Motif> motifs;
    std::vector<std::string> best;
    for (int i = 0; i < 200; ++i) {
        Motif& motif = motifs.emplace_back(random_motif(6 + i % 12));
        if (i >= 160) motif = motifs[0];  // more than the index copies at once
        std::string& site = best.emplace_back();
        motif.threshold = -0.05 * double(motif.columns.size());
        for (const auto& column : motif.columns) {
            const auto highest = std::max_element(column.begin(), column.end());
            site += "ACGT"[highest - column.begin()];
            motif.threshold += *highest;
        }
    }
    CHECK(motif::build_library(motifs).seeded.size() >= 5);
    std::string minus(best[0].rbegin(), best[0].rend()), repeats;
    for (char& base : minus) base = "TGCA"[std::string_view("ACGT").find(base)];
    for (int i = 0; i < 150; ++i) repeats += best[0];  // more than can wait
    CHECK(check_against_loop(motifs, best, 100) >= motifs.size());
    CHECK(check_against_loop(motifs, {minus + repeats, random_bases(300) + minus}, 2000) > 6000);
    for (int length = 0; length < motif::kBlock; length += 7) {
        check_against_loop({motifs.begin(), motifs.begin() + 160},
                           {minus + std::string(length, 'N') + best[0]}, 100);
    }
}

}  // namespace

int main() {
    seeded_motifs_lose_no_site();
    std::size_t hits = 0;
    for (const int longest : {4, 8, 12, 16, 20, 24, 28, 32, 45}) {
        std::vector<Motif> motifs;
        for (int i = 0; i < 31 + longest / 2; ++i) {
            motifs.push_back(random_motif(longest - generator() % 4));
        }
        hits += check_against_loop(motifs,
                                   {"", random_bases(3), random_bases(300), "NNNN",
                                    random_bases(longest), random_bases(70)},
                                   260);
    }
    CHECK(hits > 1000);

    // The longest motif, filtered at its far end, on sites at both ends of the text.
    Motif longest{std::vector<std::array<double, 4>>(motif::kMaxMotifLength), 3};
    for (int i = 1; i <= 3; ++i) longest.columns.end()[-i] = {1, -5, -5, -5};
    CHECK(check_against_loop({longest, random_motif(2)},
                             {std::string(1000, 'A'), std::string(1001, 'T')}, 2000) >= 3);
    check_against_loop({longest}, {}, 1);
    check_against_loop({}, {"ACGT"}, 1);

    longest.columns.emplace_back();
    CHECK_THROWS(std::invalid_argument, motif::Scanner({longest}));
    CHECK_THROWS(std::invalid_argument, motif::Scanner({Motif{{{0, NAN, 0, 0}}, 1}}));
    CHECK_THROWS(std::invalid_argument, motif::Scanner({Motif{{}, 1}}));
}
