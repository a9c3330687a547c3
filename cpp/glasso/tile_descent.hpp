// The regressions of descent.hpp, advanced one tile of entries at a time.
//
// A panel is the regressions of one tile's peaks. For each tile of their predictors, one product
// W beta gives the gradients, every entry takes one step, and W's tile follows at once. So a sweep
// costs one product, over each group's own non-zero coefficients, and a strip of W serves a whole
// panel while it is in the cache. Nothing keeps W definite: an ill-conditioned window may diverge.
#pragma once

#include "glasso/tiles.hpp"

namespace pyreg::glasso {
namespace {

template <class Real, size_t Side>
class TileDescent {
public:
    TileDescent(const Component& component, const std::vector<unsigned>& places,
                Heartbeat& heartbeat)
        : matrices_(component, places, heartbeat),
          size_(matrices_.size),
          tiles_(matrices_.count),
          groups_(component.groups()),
          l2_(Real(component.l2())),
          weights_(groups_),
          noise_(matrices_.variances),
          norms_(size_ * size_, groups_ == 1),
          changes_(groups_),
          panels_(groups_ * tiles_, Panel{{}, std::vector<unsigned>(tiles_ + 1)}),
          explained_(groups_ * Side),
          feedback_(groups_ * Side),
          products_(groups_ * kArea),
          shrunk_(groups_ * kArea),
          nonzero_(groups_ * kWords),
          steps_(groups_ * kArea),
          step_ends_(groups_),
          heartbeat_(heartbeat) {
        for (size_t k = 0; k < groups_; ++k) weights_[k] = Real(component.weight(k));
        std::fill_n(products_.data(), groups_ * kArea, Real{0});
    }

    // Goes on from where single precision got to.
    void adopt(const TileDescent<float, Side>& rough) {
        std::copy_n(rough.matrices_.fitted.data(), groups_ * size_ * size_,
                    matrices_.fitted.data());
        noise_.assign(rough.noise_.begin(), rough.noise_.end());
        norms_.assign(rough.norms_.begin(), rough.norms_.end());
        for (size_t at = 0; at < panels_.size(); ++at) {
            const auto& [terms, starts] = rough.panels_[at];
            for (const auto& term : terms) panels_[at].terms.push_back({term.at, term.beta});
            panels_[at].starts = starts;
        }
    }

    // Returns the largest change of a correlation in W; infinite if the arithmetic has broken down.
    double sweep() {
        sweep_groups(0, groups_);
        const Real change = *std::max_element(changes_.begin(), changes_.end());
        if (!(change < kDiverged)) return kInfinity;
        catch_up();
        return change;
    }

    // The largest ratio of a peak's variance to its noise.
    double inflation() const {
        Real worst = 1;
        for (size_t at = 0; at < noise_.size(); ++at) {
            worst = std::max(worst, matrices_.variances[at] / noise_[at]);
        }
        return worst;
    }

    Estimate estimate() const {
        const std::vector<unsigned>& places = matrices_.places;
        std::vector<unsigned> peaks(size_);
        for (size_t i = 0; i < places.size(); ++i) peaks[places[i]] = unsigned(i);
        EstimateBuilder builder(places.size());
        for (size_t k = 0; k < groups_; ++k) {
            heartbeat_.add_work(size_ * size_);
            for (size_t panel = 0; panel < tiles_; ++panel) {
                for (const Term& term : panels_[k * tiles_ + panel].terms) {
                    const size_t j = panel * Side + term.at % Side;
                    const double value = -term.beta / double(noise_[k * size_ + j]);
                    builder.add(peaks[term.at / Side], peaks[j], value);
                }
            }
            builder.end_group([&](size_t i) { return 1 / double(noise_[k * size_ + places[i]]); });
        }
        return builder.take();
    }

private:
    friend class TileDescent<double, Side>;

    static constexpr size_t kArea = Side * Side, kWords = kArea / 64, kLanes = 8;
    static constexpr size_t kSlice = std::min(Side, 8 * kRegisterBytes / sizeof(Real));
    static constexpr Real kDiverged = 10;
    static constexpr int kMostExtraSweeps = 12;
    using P = Pack<Real, kLanes>;

