// Fit a Gaussian process, and measure next where it is least sure, favouring steep ground.
#include <algorithm>
#include <cmath>
#include <cstdio>
using namespace std;

const double REACH = 3.5;
double mean[4096], variance[4096], factor[300][4096];  // factor is a Cholesky factor, a column at a time

int main() {
    int n, q, lowest = 999, highest = 0;
    scanf("%d %d", &n, &q);
    int cells = n * n;
    fill_n(mean, cells, 500);
    fill_n(variance, cells, 2);
    for (int step = 0; step < min(q, cells); step++) {
        int best = 0, height;
        double most = -1;
        for (int i = 0; i < cells; i++) {
            int r = i / n, c = i % n;
            double down = mean[min(r + 2, n - 1) * n + c] - mean[max(r - 2, 0) * n + c];
            double across = mean[r * n + min(c + 2, n - 1)] - mean[r * n + max(c - 2, 0)];
            double slope = 2 * step < q ? 0 : sqrt(down * down + across * across);
            double inland = min({r, c, n - 1 - r, n - 1 - c, 2}) + 1;
            double worth = variance[i] * (60 + slope) * inland;
            if (worth > most) most = worth, best = i;
        }
        printf("? %d %d\n", best / n, best % n);
        fflush(stdout);
        scanf("%d", &height);
        lowest = min(lowest, height), highest = max(highest, height);

        double* column = factor[step];
        for (int i = 0; i < cells; i++) {
            int down = i / n - best / n, across = i % n - best % n;
            double distance = sqrt(down * down + across * across) / REACH;
            column[i] = 1 + (1 + distance) * exp(-distance);
        }
        for (int earlier = 0; earlier < step; earlier++) {
            double shared = factor[earlier][best];
            if (abs(shared) < 1e-4) continue;
            for (int i = 0; i < cells; i++) column[i] -= shared * factor[earlier][i];
        }
        double deviation = sqrt(column[best] + 1e-3), surprise = (height - mean[best]) / deviation;
        for (int i = 0; i < cells; i++) {
            column[i] /= deviation;
            mean[i] += surprise * column[i];
            variance[i] -= column[i] * column[i];
        }
    }
    puts("!");
    for (int i = 0; i < cells; i++)
        printf("%d%c", clamp<int>(lround(mean[i]), lowest, highest), (i + 1) % n ? ' ' : '\n');
}
