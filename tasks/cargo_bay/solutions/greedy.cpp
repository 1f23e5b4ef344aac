// Put the largest crate that fits into a corner, cut the space around it into three boxes, and fill those.
#include <algorithm>
#include <cstdio>
using namespace std;

int n, sides[300][3], line[300][7];

void pack(int x, int y, int z, int X, int Y, int Z) {
    int best = -1, size[3];
    long long most = 0;
    for (int i = 0; i < n; i++) {
        if (line[i][0]) continue;
        int* s = sides[i];
        do {
            long long volume = 1LL * s[0] * s[1] * s[2];
            if (s[0] > X || s[1] > Y || s[2] > Z || volume <= most) continue;
            best = i, most = volume;
            copy_n(s, 3, size);
        } while (next_permutation(s, s + 3));
    }
    if (best < 0) return;
    auto [a, b, c] = size;
    int placed[] = {1, x, y, z, a, b, c};
    copy_n(placed, 7, line[best]);
    pack(x, y, z + c, a, b, Z - c);
    pack(x, y + b, z, a, Y - b, Z);
    pack(x + a, y, z, X - a, Y, Z);
}

int main() {
    int X, Y, Z;
    scanf("%d %d %d %d", &n, &X, &Y, &Z);
    for (int i = 0; i < n; i++) {
        for (int& side : sides[i]) scanf("%d", &side);
        sort(sides[i], sides[i] + 3);
    }
    pack(0, 0, 0, X, Y, Z);
    for (int i = 0; i < n; i++) {
        for (int k = 0; k < (line[i][0] ? 7 : 1); k++) printf("%d ", line[i][k]);
        puts("");
    }
}
