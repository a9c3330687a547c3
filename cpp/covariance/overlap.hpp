// Counts the cells in which two peaks are both open, from a bit per cell.
#pragma once

#include <cstddef>
#include <cstdint>

#include "simd/path.hpp"

namespace pyreg::covariance {

// One cache line of cells.
struct alignas(64) Line {
    static constexpr std::size_t cells = 512;
    std::uint64_t words[8];
};

using Overlap = std::uint64_t (*)(const Line* a, const Line* b, std::size_t lines);

// The same for `tile_side` consecutive peaks at `a` and as many at `b`, by rows of `a`.
constexpr std::size_t tile_side = 4;
using TileOverlap = void (*)(const Line* a, const Line* b, std::size_t lines, std::uint32_t* out);

struct Overlaps {
    Overlap pair;
    TileOverlap tile;
};

Overlaps overlaps_for(simd::Path path);

}  // namespace pyreg::covariance
