// The solver in 16-byte registers, which are SSE2 on x86-64 and NEON on Arm.
#include "glasso/component.hpp"

constexpr std::size_t kRegisterBytes = 16;
#include "glasso/converge.hpp"

namespace pyreg::glasso {

Solution solve_portable(const Component& component, const Options& options, const double* start,
                        Heartbeat& heartbeat) {
    return solve_component(component, options, start, heartbeat);
}

}  // namespace pyreg::glasso
