#include "motif/scanner.hpp"

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <tuple>
#include <utility>

namespace pyreg::motif {
namespace {

constexpr std::uint8_t kUnknown = 4;
// Unknown letters at both ends keep every window and padded motif inside the text.
constexpr std::size_t kPadding = kMaxMotifLength + kWordLength * kMaxTables + kSeedLength;
constexpr std::size_t kMaxBases = std::size_t{1}
                                  << 26;  // so that a position and a lane fit 32 bits
constexpr std::size_t kPositionsAtOnce = 128 * kBlock, kCandidatesAtOnce = 128;
constexpr int kAbreast = 4;

constexpr std::array<std::uint8_t, 256> kCodes = [] {
    std::array<std::uint8_t, 256> codes{};
    for (auto& code : codes) code = kUnknown;
    for (std::uint8_t base = 0; base < 4; ++base) codes["ACGT"[base]] = codes["acgt"[base]] = base;
    return codes;
}();

// The sequences end to end, an unknown letter after each, and then the reverse complement of it
// all: one pass over this text with the motifs as they are covers both strands.
struct Text {
    std::vector<std::uint8_t> letters;
    std::vector<std::uint32_t> seeds;    // the index's input, for the forward half
    std::vector<std::uint16_t> rows;     // the filter's input; it reads an unknown letter as A
    std::vector<std::int32_t> sequence;  // at each position of the forward half
    std::vector<std::size_t> starts;     // of each sequence