    struct Term {
        unsigned at;  // the predictor's place times Side, plus the regression's number in its panel
        Real beta;
    };
    // A group's non-zero coefficients in one panel: tile by tile, and there by regression.
    struct Panel {
        std::vector<Term> terms;
        std::vector<unsigned> starts;  // of each tile, and the end
    };
    // An entry of the current tile that will not be zero.
    struct Step {
        unsigned at;
        Real shrunk, curvature;
    };

    // Groups that lag far behind the median sweep alone, with the pairs' norms held.
    void catch_up() {
        if (groups_ < 3) return;
        std::vector<Real> sorted = changes_;
        std::nth_element(sorted.begin(), sorted.begin() + groups_ / 2, sorted.end());
        const Real enough =
            std::max(4 * sorted[groups_ / 2], 3 * std::numeric_limits<Real>::epsilon());
        for (size_t k = 0; k < groups_; ++k) {
            for (int extra = 0; extra < kMostExtraSweeps && changes_[k] > enough; ++extra) {
                sweep_groups(k, k + 1);
            }
        }
    }

    void sweep_groups(size_t first, size_t last) {
        std::fill(changes_.begin() + first, changes_.begin() + last, Real{0});
        const bool joint = last - first > 1;
        for (size_t panel = 0; panel < tiles_; ++panel) {
            for (size_t tile = 0; tile < tiles_; ++tile) {
                Real* norms = &norms_[matrices_.tile(panel, tile)];
                std::fill_n(squares_, kArea, Real{0});
                for (size_t k = first; k < last; ++k) {
                    multiply(k, panel, tile);
                    shrink_gradients(k, panel, tile);
                }
                if (joint) {
                    list_steps(first, last, panel, tile, squares_, l2_ * l2_);
                    update_norms(norms);
                } else {
                    list_steps(first, last, panel, tile, norms, 0);
                }
                const Step* step = steps_.data();
                for (size_t k = first; k < last; step = step_ends_[k++]) {
                    take_steps(k, panel, tile, step, norms);
                    update_fitted(k, panel, tile);
                }
            }
            for (size_t k = first; k < last; ++k) update_noise(k, panel);
        }
    }

    // Damped as in Descent::update_noise.
    void update_noise(size_t k, size_t panel) {
        heartbeat_.add_work((panels_[k * tiles_ + panel].terms.size() + 8 * Side) * size_);
        Real change = 0, total = 0;
        for (size_t j = 0; j < Side; ++j) {
            const size_t at = k * size_ + panel * Side + j;
            const Real variance = matrices_.variances[at], noise = noise_[at];
            const Real gap = Real(noise - (variance - std::exchange(explained_[k * Side + j], 0)));
            const Real gain = 2 * l2_ * std::exchange(feedback_[k * Side + j], 0) / weights_[k];
            noise_[at] = std::max(noise - gap / (1 + gain), Real(0.25) * noise);
            change = std::max(change, std::abs(gap) / variance);
            total += gap;
        }
        changes_[k] = std::isfinite(total) ? std::max(changes_[k], change) : kDiverged;
    }

