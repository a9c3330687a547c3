// The likelihood ratios of all sites of a sequence, on both strands, summed without a threshold.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "simd/path.hpp"

namespace pyreg::likelihood {

// The product of this many ratios of up to 4 stays far inside a float's range.
constexpr std::size_t kMaxColumns = 32;

// Per column, the likelihood ratios of A, C, G and T.
using Motif = std::vector<std::array<float, 4>>;

// A site stands at the base under its motif's column `length / 2`, and takes that base's weight.
// A site that holds any letter but A, C, G or T, or leaves the sequence, has a ratio of 0.
class Sites {
public:
    explicit Sites(const std::vector<Motif>& motifs);

    std::size_t motif_count() const { return motif_count_; }

    // `weights` has one value per base of the sequences, end to end. The outputs are sequences by
    // motifs. Unless `best` is null, it gets the highest weighted ratio, and `place` that site's
    // base times two, plus one on the minus strand; or -1 where there is no site.
    void sum(const std::vector<std::string>& sequences, const float* weights, simd::Path path,
             float* sums, float* best, std::int32_t* place) const;

    static constexpr std::size_t kLanes = 16;
    struct alignas(64) Row {
        float lanes[kLanes];
    };

private:
    // Motifs of like length, one per lane. For each run of four columns, a row per word.
    struct Panel {
        std::vector<std::size_t> motifs;
        std::vector<Row> rows;
    };
    std::vector<Panel> panels_;
    std::size_t motif_count_;
};

}  // namespace pyreg::likelihood
