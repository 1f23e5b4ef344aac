// Cut the land into equal squares, and give each the height of its centre.
#include <cstdio>

int main() {
    int n, q, side = 1, height[64][64];
    scanf("%d %d", &n, &q);
    while (side < n && (side + 1) * (side + 1) <= q) side++;
    for (int r = 0; r < side; r++)
        for (int c = 0; c < side; c++) {
            printf("? %d %d\n", (2 * r + 1) * n / (2 * side), (2 * c + 1) * n / (2 * side));
            fflush(stdout);
            scanf("%d", &height[r][c]);
        }
    puts("!");
    for (int r = 0; r < n; r++)
        for (int c = 0; c < n; c++)
            printf("%d%c", height[r * side / n][c * side / n], c + 1 < n ? ' ' : '\n');
}
