#include "motif/panel.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <tuple>

namespace pyreg::motif {
namespace {

constexpr double kMaxScore = 1e4;
// Far above the rounding error of any sum of scores, so that the filter loses no hit to it.
constexpr double kMargin = 1e-5;
// One more table pays when it spares the exact scoring of this share of sites.
constexpr double kTableCost = 5e-4;
// The share of sites that a seed may pass at most, which bounds the index's size.
constexpr double kCommonestSeed = 5e-3;
// Fewer motifs are quicker to filter than to look up.
constexpr std::size_t kLeastSeeded = 4 * kLanes;

// A motif as the filter sees it.
struct Losses {
    int motif;
    std::vector<std::array<float, 4>> columns;  // scaled: a hit's losses sum to less than kFailed
    std::vector<float> selectivity;             // of each column
    int table_count;                            // 0 for a seed

    int length() const { return static_cast<int>(columns.size()); }
};

void validate(const Motif& motif) {
    bool valid = !motif.columns.empty() && motif.columns.size() <= kMaxMotifLength &&
                 std::isfinite(motif.threshold);
    for (const auto& column : motif.columns) {
        for (const double score : column) valid = valid && std::abs(score) <= kMaxScore;
    }
    if (!valid) throw std::invalid_argument("a motif is empty, too long or not finite");
}

double best_of(const std::array<double, 4>& column) {
    return *std::max_element(column.begin(), column.end());
}

Losses scaled_losses(const Motif& motif, int index, double slack) {
    Losses losses{index, {}, {}, 1};
    const double scale = (kFailed - 0.01) / slack;  // the 0.01 covers rounding in float
    for (const auto& column : motif.columns) {
        std::array<float, 4> loss;
        float survival = 0;
        for (int base = 0; base < 4; ++base) {
            loss[base] = std::min<double>((best_of(column) - column[base]) * scale, kFailed);
            survival += std::exp(-4 * loss[base] / kFailed) / 4;
        }
        losses.columns.push_back(loss);
        losses.selectivity.push_back(-std::log(survival));
    }
    return losses;
}

// The first column of the most selective window of that width.
int best_window(const Losses& losses, int width) {
    int best = 0;
    float gain = 0, best_gain = 0;
    for (int first = 1; first + width <= losses.length(); ++first) {
        gain += losses.selectivity[first + width - 1] - losses.selectivity[first - 1];
        if (gain > best_gain) std::tie(best, best_gain) = std::pair(first, gain);
    }
    return best;
}

// About what share of random sites the best window lets through.
float pass_rate(const Losses& losses, int width) {
    const int first = best_window(losses, width);
    const int last = std::min(first + width, losses.length());
    std::array<float, kFailed> share{1};
    for (int column = first; column < last; ++column) {
        std::array<float, kFailed> next{};
        for (const float loss : losses.columns[column]) {
            const int step = static_cast<int>(loss + 0.5f);
            for (int total = step; total < kFailed; ++total) next[total] += share[total - step] / 4;
        }
        share = next;
    }
    float rate = 0;
    for (const float part : share) rate += part;
    return rate;
}

// The number of tables and their cost.
std::pair<int, double> cheapest_filter(const Losses& losses) {
    const int most = std::min((losses.length() + kWordLength - 1) / kWordLength, kMaxTables);
    int best = most;
    double least = std::numeric_limits<double>::infinity();
    for (int count = std::min(2, most); count <= most && count * kTableCost < least; ++count) {
        const double cost = count * kTableCost + pass_rate(losses, kWordLength * count);
        if (cost < least) std::tie(best, least) = std::pair(count, cost);
    }
    return {best, least};
}

// A word's first letter is in its highest two bits.
void fill_lane(Table& table, int lane, const Losses& losses, int first_column) {
    std::array<float, 4> part[kWordLength] = {};
    for (int i = 0; i < kWordLength && first_column + i < losses.length(); ++i) {
        part[i] = losses.columns[first_column + i];
    }
    for (int word = 0; word < kWords; ++word) {
        const float loss = part[0][word >> 6] + part[1][word >> 4 & 3] + part[2][word >> 2 & 3] +
                           part[3][word & 3];
        table.loss[word * kLanes + lane] = std::min(static_cast<int>(loss), kFailed);
    }
}

Panel build_panel(const std::vector<Motif>& motifs, const Losses* members, int count) {
    Panel panel;
    int table_count = 0;
    for (int lane = 0; lane < count; ++lane) {
        table_count = std::max(table_count, members[lane].table_count);
        panel.width = std::max(panel.width, members[lane].length());
    }
    panel.tables.resize(table_count);
    if (table_count > 0) std::fill_n(panel.tables[0].loss, kWords * kLanes, kFailed);
    panel.scores.resize(count * panel.width * kLetters);

    for (int lane = 0; lane < count; ++lane) {
        const Losses& losses = members[lane];
        const Motif& motif = motifs[losses.motif];
        const int first =
            best_window(losses, table_count > 0 ? kWordLength * table_count : kSeedLength);
        panel.lanes[lane] = {losses.motif, losses.length(), first, motif.threshold};
        for (int t = 0; t < table_count; ++t) {
            fill_lane(panel.tables[t], lane, losses, first + kWordLength * t);
        }
        double* score = &panel.scores[lane * panel.width * kLetters];
        for (const auto& column : motif.columns) {
            score = std::copy(column.begin(), column.end(), score);
            *score++ = -std::numeric_limits<double>::infinity();
        }
    }
    return panel;
}

}  // namespace

Library build_library(const std::vector<Motif>& motifs) {
    std::vector<Losses> reachable;
    std::vector<std::size_t> seedable;
    for (std::size_t index = 0; index < motifs.size(); ++index) {
        const Motif& motif = motifs[index];
        validate(motif);
        double best = 0;
        for (const auto& column : motif.columns) best += best_of(column);
        if (best < motif.threshold) continue;
        reachable.push_back(
            scaled_losses(motif, static_cast<int>(index), best - motif.threshold + kMargin));
        const auto [table_count, cost] = cheapest_filter(reachable.back());
        reachable.back().table_count = table_count;
        if (seedable.size() < kMostSeeded &&
            pass_rate(reachable.back(), kSeedLength) < std::min(cost, kCommonestSeed)) {
            seedable.push_back(reachable.size() - 1);
        }
    }
    if (seedable.size() < kLeastSeeded) seedable.clear();
    for (const std::size_t index : seedable) reachable[index].table_count = 0;
    // The costliest first, so that the one panel with spare lanes is a cheap one.
    std::stable_sort(reachable.begin(), reachable.end(), [](const Losses& a, const Losses& b) {
        return std::pair(a.table_count, a.length()) > std::pair(b.table_count, b.length());
    });

    Library library;
    const auto pack = [&](std::size_t first, std::size_t last, std::vector<Panel>& panels) {
        for (; first < last; first += kLanes) {
            const auto count = std::min<std::size_t>(kLanes, last - first);
            panels.push_back(build_panel(motifs, &reachable[first], static_cast<int>(count)));
        }
    };
    const std::size_t filtered = reachable.size() - seedable.size();
    pack(0, filtered, library.filtered);
    pack(filtered, reachable.size(), library.seeded);
    std::vector<SeedWindow> windows(seedable.size());
    for (std::size_t i = 0; i < windows.size(); ++i) {
        const Losses& losses = reachable[filtered + i];
        std::copy_n(&losses.columns[best_window(losses, kSeedLength)],
                    std::min(kSeedLength, losses.length()), windows[i].begin());
    }
    if (!windows.empty()) library.seeds = SeedIndex(windows);
    return library;
}

}  // namespace pyreg::motif
