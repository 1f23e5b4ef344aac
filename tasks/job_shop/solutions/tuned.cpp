// Dispatch by start time, work left and a bias for each step, and hill-climb on the biases.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
using namespace std;

const int STEPS = 1000;
int n, m, c, colour[40], machine[40][40], duration[40][40];

struct Plan {
    int bias[40][40], start[40][40], cost;

    void dispatch() {
        int done[40] = {}, ready[40] = {}, freeAt[41] = {}, painted[41] = {}, wants[40], key[40];
        auto refresh = [&](int j) {
            int s = done[j], k = wants[j] = s < m ? machine[j][s] : 0;
            key[j] = 1e9;
            if (s == m) return;
            start[j][s] = max(ready[j], freeAt[k] + (painted[k] && painted[k] != colour[j] ? c : 0));
            key[j] = 32 * start[j][s] + bias[j][s];
        };
        for (int j = 0; j < n; j++) refresh(j);
        for (int left = n * m; left; left--) {
            int job = min_element(key, key + n) - key, s = done[job]++, k = wants[job];
            ready[job] = freeAt[k] = start[job][s] + duration[job][s];
            painted[k] = colour[job];
            for (int j = 0; j < n; j++)
                if (wants[j] == k) refresh(j);
        }
        cost = *max_element(ready, ready + n);
    }
} best;

int main() {
    scanf("%d %d %d", &n, &m, &c);
    for (int j = 0; j < n; j++) {
        scanf("%d", &colour[j]);
        for (int s = 0; s < m; s++) scanf("%d %d", &machine[j][s], &duration[j][s]);
        for (int s = m - 1, left = 0; s >= 0; left += duration[j][s--]) best.bias[j][s] = -left;
    }
    best.dispatch();
    for (int step = 0; step < STEPS; step++) {
        Plan plan = best;
        int job = lrand48() % n, from = lrand48() % m, shift = lrand48() % 2001 - 1000;
        for (int s = from; s < min(m, from + 4); s++) plan.bias[job][s] += shift;
        plan.dispatch();
        if (plan.cost <= best.cost) best = plan;
    }
    for (int j = 0; j < n; j++)
        for (int s = 0; s < m; s++) printf("%d%c", best.start[j][s], s + 1 < m ? ' ' : '\n');
}