    // A group's tile of W beta, without each entry's own term.
    void multiply(size_t k, size_t panel, size_t tile) {
        const Real* strip = matrices_.fitted.data() + matrices_.tile(k, 0, tile);
        Real* products = products_.data() + k * kArea;
        const std::vector<Term>& terms = panels_[k * tiles_ + panel].terms;
        const Term *term = terms.data(), *const end = term + terms.size();
        // The memory that comes next is fetched meanwhile, at an even pace.
        const Real* ahead = strip + matrices_.kAhead;
        const size_t pace = size_ * Side / std::max<size_t>(terms.size() * (Side / kSlice), 1);
        const auto add = [&](const Term* term, size_t slice, P* sums) {
            __builtin_prefetch(std::exchange(ahead, ahead + pace), 0, 2);
            const P beta = P::all(term->beta);
            const Real* row = strip + term->at / Side * Side + slice;
            for (size_t v = 0; v < kSlice / kLanes; ++v) {
                sums[v] = sums[v] + beta * P::load(row + v * kLanes);
            }
        };
        while (term != end) {
            const Term* const first = term;
            const unsigned j = term->at % Side;
            for (size_t slice = 0; slice < Side; slice += kSlice) {
                Real* out = products + j * Side + slice;
                P sums[kSlice / kLanes];
                for (size_t v = 0; v < kSlice / kLanes; ++v) sums[v] = P::load(out + v * kLanes);
                // In small tiles a regression's run of terms is too short to pay for its branch.
                term = first;
                do {
                    add(term++, slice, sums);
                } while (Side >= 64 && term != end && term->at % Side == j);
                for (size_t v = 0; v < kSlice / kLanes; ++v) sums[v].store(out + v * kLanes);
            }
        }
    }

    // How far the gradients are beyond l1.
    void shrink_gradients(size_t k, size_t panel, size_t tile) {
        const Real* observed = matrices_.observed_tile(k, panel, tile);
        const Real* l1 = matrices_.l1.data() + matrices_.tile(panel, tile);
        const Real* products = products_.data() + k * kArea;
        Real* shrunk = shrunk_.data() + k * kArea;
        auto* nonzero = reinterpret_cast<std::uint8_t*>(&nonzero_[k * kWords]);
        const P weight = P::all(weights_[k]);
        for (size_t at = 0; at < kArea; at += kLanes) {
            const P gradient = weight * (P::load(observed + at) - P::load(products + at));
            const P penalty = P::load(l1 + at);
            const P over = gradient - min(max(gradient, P{} - penalty), penalty);
            over.store(shrunk + at);
            (P::load(squares_ + at) + over * over).store(squares_ + at);
            nonzero[at / kLanes] = bits_above(over * over, P{});
        }
    }

    // The entries with a gradient beyond l1, in the pairs whose `sizes` are above `least`.
    void list_steps(size_t first, size_t last, size_t panel, size_t tile, const Real* sizes,
                    Real least) {
        std::uint64_t linked[kWords] = {};
        for (size_t at = 0; at < kArea; at += kLanes) {
            linked[at / 64] |= std::uint64_t{bits_above(P::load(sizes + at), P::all(least))}
                               << at % 64;
        }
        Step* step = steps_.data();
        for (size_t k = first; k < last; ++k) {
            const Real* shrunk = shrunk_.data() + k * kArea;
            const Real* variances = &matrices_.variances[k * size_ + tile * Side];
            const Real* noise = &noise_[k * size_ + panel * Side];
            const Real weight = weights_[k];
            for (unsigned word = 0; word < kWords; ++word) {
                for (auto bits = nonzero_[k * kWords + word] & linked[word]; bits;
                     bits &= bits - 1) {
                    const unsigned at = 64 * word + __builtin_ctzll(bits);
                    *step++ = {at, shrunk[at], weight * variances[at % Side] * noise[at / Side]};
                }
            }
            step_ends_[k] = step;
        }
    }

    // One of the Newton steps of Descent::group_norm, for every pair of the tile.
    void update_norms(Real* norms) {
        alignas(64) Real lengths[kArea] = {}, slopes[kArea] = {};
        const Real l2 = l2_;
        for (const Step *step = steps_.data(), *end = step_ends_.back(); step != end; ++step) {
            const Real reciprocal = 1 / (step->curvature * norms[step->at] + l2);
            const Real direction = step->shrunk * reciprocal;
            lengths[step->at] += direction * direction;
            slopes[step->at] += direction * direction * (step->curvature * reciprocal);
        }
        for (size_t at = 0; at < kArea; at += kLanes) {
            const P length = P::load(lengths + at), norm = P::load(norms + at);
            const P moved = norm + (sqrt(length) - P::all(1)) * (length / P::load(slopes + at));
            where_positive(length, max(moved, P::all(Real(1) / 16) * norm)).store(norms + at);
        }
    }

