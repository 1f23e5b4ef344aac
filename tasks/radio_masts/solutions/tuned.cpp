// Anneal one mast at a time. Power has a price, which rises while too much is used and falls otherwise.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
using namespace std;

const int STEPS = 60000;
int n, k, power, everyone, reached, used, signals[2000], firstFrom[1002];
array<int, 3> homes[2000];  // x, y, people; sorted

struct Mast {
    int x, y, r;
} masts[80], best[80];

void add(Mast m, int sign) {
    used += sign * m.r * m.r;
    for (int i = firstFrom[max(0, m.x - m.r)], end = firstFrom[min(1001, m.x + m.r + 1)]; i < end; i++) {
        auto [x, y, people] = homes[i];
        if ((x - m.x) * (x - m.x) + (y - m.y) * (y - m.y) > m.r * m.r) continue;
        reached -= people * (signals[i] > 0);
        signals[i] += sign;
        reached += people * (signals[i] > 0);
    }
}

int nudge(int value, int reach) { return clamp<int>(value + lrand48() % (2 * reach + 1) - reach, 0, 1000); }

int main() {
    scanf("%d %d %d", &n, &k, &power);
    for (int i = 0; i < n; i++) {
        for (int& value : homes[i]) scanf("%d", &value);
        everyone += homes[i][2];
    }
    sort(homes, homes + n);
    for (int x = 0; x <= 1001; x++) firstFrom[x] = lower_bound(homes, homes + n, array{x, 0, 0}) - homes;
    for (int i = 0; i < k; i++) add(masts[i], 1);
    double price = 0.3 * everyone / power;
    for (int step = 0, most = 0; step < STEPS; step++) {
        Mast &old = masts[lrand48() % k], m = old;
        if (lrand48() % 4 == 0) {
            auto home = homes[lrand48() % n];
            m = {home[0], home[1], masts[lrand48() % k].r};
        }
        int reach = 1 + lrand48() % 12;
        m = {nudge(m.x, reach), nudge(m.y, reach), nudge(m.r, 1 + reach / 3)};
        double before = reached - price * used, temperature = 0.8 * everyone / n * (1 - 1.0 * step / STEPS);
        add(old, -1), add(m, 1);
        if (reached - price * used - before >= temperature * log(1 - drand48())) old = m;
        else add(m, -1), add(old, 1);
        price *= used > power ? 1.0001 : 0.9999;
        if (used <= power && reached > most) most = reached, copy_n(masts, k, best);
    }
    for (int i = 0; i < k; i++) printf("%d %d %d\n", best[i].x, best[i].y, best[i].r);
}
