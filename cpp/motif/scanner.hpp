// Finds motif hits on both strands. A site's score is the sum of its columns' scores, added in
// the motif's order in double precision, so it is the same on every path.
#pragma once

#include <string>
#include <vector>

#include "motif/panel.hpp"
#include "simd/path.hpp"

namespace pyreg::motif {

struct Hit {
    std::int32_t sequence;
    std::int32_t motif;
    std::int32_t start;  // of the leftmost base
    bool minus;
    double score;
};

// Immutable once built, so threads may share one. A call takes about 20 bytes of scratch space per
// base, and is fastest on batches of some tens of kilobases.
//
// Sites that start at or after `start_limit` are ignored, which lets the caller cut a long sequence
// into overlapping pieces. Sites holding a letter other than ACGTacgt are never hits.
class Scanner {
public:
    explicit Scanner(const std::vector<Motif>& motifs);

    std::size_t motif_count() const { return motif_count_; }

    // Adds each hit's score to `sums`, a row-major array of sequences by motifs.
    void add_scores(const std::vector<std::string>& sequences, std::size_t start_limit,
                    simd::Path path, double* sums) const;

    // Ordered by sequence, start, motif and strand.
    std::vector<Hit> hits(const std::vector<std::string>& sequences, std::size_t start_limit,
                          simd::Path path) const;

private:
    std::size_t motif_count_;
    Library library_;
};

}  // namespace pyreg::motif