    void take_steps(size_t k, size_t panel, size_t tile, const Step* step, const Real* norms) {
        const Real* variances = &matrices_.variances[k * size_ + tile * Side];
        const Real* noise = &noise_[k * size_ + panel * Side];
        Real* products = products_.data() + k * kArea;
        double* explained = &explained_[k * Side];
        Real* feedback = &feedback_[k * Side];
        const Step* const end = step_ends_[k];
        Term* term = make_room(panels_[k * tiles_ + panel], tile, end - step);
        for (const Real l2 = l2_; step != end; ++step) {
            const unsigned at = step->at, i = at % Side, j = at / Side;
            const Real norm = norms[at], direction = step->shrunk / (step->curvature * norm + l2);
            const Real beta = direction * norm * noise[j], share = direction * direction;
            explained[j] += beta * (products[at] += variances[i] * beta);
            feedback[j] += norm * share * std::abs(1 - share);
            *term++ = {unsigned(tile * kArea + i * Side + j), beta};
        }
    }

    // For `count` terms in place of the tile's old ones.
    static Term* make_room(Panel& panel, size_t tile, size_t count) {
        auto& [terms, starts] = panel;
        const size_t before = starts[tile + 1] - starts[tile];
        if (count != before) {
            const auto end = terms.begin() + starts[tile + 1];
            if (count > before) terms.insert(end, count - before, Term{});
            if (count < before) terms.erase(end - (before - count), end);
            for (size_t next = tile + 1; next < starts.size(); ++next)
                starts[next] += count - before;
        }
        return terms.data() + starts[tile];
    }

    void update_fitted(size_t k, size_t panel, size_t tile) {
        Real* products = products_.data() + k * kArea;
        Real* own = matrices_.fitted.data() + matrices_.tile(k, panel, tile);
        if (panel == tile) {  // each pair has two new values
            Real* mirror = shrunk_.data() + k * kArea;
            transpose<Real, Side>(products, mirror);
            for (size_t at = 0; at < kArea; ++at)
                products[at] = Real(0.5) * (products[at] + mirror[at]);
            for (size_t i = 0; i < Side; ++i) products[i * Side + i] = 0;
        }
        const Real* units = &matrices_.units[k * size_];
        P change{};
        for (size_t v = 0; v < Side; v += kLanes) {
            P most{};
            for (size_t j = 0; j < Side; ++j) {
                const P updated = P::load(products + j * Side + v);
                const P step = abs(updated - P::load(own + j * Side + v));
                most = max(most, step * P::all(units[panel * Side + j]));
                updated.store(own + j * Side + v);
                // Zeros for the next product. Plain ones would compile to a slow string
                // instruction.
                (updated - updated).store(products + j * Side + v);
            }
            change = max(change, most * P::load(units + tile * Side + v));
        }
        changes_[k] = std::max(changes_[k], largest(change));
        if (panel == tile) return;
        transpose<Real, Side>(own, matrices_.fitted.data() + matrices_.tile(k, tile, panel));
    }

    TileMatrices<Real, Side> matrices_;
    const size_t size_, tiles_, groups_;
    const Real l2_;
    std::vector<Real> weights_, noise_;
    std::vector<Real> norms_;    // of each pair's precisions; with one group, any positive number
    std::vector<Real> changes_;  // of each group, in its last sweep
    std::vector<Panel> panels_;  // groups x tiles

    // Of the current panel and tile.
    std::vector<double> explained_;  // a sum in single precision would be the largest error
    std::vector<Real> feedback_;
    Aligned<Real> products_, shrunk_;
    std::vector<std::uint64_t> nonzero_;  // a bit for each of shrunk_
    Aligned<Step> steps_;
    std::vector<const Step*> step_ends_;
    alignas(64) Real squares_[kArea];  // of shrunk_, over the groups
    Heartbeat& heartbeat_;
};

}  // namespace
}  // namespace pyreg::glasso
