// The motif kernel alone, on each path: motif HOMER_FILE FASTA, with one line per sequence.
// Prints the whole kernel's time, and the filter's table rows per cycle.
#include <cmath>
#include <cstdio>
#include <fstream>
#include <random>
#include <sstream>

#include "motif/scanner.hpp"
#include "timing.hpp"

using namespace pyreg;

namespace {

constexpr std::size_t kBatchBases = 1 << 15;

std::vector<motif::Motif> read_homer(const char* path) {
    std::vector<motif::Motif> motifs;
    std::ifstream file(path);
    for (std::string line, word; std::getline(file, line);) {
        std::istringstream fields(line);
        std::array<double, 4> column;
        if (line[0] == '>') {
            fields >> word >> word >> motifs.emplace_back().threshold;
        } else if (fields >> column[0] >> column[1] >> column[2] >> column[3]) {
            for (double& p : column) p = std::log(std::max(p, 0.001) / 0.25);
            motifs.back().columns.push_back(column);
        }
    }
    return motifs;
}

std::vector<std::vector<std::string>> read_batches(const char* path, double& bases) {
    std::vector<std::vector<std::string>> batches;
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
        if (line[0] == '>') continue;
        if (bases >= batches.size() * kBatchBases) batches.emplace_back();
        batches.back().push_back(line);
        bases += line.size();
    }
    return batches;
}

// The filter alone on random words, per base of both strands.
double filter_seconds(const std::vector<motif::Panel>& panels, simd::Path path) {
    constexpr std::size_t kPositions = 2 * kBatchBases;
    std::mt19937 generator(0);
    std::vector<std::uint16_t> rows(kPositions + motif::kWordLength * motif::kMaxTables);
    std::uint8_t word = 0;
    for (auto& row : rows) row = (word = word << 2 | generator() % 4) * motif::kLanes;
    std::vector<motif::Candidate> out(motif::room_for_candidates(kPositions));
    const auto work = [&] {
        for (const motif::Panel& panel : panels) {
            motif::filter_for(path)(panel.tables.data(), panel.tables.size(), rows.data(),
                                    kPositions, out.data());
        }
    };
    return harness::best_seconds(work) / kBatchBases;
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 3) return std::fputs("usage: motif HOMER_FILE FASTA\n", stderr), 2;
    double bases = 0, rows_per_base = 0;
    const auto motifs = read_homer(argv[1]);
    const auto batches = read_batches(argv[2], bases);
    const auto panels = motif::build_library(motifs).filtered;
    for (const motif::Panel& panel : panels) rows_per_base += 2 * panel.tables.size();
    const motif::Scanner scanner(motifs);
    const double clock = harness::cycles_per_second();

    std::printf("%zu motifs, %.0f bases, %.0f table rows per base, %.2f GHz\n\n", motifs.size(),
                bases, rows_per_base, clock / 1e9);
    std::puts("| path | s per Mb | cycles per base | in the filter | filter's bytes per cycle |");
    std::puts("| --- | --- | --- | --- | --- |");
    for (const simd::Path path : simd::available_paths()) {
        if (path == simd::Path::avx512) continue;  // it runs the AVX2 filter
        const auto work = [&] {
            for (const auto& batch : batches) {
                std::vector<double> sums(batch.size() * motifs.size());
                scanner.add_scores(batch, kBatchBases, path, sums.data());
            }
        };
        const double seconds = harness::best_seconds(work, 0.5) / bases;
        const double filter_cycles = filter_seconds(panels, path) * clock;
        std::printf("| %s | %.3f | %.0f | %.0f | %.1f |\n", simd::name(path), seconds * 1e6,
                    seconds * clock, filter_cycles, rows_per_base * motif::kLanes / filter_cycles);
    }
}
