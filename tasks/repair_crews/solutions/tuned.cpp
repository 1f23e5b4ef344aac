// Expect the recent calls to come again, and send the crew that leaves the others best placed for them.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
using namespace std;

const int MEMORY = 30;
const double TRUST = 0.7;

struct Point {
    int x = 500, y = 500;
} calls[400];

int travel(Point& crew, Point call) {
    int cost = abs(crew.x - call.x) + abs(crew.y - call.y);
    crew = call;
    return cost;
}

int main() {
    int n, k;
    array<Point, 12> crews;
    scanf("%d %d", &n, &k);
    for (int now = 0; now < n; now++) {
        scanf("%d %d", &calls[now].x, &calls[now].y);
        int best = 0;
        double least = 1e18;
        for (int crew = 0; crew < k; crew++) {
            auto after = crews;
            double cost = travel(after[crew], calls[now]);
            for (int past = now - 1; past >= max(0, now - min(MEMORY, n - 1 - now)); past--) {
                Point call = calls[past];
                auto nearer = [&](Point a, Point b) { return travel(a, call) < travel(b, call); };
                cost += TRUST * travel(*min_element(after.begin(), after.begin() + k, nearer), call);
            }
            if (cost < least) least = cost, best = crew;
        }
        crews[best] = calls[now];
        printf("%d\n", best + 1);
        fflush(stdout);
    }
}
