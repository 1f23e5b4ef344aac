// Share the power equally, and put each mast on the home from which it reaches most new people.
#include <cstdio>

int n, k, power, r, x[2000], y[2000], people[2000], gain[2000];

bool near(int a, int b) { return (x[a] - x[b]) * (x[a] - x[b]) + (y[a] - y[b]) * (y[a] - y[b]) <= r * r; }

void offer(int home, int count) {
    for (int i = 0; i < n; i++)
        if (near(home, i)) gain[i] += count;
}

int main() {
    scanf("%d %d %d", &n, &k, &power);
    while (k * (r + 1) * (r + 1) <= power) r++;
    for (int i = 0; i < n; i++) scanf("%d %d %d", &x[i], &y[i], &people[i]);
    for (int i = 0; i < n; i++) offer(i, people[i]);
    while (k--) {
        int best = 0;
        for (int i = 0; i < n; i++)
            if (gain[i] > gain[best]) best = i;
        printf("%d %d %d\n", x[best], y[best], r);
        for (int i = 0; i < n; i++)
            if (near(best, i)) offer(i, -people[i]), people[i] = 0;
    }
}
