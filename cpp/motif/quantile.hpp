// The distribution of a random site's score, for thresholds from p-values.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace pyreg::motif {

// The least total loss that more than `share` of uniformly random sites stay within, or `limit` if
// none below that is. A column has a whole-numbered loss for each base.
std::size_t loss_quantile(const std::vector<std::array<std::size_t, 4>>& columns, double share,
                          std::size_t limit);

}  // namespace pyreg::motif
