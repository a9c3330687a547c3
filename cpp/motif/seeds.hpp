// An index from each word of ten letters to the motifs that may match there. For a motif with ten
// selective columns, one look-up that all motifs share replaces its lane in the filter.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

namespace pyreg::motif {

constexpr int kSeedLength = 10;
constexpr std::uint32_t kSeeds = 1 << 2 * kSeedLength;
constexpr std::size_t kMostSeeded = 1 << 14;  // motifs

// The losses of some columns, of which a hit sums to less than kFailed.
using SeedWindow = std::array<std::array<float, 4>, kSeedLength>;

class SeedIndex {
public:
    static constexpr std::uint32_t kAhead = 32;

    SeedIndex() = default;
    explicit SeedIndex(const std::vector<SeedWindow>& windows);

    bool empty() const { return starts_.empty(); }

    // Calls visit(position, window, is_minus) in order of position, for the matches on both
    // strands. A word's first letter is its highest. `words` is readable for kAhead more than
    // `count`.
    template <class Visit>
    void for_each_match(const std::uint32_t* words, std::uint32_t count, Visit visit) const;

private:
    static constexpr std::uint32_t kAtOnce = 16;
    std::vector<std::uint32_t> starts_;   // of each word's windows
    std::vector<std::uint16_t> windows_;  // doubled, plus one for the minus strand
};

// Each step is a loop of its own with hardly a branch, so that many reads from memory overlap.
template <class Visit>
void SeedIndex::for_each_match(const std::uint32_t* words, std::uint32_t count, Visit visit) const {
    constexpr std::uint32_t kPositions = 256, kMatches = 1024;
    struct Run {
        std::uint32_t position, first, last;
    } runs[kPositions];
    std::uint16_t windows[kMatches + kAtOnce], offsets[kMatches + kAtOnce];
    for (std::uint32_t origin = 0; origin < count; origin += kPositions) {
        Run* end = runs;
        for (std::uint32_t p = 0; p < std::min(kPositions, count - origin); ++p) {
            const std::uint32_t first = starts_[words[origin + p]],
                                last = starts_[words[origin + p] + 1];
            __builtin_prefetch(&starts_[words[origin + p + kAhead]]);
            __builtin_prefetch(&windows_[first]);
            __builtin_prefetch(&windows_[first + kAtOnce - 1]);
            *end = {p, first, last};
            end += first != last;
        }
        for (Run* run = runs; run != end;) {
            std::uint32_t found = 0;
            while (run != end && found < kMatches) {
                const auto [position, first, last] = *run;
                std::memcpy(windows + found, &windows_[first], sizeof *windows * kAtOnce);
                std::fill_n(offsets + found, kAtOnce, position);
                if (last - first <= kAtOnce) {
                    found += last - first, ++run;
                } else {
                    found += kAtOnce, run->first += kAtOnce;
                }
            }
            for (std::uint32_t i = 0; i < found; ++i) {
                visit(origin + offsets[i], windows[i] / 2, windows[i] % 2);
            }
        }
    }
}

}  // namespace pyreg::motif
