#include "covariance/blocks.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "covariance/targets.hpp"

namespace pyreg::covariance {
namespace {

constexpr std::size_t most_cells = 1 << 16;
// Few enough that the places being written stay in cache.
constexpr std::size_t peaks_per_pass = 4096;
constexpr std::size_t rows_fetched_ahead = 4;
constexpr std::size_t lanes = 16;

// One cache line, in halves: a vector wider than the registers would be kept in memory.
struct alignas(64) Floats {
    typedef float Half __attribute__((vector_size(lanes / 2 * sizeof(float))));
    Half low, high;

    void operator+=(const Floats& other) {
        low += other.low;
        high += other.high;
    }
};

// Calls visit(first column, columns) for at most `lanes` columns at a time.
template <typename Visit>
void each_tile(const Block& block, std::size_t width, simd::Path path, Visit visit) {
    block.check_peaks();
    for (std::size_t column = 0; column < width; column += lanes) {
        run_on(path, [&] { visit(column, std::min(lanes, width - column)); });
    }
}

}  // namespace

void Block::check_peaks() const {
    check(cell_count <= most_cells, "a block has too many cells");
    for (std::size_t peak = 0; peak < peaks; ++peak) {
        check(0 <= first[peak] && first[peak] <= last[peak] && std::size_t(last[peak]) <= entries,
              "a peak's entries lie outside its block");
    }
}

void sort_by_peak(std::vector<Row> rows, std::size_t peaks, std::int32_t* starts, Cell* cells) {
    check(rows.size() <= most_cells, "a block has too many cells");
    std::fill_n(starts, peaks + 1, 0);
    for (const Row& row : rows) {
        for (const std::int32_t* peak = row.begin; peak != row.end; ++peak) {
            check(static_cast<std::size_t>(*peak) < peaks, "a peak is out of range");
            ++starts[*peak + 1];
        }
    }
    std::partial_sum(starts, starts + peaks + 1, starts);
    std::vector<std::int32_t> next(starts, starts + peaks);
    for (std::size_t done = 0; done < peaks; done += peaks_per_pass) {
        const std::int64_t end = done + peaks_per_pass;
        for (std::size_t cell = 0; cell < rows.size(); ++cell) {
            const Row& ahead = rows[std::min(cell + rows_fetched_ahead, rows.size() - 1)];
            for (std::ptrdiff_t at = 0; at < 64 && at < ahead.end - ahead.begin; at += 16) {
                __builtin_prefetch(ahead.begin + at);
            }
            const std::int32_t* peak = rows[cell].begin;
            for (; peak != rows[cell].end && *peak < end; ++peak) cells[next[*peak]++] = cell;
            rows[cell].begin = peak;
        }
    }
}

void sum_over_cells(const Block& block, const float* by_cell, std::size_t width, simd::Path path,
                    float* by_peak) {
    each_tile(block, width, path, [&](std::size_t column, std::size_t used) {
        std::vector<Floats> tile(block.cell_count);
        for (std::size_t cell = 0; cell < tile.size(); ++cell) {
            std::memcpy(&tile[cell], by_cell + cell * width + column, used * sizeof(float));
        }
        for (std::size_t peak = 0; peak < block.peaks; ++peak) {
            Floats sum{};
            block.each_open(peak, [&](std::size_t cell) { sum += tile[cell]; });
            const Floats total = sum;  // `sum` has no address, and so stays in a register
            std::memcpy(by_peak + peak * width + column, &total, used * sizeof(float));
        }
    });
}

void sum_over_peaks(const Block& block, const float* by_peak, std::size_t width, simd::Path path,
                    float* by_cell) {
    each_tile(block, width, path, [&](std::size_t column, std::size_t used) {
        std::vector<Floats> tile(block.cell_count);
        for (std::size_t peak = 0; peak < block.peaks; ++peak) {
            Floats row{};
            std::memcpy(&row, by_peak + peak * width + column, used * sizeof(float));
            const Floats own = row;
            block.each_open(peak, [&](std::size_t cell) { tile[cell] += own; });
        }
        for (std::size_t cell = 0; cell < tile.size(); ++cell) {
            std::memcpy(by_cell + cell * width + column, &tile[cell], used * sizeof(float));
        }
    });
}

}  // namespace pyreg::covariance
