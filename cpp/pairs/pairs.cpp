#include "pairs/pairs.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <vector>

namespace pyreg::pairs {
namespace {

// One cell's values for 16 genes fill a cache line, so one pass over a peak serves them all.
constexpr std::size_t lanes = 16;
struct alignas(64) Line {
    float values[lanes];
};

void check(bool condition, const char* message) {
    if (!condition) throw std::invalid_argument(message);
}

void check_columns(const Columns& matrix, std::size_t cells) {
    const std::int32_t* end = matrix.starts + matrix.columns;
    check(*matrix.starts == 0 && std::is_sorted(matrix.starts, end + 1) &&
              std::size_t(*end) == matrix.entries,
          "the columns do not match their entries");
    bool outside = false;
    for (std::size_t n = 0; n < matrix.entries; ++n) {
        outside |= std::size_t(matrix.cells[n]) >= cells;
    }
    check(!outside, "a cell is out of range");
}

// Four running sums hide the latency of an addition. `Width` floats fill a register.
template <std::size_t Width>
__attribute__((always_inline)) inline void add_lines(const Line* tile, const std::int32_t* cell,
                                                     const std::int32_t* end, Line& total) {
    typedef float Vector __attribute__((vector_size(4 * Width), may_alias));
    constexpr std::size_t parts = lanes / Width;
    Vector sums[4][parts] = {};
    const auto part = [tile](std::int32_t at) { return reinterpret_cast<const Vector*>(tile + at); };
    for (; end - cell >= 4; cell += 4) {
        for (std::size_t k = 0; k < 4; ++k) {
            for (std::size_t n = 0; n < parts; ++n) sums[k][n] += part(cell[k])[n];
        }
    }
    for (; cell != end; ++cell) {
        for (std::size_t n = 0; n < parts; ++n) sums[0][n] += part(*cell)[n];
    }
    for (std::size_t n = 0; n < parts; ++n) {
        const Vector sum = (sums[0][n] + sums[1][n]) + (sums[2][n] + sums[3][n]);
        std::memcpy(total.values + n * Width, &sum, sizeof sum);
    }
}

using AddLines = void (*)(const Line*, const std::int32_t*, const std::int32_t*, Line&);

void add_portable(const Line* tile, const std::int32_t* cell, const std::int32_t* end, Line& sum) {
    add_lines<4>(tile, cell, end, sum);
}

#if defined(__x86_64__)
__attribute__((target("avx2"))) void add_avx2(const Line* tile, const std::int32_t* cell,
                                              const std::int32_t* end, Line& total) {
    add_lines<8>(tile, cell, end, total);
}

__attribute__((target("avx512f"))) void add_avx512(const Line* tile, const std::int32_t* cell,
                                                   const std::int32_t* end, Line& total) {
    add_lines<16>(tile, cell, end, total);
}
#endif

AddLines add_for([[maybe_unused]] simd::Path path) {
#if defined(__x86_64__)
    if (path == simd::Path::avx512) return add_avx512;
    if (path == simd::Path::avx2) return add_avx2;
#endif
    return add_portable;
}

}  // namespace

std::size_t Pairs::checked_count(std::size_t peak_count) const {
    std::size_t count = 0;
    for (std::size_t g = 0; g < genes; ++g) {
        check(0 <= first[g] && first[g] <= last[g] && std::size_t(last[g]) <= places,
              "a place is out of range");
        count += last[g] - first[g];
    }
    for (std::size_t n = 0; n < sets * places; ++n) {
        check(std::size_t(peaks[n]) < peak_count, "a peak is out of range");
    }
    return count;
}

void open_sums(const Pairs& pairs, const Columns& atac, const Columns& rna, const float* values,
               std::size_t cells, simd::Path path, float* out) {
    const std::size_t count = pairs.checked_count(atac.columns);
    check(rna.columns == pairs.genes, "each gene needs a column");
    check_columns(atac, cells);
    check_columns(rna, cells);
    const AddLines add = add_for(path);
    std::vector<Line> tile(cells), totals;
    for (std::size_t gene = 0; gene < pairs.genes;) {
        // A tile takes genes while their places form one run.
        const std::size_t head = gene;
        const std::int64_t low = pairs.first[head];
        std::int64_t high = pairs.last[head];
        for (++gene; gene < std::min(head + lanes, pairs.genes); ++gene) {
            if (pairs.first[gene] < low || pairs.first[gene] > high) break;
            high = std::max(high, pairs.last[gene]);
        }
        if (low == high) continue;
        std::fill(tile.begin(), tile.end(), Line{});
        for (std::size_t g = head; g < gene; ++g) {
            for (std::int32_t n = rna.starts[g]; n < rna.starts[g + 1]; ++n) {
                tile[rna.cells[n]].values[g - head] += values[n];
            }
        }
        totals.resize(high - low);
        std::size_t written = 0;
        for (std::size_t set = 0; set < pairs.sets; ++set) {
            const std::int32_t* peaks = pairs.peaks + set * pairs.places;
            for (std::int64_t place = low; place < high; ++place) {
                // Stand-ins lie all over the matrix.
                __builtin_prefetch(atac.cells + atac.starts[peaks[std::min(place + 2, high - 1)]]);
                const std::int32_t* span = atac.starts + peaks[place];
                add(tile.data(), atac.cells + span[0], atac.cells + span[1], totals[place - low]);
            }
            written = 0;
            for (std::size_t g = head; g < gene; ++g) {
                for (std::int64_t place = pairs.first[g]; place < pairs.last[g]; ++place) {
                    out[set * count + written++] = totals[place - low].values[g - head];
                }
            }
        }
        out += written;
    }
}

void dots(const Pairs& pairs, const float* peak_rows, std::size_t peak_count,
          const float* gene_rows, std::size_t width, float* out) {
    pairs.checked_count(peak_count);
    for (std::size_t set = 0; set < pairs.sets; ++set) {
        for (std::size_t g = 0; g < pairs.genes; ++g) {
            const float* gene = gene_rows + g * width;
            for (std::int64_t place = pairs.first[g]; place < pairs.last[g]; ++place) {
                const float* peak = peak_rows + pairs.peaks[set * pairs.places + place] * width;
                double sum = 0;
                for (std::size_t k = 0; k < width; ++k) sum += double(peak[k]) * gene[k];
                *out++ = float(sum);
            }
        }
    }
}

}  // namespace pyreg::pairs
