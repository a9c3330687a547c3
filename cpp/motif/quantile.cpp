#include "motif/quantile.hpp"

#include <algorithm>

namespace pyreg::motif {
namespace {

using Columns = std::vector<std::array<std::size_t, 4>>;

std::size_t by_convolution(const Columns& columns, double share, std::size_t limit) {
    std::vector<double> shares{1}, next;
    for (const auto& column : columns) {
        const std::size_t most = *std::max_element(column.begin(), column.end());
        next.assign(std::min(shares.size() + std::min(most, limit), limit), 0.0);
        for (const std::size_t loss : column) {
            if (loss >= next.size()) continue;
            const std::size_t count = std::min(shares.size(), next.size() - loss);
            for (std::size_t i = 0; i < count; ++i) next[loss + i] += 0.25 * shares[i];
        }
        shares.swap(next);
    }
    double within = 0;
    for (std::size_t total = 0; total < shares.size(); ++total) {
        if ((within += shares[total]) > share) return total;
    }
    return limit;
}

}  // namespace

std::size_t loss_quantile(const Columns& columns, double share, std::size_t limit) {
    // Losses that are rounded up to a coarse grid bound the answer, which shortens the arrays.
    constexpr std::size_t kCoarse = 64;
    Columns coarse = columns;
    for (auto& column : coarse) {
        for (std::size_t& loss : column) loss = loss / kCoarse + 1;
    }
    const std::size_t bound = kCoarse * by_convolution(coarse, share, limit / kCoarse + 1);
    return by_convolution(columns, share, std::min(limit, bound + 1));
}

}  // namespace pyreg::motif
