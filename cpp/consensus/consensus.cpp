#include "consensus/consensus.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "consensus/sort.hpp"
#include "consensus/sweep.hpp"

namespace pyreg::consensus {
namespace {

// Shares are added as integers, so that coverage returns to exactly 0 between elements.
constexpr double kShareUnit = 0x1p-60;
constexpr std::int64_t kPrefetchEdges = 4;

struct Element {
    std::int64_t start, end;
    std::int32_t contig, replicate;
};

void check(bool condition, const char* message) {
    if (!condition) throw std::invalid_argument(message);
}

struct Entry {
    const Block& block;
    std::int64_t row;
};

Entry entry_at(const std::vector<Block>& blocks, const Edges& edges, std::int64_t index) {
    return {blocks[edges.entries[index] >> 32], edges.entries[index] & 0xffffffff};
}

class Combiner {
public:
    Combiner(const std::vector<Block>& blocks, const std::vector<double>& shares,
             const Parameters& parameters, simd::Path path)
        : blocks_(blocks),
          shares_(shares),
          parameters_(parameters),
          path_(path),
          sweeper_(parameters, shares.size(), path),
          open_elements_(shares.size()) {
        double total = 0;
        for (const double share : shares) {
            check(share >= 0 && (total += share) < 1.001, "the shares are out of range");
            share_units_.push_back(static_cast<std::int64_t>(share / kShareUnit));
        }
    }

    void add_edge(const Edges& edges, std::int64_t edge, Result& result) {
        const double mean_score = gather(edges, edge);
        Outcome outcome = kNoElements;
        if (!elements_.empty()) {
            build_runs();
            outcome = !sweeper_.solve(runs_, mean_score) ? kUnconverged
                      : sweeper_.score() > 0             ? emit_elements(result)
                                                         : kWeak;
        }
        result.scores.push_back(elements_.empty() ? 0 : sweeper_.score() * parameters_.score_scale);
        result.outcomes.push_back(outcome);
        result.offsets.push_back(static_cast<std::int64_t>(result.start.size()));
    }

private:
    // Collects the edge's elements, ordered by contig and then replicate; returns its mean score.
    double gather(const Edges& edges, std::int64_t edge) {
        elements_.clear();
        double mean_score = 0;
        for (std::int64_t index = edges.first[edge]; index < edges.first[edge + 1]; ++index) {
            const auto [block, row] = entry_at(blocks_, edges, index);
            mean_score += shares_[block.replicate] * block.scores[row];
            check(block.offsets[row] >= 0 && block.offsets[row + 1] <= block.listed_count,
                  "an offset is out of range");
            for (std::int64_t i = block.offsets[row]; i < block.offsets[row + 1]; ++i) {
                const std::int32_t number = block.listed[i];
                check(0 <= number && number < block.element_count, "a number is out of range");
                const auto [packed, end] = block.elements[number];
                const std::int64_t contig = packed >> kContigShift, start = packed & kMaxCoordinate;
                check(0 <= contig && contig < block.contig_count && start <= end &&
                          end <= kMaxCoordinate,
                      "an element is out of range");
                elements_.push_back({start, end, block.contigs[contig], block.replicate});
            }
        }
        const auto by_contig = [](const Element& a, const Element& b) { return a.contig < b.contig; };
        if (!std::is_sorted(elements_.begin(), elements_.end(), by_contig)) {
            std::stable_sort(elements_.begin(), elements_.end(), by_contig);
        }
        return mean_score / parameters_.score_scale;
    }

    // Each contig has its own axis, from one base before its first element to one after its last.
    void build_runs() {
        runs_.clear();
        for (auto first = elements_.begin(), last = first; first != elements_.end(); first = last) {
            const std::int32_t contig = first->contig;
            last = std::find_if(first, elements_.end(), [&](auto& e) { return e.contig != contig; });
            events_.resize(2 * static_cast<std::size_t>(last - first));
            std::int64_t* event = events_.data();
            for (auto element = first; element != last; ++element) {
                const std::int64_t owner = std::int64_t{element->replicate} << 1;
                *event++ = element->start << kPositionShift | owner;
                *event++ = (element->end + 1) << kPositionShift | owner | 1;
            }
            sort_events(events_, spare_events_, path_);
            add_axis(contig);
        }
    }

    void add_axis(std::int32_t contig) {
        const std::size_t before = runs_.size();
        runs_.resize(before + events_.size() + 2);
        Run* run = &runs_[before];
        std::int64_t position = events_.front() >> kPositionShift, covered = 0;
        *run++ = {position - 1, 1, 0, contig, true};
        for (const std::int64_t event : events_) {
            const std::int64_t next = event >> kPositionShift;
            *run = {position, next - position, covered * kShareUnit, contig, false};
            run += next > position;
            position = next;
            // A replicate's own elements may overlap; it covers a base once.
            const std::size_t replicate = (event >> 1) & (kMaxReplicates - 1);
            const std::int64_t was_open = open_elements_[replicate] > 0;
            open_elements_[replicate] += 1 - 2 * (event & 1);
            covered += ((open_elements_[replicate] > 0) - was_open) * share_units_[replicate];
        }
        *run++ = {position, 1, 0, contig, true};
        runs_.resize(static_cast<std::size_t>(run - runs_.data()));
    }

