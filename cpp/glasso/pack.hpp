// Short vectors that compile to the registers of the including file, which defines kRegisterBytes.
// A pack's length, and so the order of every sum, does not depend on the registers' length.
#pragma once

#include "glasso/component.hpp"

namespace pyreg::glasso {
namespace {

template <class Real>
constexpr size_t kFullPack = 64 / sizeof(Real);  // a cache line

template <class Real, size_t Width>
struct Register {
    typedef Real type __attribute__((vector_size(Width * sizeof(Real))));
};
template <class Real>
struct Register<Real, 1> {
    using type = Real;
};

template <class Real, size_t Lanes>
struct Pack {
    static constexpr size_t kWidth = std::min(Lanes, kRegisterBytes / sizeof(Real));
    static constexpr size_t kParts = Lanes / kWidth;
    using Part = typename Register<Real, kWidth>::type;
    Part part[kParts];

    static Pack all(Real value) {
        Pack result;
        for (size_t i = 0; i < kParts; ++i) result.part[i] = value - Part{};
        return result;
    }
    static Pack load(const Real* from) {
        Pack result;
        for (size_t i = 0; i < kParts; ++i) {
            Part loaded;
            std::memcpy(&loaded, from + i * kWidth, sizeof loaded);
            result.part[i] = loaded;
        }
        return result;
    }
    void store(Real* to) const {
        for (size_t i = 0; i < kParts; ++i) {
            const Part stored = part[i];
            std::memcpy(to + i * kWidth, &stored, sizeof stored);
        }
    }
    Real operator[](size_t lane) const {
        if constexpr (kWidth == 1)
            return part[lane];
        else
            return part[lane / kWidth][lane % kWidth];
    }
};

#define PYREG_LANEWISE(name, expression)                                             \
    template <class Real, size_t Lanes>                                              \
    inline Pack<Real, Lanes> name(Pack<Real, Lanes> left, Pack<Real, Lanes> right) { \
        for (size_t i = 0; i < left.kParts; ++i) {                                   \
            const auto a = left.part[i], b = right.part[i];                          \
            left.part[i] = expression;                                               \
        }                                                                            \
        return left;                                                                 \
    }
PYREG_LANEWISE(operator+, a + b)
PYREG_LANEWISE(operator-, a - b)
PYREG_LANEWISE(operator*, a* b)
PYREG_LANEWISE(operator/, a / b)
PYREG_LANEWISE(max, a > b ? a : b)
PYREG_LANEWISE(min, a < b ? a : b)
PYREG_LANEWISE(where_positive, a > 0 ? b : decltype(b){})  // right, or else zero
#undef PYREG_LANEWISE

template <class Real, size_t Lanes>
inline Pack<Real, Lanes> abs(Pack<Real, Lanes> x) {
    return max(x, Pack<Real, Lanes>{} - x);
}

template <class Real, size_t Lanes>
inline Pack<Real, Lanes> sqrt(Pack<Real, Lanes> x) {
    Real lanes[Lanes];
    x.store(lanes);
    for (Real& lane : lanes) lane = std::sqrt(lane);
    return x.load(lanes);
}

// A bit for each lane in which left > right.
template <class Real>
inline std::uint8_t bits_above(Pack<Real, 8> left, Pack<Real, 8> right) {
    using P = Pack<Real, 8>;
    unsigned bits = 0;
    for (size_t i = 0; i < P::kParts; ++i) {
        const auto above = left.part[i] > right.part[i];
        unsigned own = 0;
#if defined(__x86_64__)
        constexpr bool kWide = kRegisterBytes == 32;
        const auto signs = (typename P::Part)above;
        if constexpr (sizeof(Real) == 4 && kWide) own = __builtin_ia32_movmskps256(signs);
        if constexpr (sizeof(Real) == 8 && kWide) own = __builtin_ia32_movmskpd256(signs);
        if constexpr (sizeof(Real) == 4 && !kWide) own = __builtin_ia32_movmskps(signs);
        if constexpr (sizeof(Real) == 8 && !kWide) own = __builtin_ia32_movmskpd(signs);
#else
        for (size_t lane = 0; lane < P::kWidth; ++lane) own |= above[lane] & (1 << lane);
#endif
        bits |= own << i * P::kWidth;
    }
    return std::uint8_t(bits);
}

// Moves x towards zero by `threshold`, stopping there.
template <class Real, size_t Lanes>
inline Pack<Real, Lanes> shrink(Pack<Real, Lanes> x, Real threshold) {
    using P = Pack<Real, Lanes>;
    return x - min(max(x, P::all(-threshold)), P::all(threshold));
}

template <size_t From, class Real, size_t Lanes, size_t... Lane>
inline Pack<Real, sizeof...(Lane)> lanes_of(Pack<Real, Lanes> x, std::index_sequence<Lane...>) {
    return {{typename Pack<Real, sizeof...(Lane)>::Part{x[From + Lane]...}}};
}

// The lower (0) or upper (1) half of the lanes.
template <size_t Which, class Real, size_t Lanes>
inline Pack<Real, Lanes / 2> half(Pack<Real, Lanes> x) {
    if constexpr (Pack<Real, Lanes>::kParts == 1) {
        return lanes_of<Which * Lanes / 2>(x, std::make_index_sequence<Lanes / 2>());
    } else {
        Pack<Real, Lanes / 2> result;
        for (size_t i = 0; i < result.kParts; ++i)
            result.part[i] = x.part[Which * result.kParts + i];
        return result;
    }
}

template <class Real, size_t Lanes>
inline Real sum(Pack<Real, Lanes> x) {
    if constexpr (Lanes == 1)
        return x[0];
    else
        return sum(half<0>(x) + half<1>(x));
}

template <class Real, size_t Lanes>
inline Real largest(Pack<Real, Lanes> x) {
    if constexpr (Lanes == 1)
        return x[0];
    else
        return largest(max(half<0>(x), half<1>(x)));
}

// Lanes picked from two registers, those of `b` numbered after those of `a`.
template <int... Lane, class Part>
inline Part pick(Part a, Part b) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, Lane...);
#else
    return __builtin_shuffle(a, b, decltype(a > b){Lane...});
#endif
}