    explicit Text(const std::vector<std::string>& sequences) {
        std::size_t half = kPadding;
        for (const std::string& bases : sequences) {
            starts.push_back(half);
            half += bases.size() + 1;
        }
        half += kSeedLength;  // no seed of a site reaches into the other half
        half += (kBlock - (half - kPadding) % kBlock) % kBlock;
        if (half > kMaxBases) throw std::length_error("too many bases for one batch");
        letters.assign(2 * half, kUnknown);
        sequence.resize(half);
        for (std::size_t index = 0; index < sequences.size(); ++index) {
            std::size_t at = starts[index];
            std::fill_n(&sequence[at], sequences[index].size(), static_cast<std::int32_t>(index));
            for (const unsigned char base : sequences[index]) {
                const std::uint8_t code = kCodes[base];
                letters[at] = code;
                letters[2 * half - ++at] = code == kUnknown ? kUnknown : 3 - code;
            }
        }
        static_assert(kWordLength == 4 && kSeedLength == 10);
        rows.resize(letters.size());
        for (std::size_t at = 0, end = rows.size() - 3; at < end; ++at) {
            const auto base = [&](int i) -> std::uint16_t { return letters[at + i] & 3; };
            rows[at] = (base(0) << 6 | base(1) << 4 | base(2) << 2 | base(3)) * kLanes;
        }
        seeds.resize(half + SeedIndex::kAhead);
        for (std::size_t at = 0; at < seeds.size(); ++at) {
            const auto word = [&](int i) -> std::uint32_t { return rows[at + i] / kLanes; };
            seeds[at] = word(0) << 12 | word(4) << 4 | word(8) >> 4;
        }
    }
};

struct Site {
    std::uint32_t position;  // in the text
    std::uint32_t lane;
    double score;
};

// The three steps after the filter are loops of their own with hardly a branch that depends on the
// data, so that the processor can work on many sites at once.

// Each motif's sites come in order of position.
std::size_t list_sites(const Panel& panel, const Candidate* candidate, const Candidate* end,
                       std::uint32_t origin, Site* sites) {
    Site* site = sites;
    for (; candidate != end; ++candidate) {
        const std::uint32_t first_lane = candidate->square % kSquaresAcross * kSquare;
        const std::uint32_t first = origin + candidate->square / kSquaresAcross * kSquare;
        std::uint64_t left = candidate->sites;
        do {
            for (int i = 0; i < 2; ++i, left &= left - 1) {  // few candidates have more
                const std::uint32_t bit = __builtin_ctzll(left | std::uint64_t{1} << 63);
                const std::uint32_t lane = site->lane = first_lane + bit / kSquare;
                site->position = first + bit % kSquare - panel.lanes[lane].first_filtered;
                site += left != 0;
            }
        } while (left != 0);
    }
    return site - sites;
}

// Scores the sites, several side by side, and moves the hits to the front. Returns their number.
std::size_t keep_hits(const Panel& panel, const Text& text, Site* sites, std::size_t count) {
    if (count == 0) return 0;
    std::fill_n(sites + count, kAbreast, sites[0]);
    std::size_t kept = 0;
    for (std::size_t first = 0; first < count; first += kAbreast) {
        const double* scores[kAbreast];
        const std::uint8_t* letters[kAbreast];
        double totals[kAbreast] = {};
        for (int i = 0; i < kAbreast; ++i) {
            scores[i] = &panel.scores[sites[first + i].lane * panel.width * kLetters];
            letters[i] = &text.letters[sites[first + i].position];
        }
#pragma GCC unroll 4
        for (std::ptrdiff_t column = 0; column < panel.width; ++column) {
            for (int i = 0; i < kAbreast; ++i) {
                totals[i] += scores[i][column * kLetters + letters[i][column]];
            }
        }
        for (int i = 0; i < kAbreast; ++i) {
            const Site site = sites[first + i];
            sites[kept] = {site.position, site.lane, totals[i]};
            kept += (totals[i] >= panel.lanes[site.lane].threshold) & (first + i < count);
        }
    }
    return kept;
}

// Calls score(panel, sites, count) for the sites that pass the filter.
template <typename Score>
void filter_sites(const std::vector<Panel>& panels, const Text& text, simd::Path path,
                  Score score) {
    const std::unique_ptr<Candidate[]> candidates(
        new Candidate[room_for_candidates(kPositionsAtOnce)]);
    const std::unique_ptr<Site[]> sites(new Site[kCandidatesAtOnce * kSquare * kSquare + kAbreast]);
    const std::size_t last = text.letters.size() - kPadding;
    for (const Panel& panel : panels) {
        for (std::uint32_t origin = kPadding; origin < last; origin += kPositionsAtOnce) {
            const std::size_t found = filter_for(path)(
                panel.tables.data(), static_cast<int>(panel.tables.size()), &text.rows[origin],
                std::min(kPositionsAtOnce, last - origin), candidates.get());
            for (std::size_t next = 0; next < found; next += kCandidatesAtOnce) {
                const Candidate* const end = &candidates[std::min(next + kCandidatesAtOnce, found)];
                score(panel, sites.get(),
                      list_sites(panel, &candidates[next], end, origin, sites.get()));
            }
        }
    }
}

// The same for the sites that the index names. They wait by panel, whose scores then stay in cache.
template <typename Score>
void seed_sites(const Library& library, const Text& text, Score score) {
    constexpr std::size_t kWaiting = 1020;
    const std::vector<Panel>& panels = library.seeded;
    const std::unique_ptr<std::uint32_t[]> waiting(new std::uint32_t[panels.size() * kWaiting]);
    std::vector<std::size_t> counts(panels.size());
    const auto flush = [&](std::size_t panel) {
        Site sites[kWaiting + kAbreast];
        for (std::size_t i = 0; i < counts[panel]; ++i) {
            const std::uint32_t site = waiting[panel * kWaiting + i];
            const std::uint32_t lane = sites[i].lane = site % kLanes;
            sites[i].position = site / kLanes - panels[panel].lanes[lane].first_filtered;
        }
        score(panels[panel], sites, std::exchange(counts[panel], 0));
    };
    // On the minus strand, the seed of a short motif starts before its site.
    constexpr std::uint32_t kOrigin = kPadding - kSeedLength;
    const auto size = static_cast<std::uint32_t>(text.letters.size());
    const auto wait = [&](std::uint32_t offset, std::uint32_t window, std::uint32_t minus) {
        const std::uint32_t left = kOrigin + offset;
        const std::uint32_t position = left + minus * (size - kSeedLength - 2 * left);
        const std::size_t panel = window / kLanes, count = counts[panel]++;
        waiting[panel * kWaiting + count] = position * kLanes + window % kLanes;
        if (count + 1 == kWaiting) flush(panel);
    };
    library.seeds.for_each_match(&text.seeds[kOrigin], size / 2 - kOrigin, wait);
    for (std::size_t panel = 0; panel < panels.size(); ++panel) flush(panel);
}

template <typename Report>
void for_each_hit(const Library& library, const std::vector<std::string>& sequences,
                  std::size_t start_limit, simd::Path path, Report report) {
    const Text text(sequences);
    const std::size_t size = text.letters.size();
    const auto score = [&](const Panel& panel, Site* sites, std::size_t count) {
        const Site* const end = sites + keep_hits(panel, text, sites, count);
        for (const Site* site = sites; site != end; ++site) {
            const Lane& lane = panel.lanes[site->lane];
            const bool minus = site->position >= size / 2;
            const std::size_t left = minus ? size - site->position - lane.length : site->position;
            const std::int32_t sequence = text.sequence[left];
            const std::size_t start = left - text.starts[sequence];
            if (start >= start_limit) continue;
            report(Hit{sequence, lane.motif, static_cast<std::int32_t>(start), minus, site->score});
        }
    };
    filter_sites(library.filtered, text, path, score);
    if (!library.seeds.empty()) seed_sites(library, text, score);
}

}  // namespace

Scanner::Scanner(const std::vector<Motif>& motifs)
    : motif_count_(motifs.size()), library_(build_library(motifs)) {}

void Scanner::add_scores(const std::vector<std::string>& sequences, std::size_t start_limit,
                         simd::Path path, double* sums) const {
    for_each_hit(library_, sequences, start_limit, path, [&](const Hit& hit) {
        sums[hit.sequence * motif_count_ + hit.motif] += hit.score;
    });
}

std::vector<Hit> Scanner::hits(const std::vector<std::string>& sequences, std::size_t start_limit,
                               simd::Path path) const {
    std::vector<Hit> hits;
    for_each_hit(library_, sequences, start_limit, path,
                 [&](const Hit& hit) { hits.push_back(hit); });
    std::sort(hits.begin(), hits.end(), [](const Hit& a, const Hit& b) {
        return std::tie(a.sequence, a.start, a.motif, a.minus) <
               std::tie(b.sequence, b.start, b.motif, b.minus);
    });
    return hits;
}

}  // namespace pyreg::motif
