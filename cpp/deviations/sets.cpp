#include "deviations/sets.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace pyreg::deviations {
namespace {

constexpr std::size_t sets_per_line = 512;
constexpr std::size_t prefetched = 16;
constexpr double largest_count = 65535;
// Sums of a byte each must be emptied too often for larger counts.
constexpr int largest_in_bytes = 15;
// A sum of squares this small beside its terms is their rounding.
constexpr double rounding = 1e-10;

void check(bool condition, const char* message) {
    if (!condition) throw std::invalid_argument(message);
}

template <class Value>
void check_rows(const Sparse<Value>& matrix, std::size_t columns) {
    check(matrix.starts[0] == 0 && std::is_sorted(matrix.starts, matrix.starts + matrix.rows + 1) &&
              std::size_t(matrix.starts[matrix.rows]) <= matrix.entries,
          "the rows do not fit the entries");
    std::uint32_t largest = 0;
    for (std::size_t i = 0; i < matrix.entries; ++i) {
        largest = std::max(largest, std::uint32_t(matrix.columns[i]));
    }
    check(matrix.entries == 0 || largest < columns, "a column is out of range");
}

// Peaks' lines, each with its count. The counts' sum fits a byte.
struct Run {
    const void* lines[UINT8_MAX];
    std::uint16_t counts[UINT8_MAX];
    std::size_t size;
};

// Adds to the first `sets` of a line's sums. Bit k of each byte goes to that byte of `parts[k]`,
// and `Bytes` fill a register.
template <std::size_t Bytes>
__attribute__((always_inline)) inline void add_run(const Run& run, std::size_t sets, double* sums) {
    typedef std::uint16_t Vector __attribute__((vector_size(Bytes), may_alias));
    for (std::size_t first = 0; first < sets; first += 8 * Bytes) {
        Vector parts[8] = {};
        for (std::size_t i = 0; i < run.size; ++i) {
            const Vector bits = static_cast<const Vector*>(run.lines[i])[first / (8 * Bytes)];
#pragma GCC unroll 8
            for (int k = 0; k < 8; ++k) parts[k] += (bits >> k & 0x0101) * run.counts[i];
        }
        std::uint8_t found[8][Bytes];
        std::memcpy(found, parts, sizeof found);
        const std::size_t width = std::min(8 * Bytes, sets - first);
        for (std::size_t set = 0; set < width; ++set) sums[first + set] += found[set % 8][set / 8];
    }
}

void add_portable(const Run& run, std::size_t sets, double* sums) { add_run<16>(run, sets, sums); }

#if defined(__x86_64__)
__attribute__((target("avx2"))) void add_avx2(const Run& run, std::size_t sets, double* sums) {
    add_run<32>(run, sets, sums);
}
#endif

}  // namespace

Sets::Sets(const Weights& weights, std::size_t sets, const std::int32_t* bin, const double* shares,
           std::size_t bins, simd::Path path)
    : sets_(sets), path_(path), peaks_(weights.rows), squared_shares_(bins), starts_{0} {
    check_rows(weights, sets);
    members_.reserve(weights.entries);
    if (weights.values) weights_.reserve(weights.entries);
    for (std::size_t peak = 0; peak < peaks_.size(); ++peak) {
        check(bin[peak] >= -1 && bin[peak] < std::int64_t(bins), "a bin is out of range");
        peaks_[peak] = {shares[peak], bin[peak]};
        if (bin[peak] >= 0) {
            const std::int64_t first = weights.starts[peak], last = weights.starts[peak + 1];
            members_.insert(members_.end(), weights.columns + first, weights.columns + last);
            if (const float* own = weights.values) {
                weights_.insert(weights_.end(), own + first, own + last);
            }
            squared_shares_[bin[peak]] += shares[peak] * shares[peak];
        }
        starts_.push_back(members_.size());
    }

    const std::size_t entries_per_line = path == simd::Path::avx512 ? 4 : 16;  // at equal cost
    const std::size_t lines = (sets + sets_per_line - 1) / sets_per_line * peaks_.size();
    if (weights.values || weights.entries < entries_per_line * lines) return;
    lines_.resize(lines);
    for (std::size_t peak = 0; peak < peaks_.size(); ++peak) {
        for (std::int64_t i = starts_[peak]; i < starts_[peak + 1]; ++i) {
            const std::size_t set = members_[i];
            Line& line = lines_[set / sets_per_line * peaks_.size() + peak];
            line.words[set % sets_per_line / 32] |= 1u << set % 32;
        }
    }
}

void Sets::moments(double* means, double* variances) const {
    std::vector<std::vector<std::size_t>> by_bin(bins() + 1);
    for (std::size_t peak = 0; peak < peaks_.size(); ++peak) {
        by_bin[peaks_[peak].bin + 1].push_back(peak);
    }
    struct Sums {
        double mean, total, square;
    };
    std::vector<Sums> sums;
    for (std::size_t bin = 0; bin < bins(); ++bin) {
        sums.assign(sets_, {});
        for (const std::size_t peak : by_bin[bin + 1]) {
            for (std::int64_t k = starts_[peak]; k < starts_[peak + 1]; ++k) {
                const double weight = weights_.empty() ? 1 : weights_[k];
                Sums& own = sums[members_[k]];
                own.mean += peaks_[peak].share * weight;
                own.total += weight;
                own.square += weight * weight;
            }
        }
        const double count = by_bin[bin + 1].size();
        for (const auto& [mean, total, square] : sums) {
            const double spread = count > 1 ? square - total * total / count : 0;
            *means++ = mean;
            *variances++ = spread > rounding * square ? spread / (count - 1) : 0;
        }
    }
}

