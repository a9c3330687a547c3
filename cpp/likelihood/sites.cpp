#include "likelihood/sites.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace pyreg::likelihood {
namespace {

using Row = Sites::Row;
constexpr std::size_t kLanes = Sites::kLanes;
constexpr std::size_t kOther = 4, kLetters = 5, kWord = 4, kWords = 625;
constexpr std::size_t kMargin = kMaxColumns / 2, kLongest = std::size_t{1} << 30;

// For each strand, read 5' to 3', the word that starts at each base, with margins of no letter.
struct Words {
    std::vector<std::uint16_t> plus, minus;
    std::size_t length;
};

struct Found {
    Row sums, best;
    alignas(64) std::int32_t place[kLanes];
};

std::vector<std::uint16_t> words_of(const std::vector<std::uint8_t>& letters) {
    std::vector<std::uint16_t> words(letters.size() - kWord + 1);
    for (std::size_t i = 0; i < words.size(); ++i) {
        words[i] = letters[i] + 5 * letters[i + 1] + 25 * letters[i + 2] + 125 * letters[i + 3];
    }
    return words;
}

Words encode(const std::string& sequence) {
    if (sequence.size() >= kLongest) throw std::invalid_argument("a sequence is too long");
    static const auto codes = [] {
        std::array<std::uint8_t, 256> table;
        table.fill(kOther);
        for (std::uint8_t code = 0; code < 8; ++code) table[std::size_t("ACGTacgt"[code])] = code % 4;
        return table;
    }();
    std::vector<std::uint8_t> plus(sequence.size() + 2 * kMargin, kOther), minus(plus);
    for (std::size_t i = 0; i < sequence.size(); ++i) {
        const std::uint8_t code = codes[static_cast<unsigned char>(sequence[i])];
        plus[kMargin + i] = code;
        minus[kMargin + sequence.size() - 1 - i] = code == kOther ? kOther : 3 - code;
    }
    return {words_of(plus), words_of(minus), sequence.size()};
}

template <std::size_t Width>
struct Vectors {
    typedef float Floats __attribute__((vector_size(4 * Width), may_alias));
    typedef std::int32_t Ints __attribute__((vector_size(4 * Width), may_alias));
};

// Lanes never meet, and each sees the same operations in the same order at any width.
template <std::size_t Width, bool Locate, std::size_t Tables>
[[gnu::always_inline]] inline void sweep(const Row* rows, const Words& words, const float* weights,
                                         Found& found) {
    using Floats = typename Vectors<Width>::Floats;
    using Ints = typename Vectors<Width>::Ints;
    constexpr std::size_t kParts = kLanes / Width, kFirst = kMargin - Tables * kWord / 2;
    Floats sums[kParts] = {}, best[kParts] = {};
    Ints place[kParts] = {};
    for (std::size_t base = 0; base < words.length; ++base) {
        const std::uint16_t* const plus = &words.plus[kFirst + base];
        const std::uint16_t* const minus = &words.minus[kFirst + words.length - 1 - base];
#pragma GCC unroll 4
        for (std::size_t part = 0; part < kParts; ++part) {
            Floats forward = reinterpret_cast<const Floats*>(rows + plus[0])[part];
            Floats reverse = reinterpret_cast<const Floats*>(rows + minus[0])[part];
#pragma GCC unroll 8
            for (std::size_t table = 1; table < Tables; ++table) {
                const Row* const own = rows + table * kWords;
                forward *= reinterpret_cast<const Floats*>(own + plus[table * kWord])[part];
                reverse *= reinterpret_cast<const Floats*>(own + minus[table * kWord])[part];
            }
            sums[part] += (forward + reverse) * weights[base];
            if constexpr (Locate) {
                const Floats here = (reverse > forward ? reverse : forward) * weights[base];
                const Ints next = Ints{} + static_cast<std::int32_t>(2 * base + 1);
                place[part] = here > best[part] ? (reverse > forward ? next + 1 : next) : place[part];
                best[part] = here > best[part] ? here : best[part];
            }
        }
    }
    for (std::size_t part = 0; part < kParts; ++part) {
        reinterpret_cast<Floats*>(&found.sums)[part] = sums[part];
        reinterpret_cast<Floats*>(&found.best)[part] = best[part];
        reinterpret_cast<Ints*>(found.place)[part] = place[part] - 1;
    }
}

template <std::size_t Width, std::size_t Tables = 1>
[[gnu::always_inline]] inline void sweep_panel(const std::vector<Row>& rows, const Words& words,
                                               const float* weights, bool locate, Found& found) {
    if (rows.size() == Tables * kWords) {
        if (locate) return sweep<Width, true, Tables>(rows.data(), words, weights, found);
        return sweep<Width, false, Tables>(rows.data(), words, weights, found);
    }
    if constexpr (Tables < kMaxColumns / kWord) {
        sweep_panel<Width, Tables + 1>(rows, words, weights, locate, found);
    }
}

// Four lanes are SSE2 or NEON, which every processor of its kind has.
void sweep_portable(const std::vector<Row>& rows, const Words& words, const float* weights,
                    bool locate, Found& found) {
    sweep_panel<4>(rows, words, weights, locate, found);
}

#if defined(__x86_64__)
[[gnu::target("avx2")]] void sweep_avx2(const std::vector<Row>& rows, const Words& words,
                                        const float* weights, bool locate, Found& found) {
    sweep_panel<8>(rows, words, weights, locate, found);
}

[[gnu::target("avx512f,avx512dq")]] void sweep_avx512(const std::vector<Row>& rows,
                                                      const Words& words, const float* weights,
                                                      bool locate, Found& found) {
    sweep_panel<16>(rows, words, weights, locate, found);
}
#endif

auto sweep_for([[maybe_unused]] simd::Path path) {
#if defined(__x86_64__)
    if (path == simd::Path::avx512) return sweep_avx512;
    if (path == simd::Path::avx2) return sweep_avx2;
#endif
    return sweep_portable;
}

// The motif stands in the middle of the tables, whose other columns take any letter.
void fill_lane(std::vector<Row>& rows, std::size_t lane, const Motif& motif) {
    const std::size_t first = rows.size() / kWords * kWord / 2 - motif.size() / 2;
    for (std::size_t row = 0; row < rows.size(); ++row) {
        float ratio = 1;
        for (std::size_t i = 0, word = row % kWords; i < kWord; ++i, word /= kLetters) {
            const std::size_t column = row / kWords * kWord + i, letter = word % kLetters;
            if (column < first || column >= first + motif.size()) continue;
            ratio *= letter == kOther ? 0 : motif[column - first][letter];
        }
        rows[row].lanes[lane] = ratio;
    }
}

}  // namespace