    Outcome emit_elements(Result& result) {
        const std::size_t first = result.start.size();
        const auto extend = [&](const Run& run, std::int64_t base, std::int64_t length) {
            if (base < 0) return;  // the base before an element that starts at 0
            if (result.start.size() > first && result.contig.back() == run.contig &&
                result.end.back() + 1 == base) {
                result.end.back() += length;
            } else {
                result.contig.push_back(run.contig);
                result.start.push_back(base);
                result.end.push_back(base + length - 1);
            }
        };
        sweeper_.for_each_stretch_above(runs_, parameters_.cutoff, extend);
        const bool is_flat = result.start.size() == first;
        if (is_flat) {
            if (!parameters_.keep_strongest) return kFlat;
            double best = 0;
            for (const Run& run : runs_) best = std::max(best, run.coverage);
            for (const Run& run : runs_) {
                if (run.coverage == best) extend(run, run.start, run.length);
            }
        }
        count_support(result, first);
        return is_flat ? kRescued : kKept;
    }

    void count_support(Result& result, std::size_t first) {
        const std::size_t last = result.start.size();
        result.support.resize(last, 0);
        last_supporter_.assign(last - first, -1);
        for (const Element& element : elements_) {
            // The first consensus element that does not end before this one starts.
            std::size_t i = first;
            for (std::size_t count = last - first; count > 0;) {
                const std::size_t half = count / 2, middle = i + half;
                const bool is_before = result.contig[middle] != element.contig
                                           ? result.contig[middle] < element.contig
                                           : result.end[middle] < element.start;
                i = is_before ? i + (count - half) : i;
                count = half;
            }
            for (; i < last && result.contig[i] == element.contig && result.start[i] <= element.end;
                 ++i) {
                result.support[i] += last_supporter_[i - first] != element.replicate;
                last_supporter_[i - first] = element.replicate;
            }
        }
    }

    const std::vector<Block>& blocks_;
    const std::vector<double>& shares_;
    Parameters parameters_;
    simd::Path path_;
    Sweeper sweeper_;
    std::vector<std::int64_t> share_units_, open_elements_, events_, spare_events_;
    std::vector<std::int32_t> last_supporter_;
    std::vector<Element> elements_;
    std::vector<Run> runs_;
};

void check_indices(const std::vector<Block>& blocks, std::int64_t replicates, const Edges& edges) {
    check(replicates >= 1 && replicates <= kMaxReplicates, "the replicate count is out of range");
    for (const Block& block : blocks) {
        check(0 <= block.replicate && block.replicate < replicates, "a replicate is out of range");
    }
    for (std::int64_t edge = 0; edge < edges.count; ++edge) {
        check(0 <= edges.first[edge] && edges.first[edge] <= edges.first[edge + 1] &&
                  edges.first[edge + 1] <= edges.entry_count,
              "an edge's entries are out of range");
    }
    for (std::int64_t index = edges.first[0]; index < edges.first[edges.count]; ++index) {
        check(static_cast<std::uint64_t>(edges.entries[index] >> 32) < blocks.size(),
              "a block is out of range");
        const auto [block, row] = entry_at(blocks, edges, index);
        check(row < block.row_count, "a row is out of range");
    }
}

// Files are sorted by score, so an edge's rows lie anywhere: ask for them a few edges ahead, the
// offsets first and then the numbers that they point to. GCC deletes a call that only prefetches,
// so this must be inlined.
inline __attribute__((always_inline)) void prefetch(const std::vector<Block>& blocks,
                                                    const Edges& edges, std::int64_t edge) {
    const std::int64_t far = edge + 2 * kPrefetchEdges, near = edge + kPrefetchEdges;
    if (far >= edges.count) return;
    for (std::int64_t index = edges.first[far]; index < edges.first[far + 1]; ++index) {
        const auto [block, row] = entry_at(blocks, edges, index);
        __builtin_prefetch(block.offsets + row);
        __builtin_prefetch(block.scores + row);
    }
    for (std::int64_t index = edges.first[near]; index < edges.first[near + 1]; ++index) {
        const auto [block, row] = entry_at(blocks, edges, index);
        for (const std::int64_t offset : {block.offsets[row], block.offsets[row + 1]}) {
            __builtin_prefetch(block.listed +
                               std::clamp<std::int64_t>(offset, 0, block.listed_count));
        }
    }
}

}  // namespace

Result combine(const std::vector<Block>& blocks, const std::vector<double>& shares,
               const Edges& edges, const Parameters& parameters, simd::Path path) {
    Result result;
    result.offsets.push_back(0);
    if (edges.count == 0) return result;
    check_indices(blocks, static_cast<std::int64_t>(shares.size()), edges);
    Combiner combiner(blocks, shares, parameters, path);
    for (std::int64_t edge = 0; edge < edges.count; ++edge) {
        prefetch(blocks, edges, edge);
        combiner.add_edge(edges, edge, result);
    }
    return result;
}

}  // namespace pyreg::consensus
