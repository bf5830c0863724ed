// Uses an installed Sluice from C++11.
#include <sluice.hpp>

#include <cstdio>

int main() {
    const sluice::buffer block(1000, 0, nullptr);
    sluice_stats stats{};
    stats.size = sizeof stats;
    sluice::check(sluice_get_stats(0, &stats));
    std::printf("%llu bytes in use\n", static_cast<unsigned long long>(stats.in_use));
}
