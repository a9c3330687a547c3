// Motifs packed 32 at a time, each with a lane in the filter's tables or a place in the seed index.
#pragma once

#include <array>
#include <vector>

#include "motif/filter.hpp"
#include "motif/seeds.hpp"

namespace pyreg::motif {

constexpr int kMaxMotifLength = 1000;
constexpr int kLetters = 5;  // A, C, G, T and anything else

struct Motif {
    std::vector<std::array<double, 4>> columns;  // the score of A, C, G and T
    double threshold;
};

struct Lane {
    int motif = 0;
    int length = 0;
    int first_filtered = 0;  // the column at which the filter's or the seed's window starts
    double threshold = 0;
};

struct Panel {
    std::vector<Table> tables;       // none if its motifs are seeded
    std::array<Lane, kLanes> lanes;  // an unused lane fails every word
    // Exact scores as [lane][column][letter]. Motifs are padded with zeros to one width, which
    // keeps the scoring loop's branch predictable. An unknown letter scores minus infinity.
    int width = 0;
    std::vector<double> scores;
};

struct Library {
    std::vector<Panel> seeded, filtered;
    SeedIndex seeds;  // a window for each lane of `seeded`
};

// Throws std::invalid_argument for an empty or over-long motif, or a value that is not finite.
// Motifs that cannot reach their threshold get no lane.
Library build_library(const std::vector<Motif>& motifs);

}  // namespace pyreg::motif
