// Always send the nearest crew.
#include <cstdio>
#include <cstdlib>

int main() {
    int n, k, x[12], y[12];
    scanf("%d %d", &n, &k);
    for (int i = 0; i < k; i++) x[i] = y[i] = 500;
    while (n--) {
        int a, b, best = 0;
        scanf("%d %d", &a, &b);
        for (int i = 0; i < k; i++)
            if (abs(x[i] - a) + abs(y[i] - b) < abs(x[best] - a) + abs(y[best] - b)) best = i;
        x[best] = a, y[best] = b;
        printf("%d\n", best + 1);
        fflush(stdout);
    }
}
