// Always go to the nearest customer who is still waiting.
#include <cstdio>
#include <cstdlib>

int n, x[1001], y[1001];
bool visited[1001];

int leg(int a, int b) { return abs(x[a] - x[b]) + abs(y[a] - y[b]); }

int main() {
    scanf("%d", &n);
    for (int i = 1; i <= n; i++) scanf("%d %d", &x[i], &y[i]);
    for (int visit = 0, here = 0; visit < n; visit++) {
        int next = 0;
        for (int i = 1; i <= n; i++)
            if (!visited[i] && (!next || leg(here, i) < leg(here, next))) next = i;
        visited[here = next] = true;
        printf("%d\n", next);
    }
}
