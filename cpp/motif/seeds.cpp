#include "motif/seeds.hpp"

#include <numeric>

#include "motif/filter.hpp"

namespace pyreg::motif {
namespace {

struct Half {
    float loss;
    std::uint32_t word;
};

// The words of some columns that do not fail by themselves.
std::vector<Half> passing(const SeedWindow& window, int first, int last) {
    std::vector<Half> words{{0, 0}}, longer;
    for (int column = first; column < last; ++column, words.swap(longer)) {
        longer.clear();
        for (const auto& [loss, word] : words) {
            for (std::uint32_t base = 0; base < 4; ++base) {
                const float total = loss + window[column][base];
                if (total < kFailed) longer.push_back({total, word << 2 | base});
            }
        }
    }
    return words;
}

SeedWindow reverse_complement(SeedWindow window) {
    std::reverse(window.begin(), window.end());
    for (auto& column : window) std::reverse(column.begin(), column.end());
    return window;
}

}  // namespace

SeedIndex::SeedIndex(const std::vector<SeedWindow>& windows) : starts_(kSeeds + 1) {
    constexpr int kHalf = kSeedLength / 2;
    std::vector<std::uint32_t> words;
    std::vector<std::size_t> firsts;
    for (std::size_t at = 0; at < 2 * windows.size(); ++at) {
        const SeedWindow window = at % 2 ? reverse_complement(windows[at / 2]) : windows[at / 2];
        firsts.push_back(words.size());
        std::vector<Half> tails = passing(window, kHalf, kSeedLength);
        std::sort(tails.begin(), tails.end(), [](Half a, Half b) { return a.loss < b.loss; });
        for (const Half head : passing(window, 0, kHalf)) {
            for (const Half tail : tails) {
                if (head.loss + tail.loss >= kFailed) break;
                words.push_back(head.word << 2 * (kSeedLength - kHalf) | tail.word);
            }
        }
    }
    // A counting sort, which fills each word's run from its end.
    for (const std::uint32_t word : words) ++starts_[word];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    windows_.resize(words.size() + kAtOnce);
    for (std::size_t window = firsts.size(), at = words.size(); window-- > 0;) {
        while (at > firsts[window]) windows_[--starts_[words[--at]]] = std::uint16_t(window);
    }
}

}  // namespace pyreg::motif