void Sets::measure(const Rows& values, double* sums, double* totals, double* squares) const {
    check_rows(values, peaks_.size());
    struct Moments {
        double total, square, product;
    };
    std::vector<Moments> moments;  // the first is of the peaks in no bin
    for (std::size_t row = 0; row < values.rows; ++row) {
        const std::int32_t* peaks = values.columns + values.starts[row];
        const double* x = values.values + values.starts[row];
        const std::size_t count = values.starts[row + 1] - values.starts[row];

        moments.assign(bins() + 1, {});
        bool are_counts = true;
        for (std::size_t i = 0; i < count; ++i) {
            const Peak& peak = peaks_[peaks[i]];
            Moments& own = moments[peak.bin + 1];
            own.total += x[i];
            own.square += x[i] * x[i];
            own.product += x[i] * peak.share;
            are_counts &= x[i] >= 0 && x[i] <= largest_count && x[i] == std::int32_t(x[i]);
        }
        for (std::size_t bin = 0; bin < bins(); ++bin) {
            const auto [total, square, product] = moments[bin + 1];
            const double rest = square - 2 * total * product + total * total * squared_shares_[bin];
            *totals++ = total;
            *squares++ = rest > rounding * square ? rest : 0;
        }

        // Whole numbers add up exactly, so all ways give the same bits.
        std::fill_n(sums, sets_, 0.0);
        if (!are_counts || lines_.empty()) {
            add_weights(peaks, x, count, sums);
        } else if (path_ == simd::Path::avx512) {
            add_bits(peaks, x, count, sums);
        } else {
            add_bytes(peaks, x, count, sums);
        }
        sums += sets_;
    }
}

void Sets::add_weights(const std::int32_t* peaks, const double* values, std::size_t count,
                       double* sums) const {
    for (std::size_t i = 0; i < count; ++i) {
        if (i + prefetched < count) {
            __builtin_prefetch(members_.data() + starts_[peaks[i + prefetched]]);
        }
        const std::int64_t first = starts_[peaks[i]], last = starts_[peaks[i] + 1];
        const double value = values[i];
        if (weights_.empty()) {
            for (std::int64_t k = first; k < last; ++k) sums[members_[k]] += value;
        } else {
            for (std::int64_t k = first; k < last; ++k) sums[members_[k]] += value * weights_[k];
        }
    }
}

void Sets::add_bytes(const std::int32_t* peaks, const double* counts, std::size_t count,
                     double* sums) const {
    auto add = add_portable;
#if defined(__x86_64__)
    if (path_ == simd::Path::avx2) add = add_avx2;
#endif
    for (std::size_t i = 0; i < count; ++i) {
        if (counts[i] > largest_in_bytes) add_weights(peaks + i, counts + i, 1, sums);
    }
    Run run;
    for (std::size_t first = 0; first < sets_; first += sets_per_line) {
        const Line* lines = lines_.data() + first / sets_per_line * peaks_.size();
        for (std::size_t i = 0; i < count;) {
            run.size = 0;
            for (int room = UINT8_MAX; i < count && room >= largest_in_bytes; ++i) {
                const int value = int(counts[i]);
                if (value == 0 || value > largest_in_bytes) continue;
                __builtin_prefetch(lines + peaks[i]);
                room -= value;
                run.lines[run.size] = lines + peaks[i];
                run.counts[run.size++] = std::uint16_t(value);
            }
            add(run, std::min(sets_per_line, sets_ - first), sums + first);
        }
    }
}

#if defined(__x86_64__)

// 512 sums of 16 bits stay in registers, and are emptied before they can overflow.
__attribute__((target("avx512f,avx512bw"))) void Sets::add_bits(const std::int32_t* peaks,
                                                                const double* counts,
                                                                std::size_t count,
                                                                double* sums) const {
    for (std::size_t first = 0; first < sets_; first += sets_per_line) {
        const Line* lines = lines_.data() + first / sets_per_line * peaks_.size();
        for (std::size_t i = 0; i < count;) {
            __m512i parts[16] = {};
            for (int room = largest_count; i < count && int(counts[i]) <= room; ++i) {
                if (i + prefetched < count) __builtin_prefetch(lines + peaks[i + prefetched]);
                room -= int(counts[i]);
                const __m512i value = _mm512_set1_epi16(std::uint16_t(counts[i]));
                const std::uint32_t* words = lines[peaks[i]].words;
#pragma GCC unroll 16
                for (int k = 0; k < 16; ++k) {
                    parts[k] = _mm512_mask_add_epi16(parts[k], words[k], parts[k], value);
                }
            }
            std::uint16_t found[sets_per_line];
#pragma GCC unroll 16
            for (int k = 0; k < 16; ++k) _mm512_storeu_si512(found + 32 * k, parts[k]);
            const std::size_t width = std::min(sets_per_line, sets_ - first);
            for (std::size_t set = 0; set < width; ++set) sums[first + set] += found[set];
        }
    }
}

#else

void Sets::add_bits(const std::int32_t* peaks, const double* counts, std::size_t count,
                    double* sums) const {
    add_weights(peaks, counts, count, sums);
}

#endif

}  // namespace pyreg::deviations
