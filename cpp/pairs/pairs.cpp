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

// A column's lines of `tile`, each times its value if `Weighted`. Four running sums hide
// the latency of an addition. `Width` floats fill a register.
template <std::size_t Width, bool Weighted>
__attribute__((always_inline)) inline void add_lines(const Line* tile, const Runs& matrix,
                                                     std::size_t column, Line& total) {
    typedef float Vector __attribute__((vector_size(4 * Width), may_alias));
    constexpr std::size_t parts = lanes / Width;
    Vector sums[4][parts] = {};
    const auto part = [&](std::int64_t at) {
        return reinterpret_cast<const Vector*>(tile + matrix.indices[at]);
    };
    const auto weight = [&](std::int64_t at) { return Weighted ? matrix.values[at] : 1.0f; };
    std::int64_t at = matrix.starts[column];
    const std::int64_t end = matrix.starts[column + 1];
    for (; end - at >= 4; at += 4) {
        for (std::size_t k = 0; k < 4; ++k) {
            for (std::size_t n = 0; n < parts; ++n) sums[k][n] += part(at + k)[n] * weight(at + k);
        }
    }
    for (; at != end; ++at) {
        for (std::size_t n = 0; n < parts; ++n) sums[0][n] += part(at)[n] * weight(at);
    }
    for (std::size_t n = 0; n < parts; ++n) {
        const Vector sum = (sums[0][n] + sums[1][n]) + (sums[2][n] + sums[3][n]);
        std::memcpy(total.values + n * Width, &sum, sizeof sum);
    }
}

using AddLines = void (*)(const Line*, const Runs&, std::size_t, Line&);

template <bool Weighted>
void add_portable(const Line* tile, const Runs& matrix, std::size_t column, Line& total) {
    add_lines<4, Weighted>(tile, matrix, column, total);
}

#if defined(__x86_64__)
template <bool Weighted>
__attribute__((target("avx2"))) void add_avx2(const Line* tile, const Runs& matrix,
                                              std::size_t column, Line& total) {
    add_lines<8, Weighted>(tile, matrix, column, total);
}

template <bool Weighted>
__attribute__((target("avx512f"))) void add_avx512(const Line* tile, const Runs& matrix,
                                                   std::size_t column, Line& total) {
    add_lines<16, Weighted>(tile, matrix, column, total);
}
#endif

template <bool Weighted>
AddLines add_for([[maybe_unused]] simd::Path path) {
#if defined(__x86_64__)
    if (path == simd::Path::avx512) return add_avx512<Weighted>;
    if (path == simd::Path::avx2) return add_avx2<Weighted>;
#endif
    return add_portable<Weighted>;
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

void open_sums(const Pairs& pairs, const Runs& atac, const Runs& rna, std::size_t cells,
               simd::Path path, float* out) {
    const std::size_t count = pairs.checked_count(atac.count);
    check(rna.count == pairs.genes && rna.values, "each gene needs a column of values");
    atac.check(cells);
    rna.check(cells);
    const AddLines add = add_for<false>(path);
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
                tile[rna.indices[n]].values[g - head] += rna.values[n];
            }
        }
        totals.resize(high - low);
        std::size_t written = 0;
        for (std::size_t set = 0; set < pairs.sets; ++set) {
            const std::int32_t* peaks = pairs.peaks + set * pairs.places;
            for (std::int64_t place = low; place < high; ++place) {
                // Stand-ins lie all over the matrix.
                __builtin_prefetch(atac.starts + peaks[std::min(place + 8, high - 1)]);
                const std::int32_t* ahead = atac.starts + peaks[std::min(place + 4, high - 1)];
                for (std::int32_t n = 0; n < 64; n += 16) {
                    __builtin_prefetch(atac.indices + ahead[0] + std::min(n, ahead[1] - ahead[0]));
                }
                add(tile.data(), atac, peaks[place], totals[place - low]);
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

void fits(const Runs& columns, const float* basis, std::size_t cells, std::size_t width,
          simd::Path path, float* out) {
    columns.check(cells);
    const AddLines add = columns.values ? add_for<true>(path) : add_for<false>(path);
    std::vector<Line> tile(cells);
    for (std::size_t first = 0; first < width; first += lanes) {
        const std::size_t used = std::min(lanes, width - first);
        for (std::size_t cell = 0; cell < cells; ++cell) {
            std::copy_n(basis + cell * width + first, used, tile[cell].values);
        }
        for (std::size_t column = 0; column < columns.count; ++column) {
            Line total;
            add(tile.data(), columns, column, total);
            std::copy_n(total.values, used, out + column * width + first);
        }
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
                double sums[4] = {};
                std::size_t k = 0;
                for (; k + 4 <= width; k += 4) {
                    for (std::size_t n = 0; n < 4; ++n) sums[n] += double(peak[k + n]) * gene[k + n];
                }
                for (; k < width; ++k) sums[0] += double(peak[k]) * gene[k];
                *out++ = float((sums[0] + sums[1]) + (sums[2] + sums[3]));
            }
        }
    }
}

}  // namespace pyreg::pairs