// Swaps the blocks of `Step` lanes that lie off the diagonal of the two registers.
template <int Step, class Part, int... Lane>
inline void swap_blocks(Part& a, Part& b, std::integer_sequence<int, Lane...>) {
    constexpr int kWidth = sizeof...(Lane);
    const Part upper = pick<(Lane & Step ? Lane - Step + kWidth : Lane)...>(a, b);
    b = pick<(Lane & Step ? Lane + kWidth : Lane + Step)...>(a, b);
    a = upper;
}

// Of a square of registers.
template <class Real, size_t Width, int Step = Width / 2>
inline void transpose(Pack<Real, Width> (&rows)[Width]) {
    for (size_t r = 0; r < Width; ++r) {
        if (r & Step) continue;
        swap_blocks<Step>(rows[r].part[0], rows[r + Step].part[0],
                          std::make_integer_sequence<int, Width>());
    }
    if constexpr (Step > 1) transpose<Real, Width, Step / 2>(rows);
}

// A full pack made of copies of x.
template <class Real, size_t Lanes>
inline Pack<Real, kFullPack<Real>> repeat(Pack<Real, Lanes> x) {
    if constexpr (Lanes == kFullPack<Real>) {
        return x;
    } else {
        Real lanes[kFullPack<Real>];
        for (size_t i = 0; i < kFullPack<Real>; ++i) lanes[i] = x[i % Lanes];
        return Pack<Real, kFullPack<Real>>::load(lanes);
    }
}

constexpr size_t round_up(size_t n, size_t step) { return (n + step - 1) / step * step; }

// An array that starts on a cache line, and is not initialised.
template <class Real>
class Aligned {
public:
    explicit Aligned(size_t size) : storage_(new Real[size + kLine / sizeof(Real) + 1]) {
        void* start = storage_.get();
        size_t space = size * sizeof(Real) + kLine;
        data_ = static_cast<Real*>(std::align(kLine, size * sizeof(Real), start, space));
#if defined(MADV_HUGEPAGE)
        // Spares most page faults and misses of the address cache. Only a hint, so it may fail.
        constexpr size_t kHugePage = 2 << 20;
        if (space >= 2 * kHugePage && std::align(kHugePage, kHugePage, start, space)) {
            madvise(start, space / kHugePage * kHugePage, MADV_HUGEPAGE);
        }
#endif
    }
    Real* data() const { return data_; }

private:
    static constexpr size_t kLine = 64;
    std::unique_ptr<Real[]> storage_;
    Real* data_;
};

// A weighted sum of a matrix's rows: the inner loop of the descent by columns.
template <class Real>
class RowSum {
public:
    using Full = Pack<Real, kFullPack<Real>>;

    explicit RowSum(size_t most_rows)
        : rows_(most_rows + kRowsAtOnce), factors_((most_rows + kRowsAtOnce) * kStep) {}

    // `wanted` spares the caller a branch that cannot be predicted.
    void include(const Real* row, Full factor, bool wanted = true) {
        rows_[count_] = row;
        factor.store(factors_.data() + count_ * kStep);
        count_ += wanted;
    }

    // Adds the rows to out[begin, end), both multiples of a full pack, and forgets them.
    void add_to(Real* out, size_t begin, size_t end) {
        while (count_ % kRowsAtOnce != 0) include(rows_[count_ - 1], Full{});
        for (size_t row = 0; row < count_; row += kRowsAtOnce) {
            const Real *r0 = rows_[row], *r1 = rows_[row + 1];
            const Real *r2 = rows_[row + 2], *r3 = rows_[row + 3];
            const Real* factors = factors_.data() + row * kStep;
            const Full f0 = Full::load(factors), f1 = Full::load(factors + kStep);
            const Full f2 = Full::load(factors + 2 * kStep), f3 = Full::load(factors + 3 * kStep);
            for (size_t i = begin; i < end; i += kStep) {
                const Full terms = (f0 * Full::load(r0 + i) + f1 * Full::load(r1 + i)) +
                                   (f2 * Full::load(r2 + i) + f3 * Full::load(r3 + i));
                (Full::load(out + i) + terms).store(out + i);
            }
        }
        count_ = 0;
    }

private:
    static constexpr size_t kRowsAtOnce = 4;
    static constexpr size_t kStep = kFullPack<Real>;
    std::vector<const Real*> rows_;
    Aligned<Real> factors_;
    size_t count_ = 0;
};

}  // namespace
}  // namespace pyreg::glasso
