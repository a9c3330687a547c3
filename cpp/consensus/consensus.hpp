// The consensus of replicate networks (hReg-CNCC), edge by edge. Re-entrant; owns no input.
#pragma once

#include <cstdint>
#include <vector>

#include "simd/path.hpp"

namespace pyreg::consensus {

constexpr std::int64_t kMaxReplicates = 1 << 16;
constexpr std::int64_t kMaxCoordinate = (std::int64_t{1} << 40) - 1;

// An element covers start..end, both included. The bits of `contig_and_start` above kContigShift
// index its block's `contigs`.
constexpr int kContigShift = 40;
struct PackedElement {
    std::int64_t contig_and_start;
    std::int64_t end;
};

// One replicate's network. Row i has the elements that listed[offsets[i]..offsets[i + 1]] number.
struct Block {
    std::int32_t replicate = 0;
    std::int64_t row_count = 0, listed_count = 0, element_count = 0, contig_count = 0;
    const double* scores = nullptr;
    const std::int64_t* offsets = nullptr;
    const std::int32_t* listed = nullptr;
    const PackedElement* elements = nullptr;
    const std::int32_t* contigs = nullptr;  // numbers that all blocks share
};

// The edges to combine. Edge e is found in the entries first[e]..first[e + 1], one per replicate
// that has it. An entry is a block's index times 2^32 plus a row of that block.
struct Edges {
    std::int64_t count = 0, entry_count = 0;
    const std::int64_t* first = nullptr;
    const std::int64_t* entries = nullptr;
};

struct Parameters {
    double score_scale = 1;  // scores are divided by this, and the result multiplied back
    double alpha = 3700;
    double beta = 0.05;
    double theta = 200;
    double continuity = 0.1;  // g, the pull of the two neighbouring bases
    double cutoff = 0.3;
    double tolerance = 0.1;
    int max_sweeps = 100;
    bool clip = false;            // clip to [0, 1] as in the paper's text, instead of rescaling
    bool keep_strongest = false;  // where a huge score flattens C, keep the best-covered bases
};

enum Outcome : std::uint8_t { kKept, kRescued, kWeak, kNoElements, kFlat, kUnconverged };

// Per edge a score and an outcome; the kept edges have elements, from offsets[e] on.
struct Result {
    std::vector<double> scores;
    std::vector<std::uint8_t> outcomes;
    std::vector<std::int64_t> offsets;
    std::vector<std::int32_t> contig;
    std::vector<std::int64_t> start;
    std::vector<std::int64_t> end;
    std::vector<std::int32_t> support;  // replicates with an element that overlaps this one
};

// `shares` has one weight per replicate, and sums to 1.
// Throws std::invalid_argument where an index, offset or coordinate is out of range.
Result combine(const std::vector<Block>& blocks, const std::vector<double>& shares,
               const Edges& edges, const Parameters& parameters, simd::Path path);

}  // namespace pyreg::consensus
