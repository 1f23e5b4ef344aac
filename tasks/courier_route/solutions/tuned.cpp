// Anneal the nearest-neighbour route, by reversing stretches and moving short ones.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>
using namespace std;

const int STEPS = 300000;
int n, x[1001], y[1001], route[1001], place[1001], nearby[1001][1001];
long long arrival[1001], waited[1001];  // waited holds the prefix sums of arrival

int leg(int a, int b) { return abs(x[a] - x[b]) + abs(y[a] - y[b]); }

void refresh(int from) {
    for (int i = from; i <= n; i++) {
        place[route[i]] = i;
        arrival[i] = arrival[i - 1] + leg(route[i - 1], route[i]);
        waited[i] = waited[i - 1] + arrival[i];
    }
}

// Prices a new route made of stretches of the present one, in constant time for each.
struct Trip {
    int here;
    long long time, cost;
    Trip(int kept) : here(route[kept]), time(arrival[kept]), cost(waited[kept]) {}
    Trip& then(int a, int b, bool backwards = false) {
        if (a > b) return *this;
        long long count = b - a + 1, sum = waited[b] - waited[a - 1];
        time += leg(here, route[backwards ? b : a]);
        cost += count * time + (backwards ? count * arrival[b] - sum : sum - count * arrival[a]);
        time += arrival[b] - arrival[a];
        here = route[backwards ? a : b];
        return *this;
    }
};

int main() {
    scanf("%d", &n);
    for (int i = 1; i <= n; i++) scanf("%d %d", &x[i], &y[i]);
    int few = min(n + 1, 10);
    for (int i = 0; i <= n; i++) {
        iota(nearby[i], nearby[i] + n + 1, 0);
        partial_sort(nearby[i], nearby[i] + few, nearby[i] + n + 1,
                     [&](int a, int b) { return pair(leg(i, a), a) < pair(leg(i, b), b); });
    }
    iota(route, route + n + 1, 0);
    for (int i = 1; i <= n; i++) {
        auto nearer = [&](int a, int b) { return leg(route[i - 1], a) < leg(route[i - 1], b); };
        swap(route[i], *min_element(route + i, route + n + 1, nearer));
    }
    refresh(1);
    double heat = 0.2 * waited[n] / n;
    for (int step = 0; step < STEPS; step++) {
        int i = lrand48() % (n + 1), j = place[nearby[route[i]][lrand48() % few]];
        if (i > j) swap(i, j);
        if (j - i < 2) continue;
        // Swap the stretches (i, cut] and (cut, j], and perhaps reverse each.
        int length = lrand48() % min(j - i, 12), cut = lrand48() % 2 ? i + length : j - length;
        bool flipEarly = lrand48() % 2, flipLate = lrand48() % 2;
        long long cost = Trip(i).then(cut + 1, j, flipLate).then(i + 1, cut, flipEarly).then(j + 1, n).cost;
        double temperature = heat * (1 - 1.0 * step / STEPS) * 2 * (n - i) / n;
        if (cost - waited[n] >= -temperature * log(1 - drand48())) continue;
        if (flipEarly) reverse(route + i + 1, route + cut + 1);
        if (flipLate) reverse(route + cut + 1, route + j + 1);
        rotate(route + i + 1, route + cut + 1, route + j + 1);
        refresh(i + 1);
    }
    for (int i = 1; i <= n; i++) printf("%d\n", route[i]);
}
