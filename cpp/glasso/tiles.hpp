// A component's matrices cut into square tiles, one group after another.
// The peaks are reordered so that those of a tile hardly correlate, and can take a step at once.
#pragma once

#include "glasso/pack.hpp"

namespace pyreg::glasso {
namespace {

// For each peak, its place in tiles of `side` peaks. Greedily, the most correlated peaks first.
inline std::vector<unsigned> spread_over_tiles(const Component& component, size_t side) {
    const size_t size = component.size(), count = round_up(size, side) / side;
    std::vector<float> clash(size * size), units(size), row(size), totals(size);
    for (size_t k = 0; k < component.groups(); ++k) {
        for (size_t i = 0; i < size; ++i) {
            units[i] = float(1 / std::sqrt(component.covariance(k, i, i)));
        }
        for (size_t i = 0; i < size; ++i) {
            component.upper_row(k, i, row.data());
            for (size_t j = i + 1; j < size; ++j) {
                const float correlation = row[j] * units[i] * units[j];
                // One strong correlation does more harm than many weak ones. NaN counts as 1.
                const float square = std::min(1.0f, correlation * correlation);
                clash[i * size + j] += square * square;
            }
        }
    }
    for (size_t i = 0; i < size; ++i) {
        for (size_t j = 0; j < i; ++j) clash[i * size + j] = clash[j * size + i];
        for (size_t j = 0; j < size; ++j) totals[j] += clash[i * size + j];
    }
    std::vector<unsigned> order(size), places(size), filled(count);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](unsigned a, unsigned b) { return totals[a] > totals[b]; });
    std::vector<float> costs(count * size);
    for (const unsigned i : order) {
        size_t best = count;
        for (size_t tile = 0; tile < count; ++tile) {
            if (filled[tile] == side) continue;
            if (best == count || costs[tile * size + i] < costs[best * size + i]) best = tile;
        }
        places[i] = unsigned(best * side + filled[best]++);
        for (size_t j = 0; j < size; ++j) costs[best * size + j] += clash[i * size + j];
    }
    return places;
}

// Writes the mirror image of a tile.
template <class Real, size_t Side>
inline void transpose(const Real* from, Real* to) {
    constexpr size_t kWidth = kRegisterBytes / sizeof(Real);
    using P = Pack<Real, kWidth>;
    for (size_t i = 0; i < Side; i += kWidth) {
        for (size_t j = 0; j < Side; j += kWidth) {
            P rows[kWidth];
            for (size_t r = 0; r < kWidth; ++r) rows[r] = P::load(from + (j + r) * Side + i);
            transpose(rows);
            for (size_t r = 0; r < kWidth; ++r) rows[r].store(to + (i + r) * Side + j);
        }
    }
}

// A strip is `Side` columns of every row. W's strips lie in the order in which a sweep reads them:
// by columns, then by group. The diagonals of S and W are held as zeros. A place without a peak has
// variance 1 and no covariance.
template <class Real, size_t Side>
struct TileMatrices {
    static constexpr size_t kArea = Side * Side;
    static constexpr size_t kAhead = 2 * std::max<size_t>(kArea, 1024);  // how far to prefetch W

    // The fitted covariances W start as the observed ones.
    TileMatrices(const Component& component, const std::vector<unsigned>& places,
                 Heartbeat& heartbeat)
        : size(round_up(component.size(), Side)),
          count(size / Side),
          groups(component.groups()),
          places(places),
          observed(groups * size * size),
          fitted(groups * size * size + kAhead),
          l1(size * size),
          variances(groups * size, 1),
          units(variances) {
        const size_t peaks = component.size();
        std::vector<Real> row(peaks), half(size * size);
        std::vector<unsigned> columns(peaks);
        for (size_t i = 0; i < peaks; ++i) columns[i] = unsigned(at(0, places[i]));
        // Only the upper triangle is read, so a tile is its own half plus its mirror's.
        const auto fill = [&](auto read_upper_row, auto destination) {
            heartbeat.add_work(8 * size * size);
            for (size_t i = 0; i < peaks; ++i) {
                read_upper_row(i);
                Real* own = &half[at(places[i], 0)];
                for (size_t j = i + 1; j < peaks; ++j) own[columns[j]] = row[j];
            }
            for (size_t b = 0; b < count; ++b) {
                for (size_t a = 0; a < count; ++a) {
                    Real* const to = destination(a, b);
                    const Real* own = &half[tile(a, b)];
                    transpose<Real, Side>(&half[tile(b, a)], to);
                    for (size_t i = 0; i < kArea; ++i) to[i] += own[i];
                }
            }
        };
        const auto read_penalties = [&](size_t i) {
            for (size_t j = i + 1; j < peaks; ++j) row[j] = Real(component.l1(i, j));
        };
        fill(read_penalties, [&](size_t a, size_t b) { return l1.data() + tile(a, b); });
        for (size_t i = 0; i < size; ++i) l1.data()[at(i, i)] = Real(kInfinity);
        for (size_t k = 0; k < groups; ++k) {
            fill([&](size_t i) { component.upper_row(k, i, row.data()); },
                 [&](size_t a, size_t b) { return fitted.data() + tile(k, a, b); });
            for (size_t a = 0; a < count; ++a) {
                for (size_t b = 0; b < count; ++b) {
                    std::copy_n(fitted.data() + tile(k, a, b), kArea, observed_tile(k, a, b));
                }
            }
            for (size_t i = 0; i < peaks; ++i) {
                const Real variance = Real(component.covariance(k, i, i));
                variances[k * size + places[i]] = variance;
                units[k * size + places[i]] = 1 / std::sqrt(variance);
            }
        }
    }

    // Where an entry or a tile starts, in a matrix that all groups share, and in W.
    size_t at(size_t row, size_t column) const {
        return (column / Side * size + row) * Side + column % Side;
    }
    size_t tile(size_t rows, size_t columns) const { return (columns * count + rows) * kArea; }
    size_t tile(size_t group, size_t rows, size_t columns) const {
        return tile(rows, columns * groups + group);
    }
    // A sweep reads S from end to end.
    Real* observed_tile(size_t group, size_t rows, size_t columns) const {
        return observed.data() + ((rows * count + columns) * groups + group) * kArea;
    }

    const size_t size, count, groups;  // `size` places make `count` tiles along an edge
    const std::vector<unsigned>& places;
    Aligned<Real> observed, fitted, l1;
    std::vector<Real> variances, units;  // groups x size; a unit is one over a deviation
};

}  // namespace
}  // namespace pyreg::glasso