Sites::Sites(const std::vector<Motif>& motifs) : motif_count_(motifs.size()) {
    const auto tables = [&](std::size_t i) { return (motifs[i].size() + kWord - 1) / kWord; };
    std::vector<std::size_t> order(motifs.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](std::size_t a, std::size_t b) { return tables(a) < tables(b); });
    for (const std::size_t i : order) {
        if (motifs[i].empty() || motifs[i].size() > kMaxColumns) {
            throw std::invalid_argument("a motif must have 1 to 32 columns");
        }
        // A panel holds one number of tables, so that no motif's bits depend on the others.
        if (panels_.empty() || panels_.back().motifs.size() == kLanes ||
            panels_.back().rows.size() != tables(i) * kWords) {
            panels_.push_back({{}, std::vector<Row>(tables(i) * kWords)});
        }
        fill_lane(panels_.back().rows, panels_.back().motifs.size(), motifs[i]);
        panels_.back().motifs.push_back(i);
    }
}

void Sites::sum(const std::vector<std::string>& sequences, const float* weights, simd::Path path,
                float* sums, float* best, std::int32_t* place) const {
    std::vector<Words> encoded;
    for (const std::string& sequence : sequences) encoded.push_back(encode(sequence));
    const auto run = sweep_for(path);
    Found found;
    for (const Panel& panel : panels_) {  // outermost, so that its tables stay in the cache
        const float* own = weights;
        for (std::size_t row = 0; row < encoded.size(); own += encoded[row++].length) {
            run(panel.rows, encoded[row], own, best != nullptr, found);
            for (std::size_t lane = 0; lane < panel.motifs.size(); ++lane) {
                const std::size_t at = row * motif_count_ + panel.motifs[lane];
                sums[at] = found.sums.lanes[lane];
                if (best == nullptr) continue;
                best[at] = found.best.lanes[lane];
                place[at] = found.place[lane];
            }
        }
    }
}

}  // namespace pyreg::likelihood
